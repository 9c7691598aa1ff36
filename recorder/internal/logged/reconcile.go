package logged

import (
	"cmp"
	"math"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

// reconciler holds a tick while its usage is worked out.
type reconciler struct {
	*account
	tick  Tick
	read  *Read
	usage Usage
	// hasOldLines says that the counters have shown the read to hold requests that are not new.
	hasOldLines bool
}

// Reconcile returns a tick's usage, and moves the state on to that tick.
func (s *State) Reconcile(t Tick) Usage {
	r := reconciler{account: &s.account, tick: t, read: t.Read}
	r.usage.AlreadyBooked = map[string]requestlog.Tokens{}
	if r.Checks == nil {
		r.Checks = map[string]requestlog.CrossCheck{}
	}
	if r.read != nil && r.read.From == AtCreation && r.read.Problem == "" {
		s.account = account{InStep: true, ReadUntilMs: t.LastMs, UnbrokenFromMs: t.LastMs, Checks: r.Checks}
	}
	if r.hasReading() {
		r.Elsewhere = t.IsCountedElsewhere
	}
	if s.Accepts(r.read) && !r.Elsewhere {
		exceeds := r.exceedsCounters()
		r.hasOldLines = exceeds && !r.MayBeBehind
		r.usage.FromLog = !exceeds && !r.mayHaveBeenMoved()
	}
	if r.usage.FromLog {
		r.takeFromLog()
	} else {
		r.takeFromCounters()
	}
	r.noteRead()
	r.usage.CompleteUntilMs = math.MaxInt64
	if r.usage.FromLog {
		r.usage.CompleteUntilMs = r.ReadUntilMs
	}
	if r.read != nil {
		r.usage.Problem = r.problem()
		r.usage.ProblemMayPass = r.read.Problem != "" && r.usage.FromLog && r.ReadUntilMs == t.LastMs
	}
	return r.usage
}

// mayHaveBeenMoved reports whether a file that has appeared may hold old lines, since its process is not new.
func (r *reconciler) mayHaveBeenMoved() bool {
	return r.read.From == AtCreation && (r.hasStep(Continued) || !r.hasReading() && !r.isServerGone())
}

// exceedsCounters reports whether the log has gone back in time, and holds more than a running process has served.
// An excess alone proves nothing, since the log is read a moment after the counters.
func (r *reconciler) exceedsCounters() bool {
	isOutOfOrder := r.read.Gap != "" || r.read.Tally.Rewound || r.MayBeBehind
	return r.read.HasCounters && r.read.From == AtCursor && slices.ContainsFunc(r.tick.Sources, func(s Source) bool {
		isSuspect := isOutOfOrder || slices.Contains(r.read.Tally.Started, s.Name)
		return isSuspect && s.Step == Continued && r.Checks[s.Name].IsExceededBy(&r.read.Tally, s.Name, s.counters())
	})
}

func (r *reconciler) hasStep(step Step) bool {
	return slices.ContainsFunc(r.tick.Sources, func(s Source) bool { return s.Step == step })
}

func (r *reconciler) hasReading() bool {
	return slices.ContainsFunc(r.tick.Sources, func(s Source) bool { return s.Step != NotRead })
}

func (r *reconciler) isServerGone() bool {
	return r.tick.State == store.Down || r.tick.State == store.Loading
}

// noteRead remembers how far the log was read, and which model the server had.
func (r *reconciler) noteRead() {
	r.Failed = r.read != nil && r.read.Problem != ""
	if r.read.isAtEnd() {
		r.ReadUntilMs = r.tick.AtMs
		r.MayBeBehind = false
		r.Down = downtime{}
	} else if r.InStep && r.isServerGone() {
		r.Down = downtime{cmp.Or(r.Down.FromMs, r.tick.AtMs), r.tick.AtMs}
	}
	if len(r.usage.Rows) > 0 && r.hasReading() {
		r.Model = r.usage.Rows[0].Model
		if r.read.isAtEnd() {
			r.ModelFile = r.read.ModelFile
		}
	}
}

// counterRows returns the rows that the counters gave. The reading of a server
// with no model loaded goes under the last model that it had, or into no row.
func (r *reconciler) counterRows() (rows []Row) {
	for i, s := range r.tick.Sources {
		for _, interval := range s.Intervals {
			if r.tick.NoModelLoaded {
				interval.Model = r.Model
			}
			if interval.Model != "" {
				rows = append(rows, Row{interval, i})
			}
		}
	}
	return rows
}

// takeFromCounters gives the counters' rows, with what a log has left open. If
// a log is in step after this tick, it takes over at the next.
func (r *reconciler) takeFromCounters() {
	// The counters hold nothing unread if they were just read, are gone, or will give an opening balance.
	hasUnreadCounters := !r.hasReading() && !r.isServerGone() && r.tick.State != store.NoMetrics && r.tick.WasEverRead
	r.InStep = r.read.isAtEnd() && (!hasUnreadCounters || r.Silent)
	r.Unusable = r.read != nil && r.read.Unusable != ""
	r.Silent = r.Silent && r.InStep && r.read.From == AtCursor
	r.UnbrokenFromMs = r.tick.AtMs
	r.NotUnderstood = false
	r.usage.Rows = r.counterRows()
	for i := range r.usage.Rows {
		row := &r.usage.Rows[i]
		r.closeCrossCheck(row)
		switch {
		case r.Silent && intervals.Tokens(&row.Interval) > 0:
			intervals.MarkEstimated(&row.Interval)
		case r.isInUse() && row.StartMs == row.EndMs:
			*row = r.emptyRow(*row) // a first reading already has the fields of the rows to come
		}
	}
}

// takeFromLog gives the log's rows, with the tokens of lines that it lacks.
func (r *reconciler) takeFromLog() {
	r.Silent = false
	r.Unusable = false
	var corrections map[string]correction
	if r.read.HasCounters {
		corrections = r.crossCheck()
	} else {
		r.Checks = nil
	}
	current := r.currentModel()
	for _, usage := range r.read.Tally.Usages {
		r.noteUnknownFields(r.modelOf(usage, current), usage)
	}
	for _, row := range r.counterRows() {
		r.usage.Rows = append(r.usage.Rows, r.emptyRow(row))
	}
	r.addIdleRows()
	r.noteRestart()
	r.noteBreak()
	for _, usage := range r.read.Tally.Usages {
		row := r.rowFor(usage.Model, r.modelOf(usage, current))
		usage.AddTo(&row.Interval)
		row.StartMs = min(row.StartMs, max(r.ReadUntilMs, r.Down.UntilMs))
	}
	r.correctRows(corrections)
	r.vouch()
}

// emptyRow returns a row with the fields and histograms of request records, all at
// zero. It has the gauges, restarts, progress and draft counters of the counters' row.
func (r *reconciler) emptyRow(counted Row) Row {
	row := Row{store.Interval{Model: counted.Model, StartMs: counted.StartMs, EndMs: counted.EndMs}, counted.Source}
	for field := range (counted.Known &^ requestlog.Fields()).All() {
		row.Add(field, counted.Values[field])
	}
	row.Known |= requestlog.EmptyRowFields() &^ r.Unknown[row.Model]
	new(requestlog.Usage).AddTo(&row.Interval)
	return row
}

// newRow adds an empty row for the time since the last tick.
func (r *reconciler) newRow(model string, source int) *Row {
	interval := store.Interval{Model: model, StartMs: r.tick.LastMs, EndMs: r.tick.AtMs}
	r.usage.Rows = append(r.usage.Rows, r.emptyRow(Row{interval, source}))
	return &r.usage.Rows[len(r.usage.Rows)-1]
}

// rowFor returns the row of a model, which it adds if no reading has.
func (r *reconciler) rowFor(sourceName, model string) *Row {
	if at := slices.IndexFunc(r.usage.Rows, func(row Row) bool { return row.Model == model }); at >= 0 {
		return &r.usage.Rows[at]
	}
	servesModel := func(s Source) bool { return s.Name == sourceName && slices.Contains(s.Models, model) }
	return r.newRow(model, slices.IndexFunc(r.tick.Sources, servesModel))
}

// addIdleRows gives rows to a server that runs but gave no reading, since its log says what it served.
func (r *reconciler) addIdleRows() {
	if r.hasReading() || len(r.usage.Rows) > 0 || r.isServerGone() || !r.read.isAtEnd() {
		return
	}
	for i, s := range r.tick.Sources {
		for _, model := range s.Models {
			if !s.Gone {
				r.newRow(model, i)
			}
		}
	}
}

// noteUnknownFields remembers which fields a model's finished requests do not show, as
// embeddings and some engines behind llama-swap do not, so that its idle rows do not claim them.
func (r *reconciler) noteUnknownFields(model string, usage *requestlog.Usage) {
	var shown store.Interval
	usage.AddTo(&shown)
	switch unknown := requestlog.Fields() &^ shown.Known; {
	case intervals.Tokens(&shown) == 0 || !usage.HasFinishedRequests():
	case unknown == 0:
		delete(r.Unknown, model)
	case r.Unknown == nil:
		r.Unknown = map[string]store.FieldSet{model: unknown}
	default:
		r.Unknown[model] = unknown
	}
}

// currentModel returns the model of this tick's reading of a single server, or "".
func (r *reconciler) currentModel() string {
	for _, s := range r.tick.Sources {
		if s.Name == "" && s.Step != NotRead && !r.tick.NoModelLoaded {
			return s.Intervals[0].Model
		}
	}
	return ""
}

// modelOf returns the name under which logged usage is stored. The log of a
// single server names only the model's file, and the process that loaded it may
// have gone by the time of the tick.
func (r *reconciler) modelOf(usage *requestlog.Usage, current string) string {
	switch {
	case usage.Model != "":
		return usage.Model
	case current != "" && !usage.Superseded && r.read.isAtEnd():
		return current
	case r.Model != "" && (usage.ModelFile == r.ModelFile || usage.ModelFile == ""):
		return r.Model
	case current != "" && (usage.ModelFile == r.read.ModelFile || usage.ModelFile == ""):
		return current
	}
	return cmp.Or(usage.ModelFile, r.tick.DefaultModel)
}
