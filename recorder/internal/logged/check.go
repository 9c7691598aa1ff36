package logged

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

// minQuietReads is how many reads in a row must show no request, while the
// counters move, before the log is taken to show none at all.
const minQuietReads = 2

// correction is what the counters have to say about one source's logged tokens.
type correction struct {
	// lost are tokens that the log has now proved to lack.
	lost requestlog.Tokens
	// credited are tokens of late lines, which were booked as lost before.
	credited requestlog.Credit
}

// counters returns what the source's reading showed.
func (s Source) counters() requestlog.Counters {
	c := requestlog.Counters{Restarted: s.Step != Continued, Step: s.Totals.RoundingSteps()}
	for i := range s.Intervals {
		c.Rise = c.Rise.Plus(countedIn(&s.Intervals[i]))
	}
	return c
}

func countedIn(interval *store.Interval) requestlog.Tokens {
	return requestlog.Tokens{Prompt: interval.Values[store.UncachedTokens], Generation: interval.Values[store.GenerationTokens]}
}

// crossCheck compares the log with the counters of each process, and returns the corrections by source name.
func (r *reconciler) crossCheck() map[string]correction {
	tally := &r.read.Tally
	checks := map[string]requestlog.CrossCheck{}
	corrections := map[string]correction{}
	var hasLoss bool
	for _, name := range r.sourceNames() {
		check := r.Checks[name]
		check.LinesAreGone = check.LinesAreGone || r.read.Gap != ""
		source := r.sourceNamed(name)
		var reading *requestlog.Counters
		if source.Step != NotRead {
			reading = new(source.counters())
		}
		check, lostByOld, creditedToOld := check.Log(tally, name, reading)
		check, current := r.compare(source, check)
		checks[name] = check
		corrections[name] = correction{lostByOld.Plus(current.lost), creditedToOld.Plus(current.credited)}
		hasLoss = hasLoss || corrections[name].lost.Sum() > 0
	}

	r.QuietReads = min(r.QuietReads+1, minQuietReads)
	if r.read.HasRequestLines || r.read.Gap != "" || r.read.Interrupted {
		r.QuietReads = 0
	}
	r.Silent = r.QuietReads == minQuietReads && hasLoss && r.hasReading() && len(r.read.Open) == 0
	hasKnownWording := slices.ContainsFunc(tally.Usages, func(u *requestlog.Usage) bool { return u.Counted.Sum() > 0 })
	r.NotUnderstood = r.hasUnknownWording() || r.NotUnderstood && !hasKnownWording
	if r.Silent || r.hasUnknownWording() {
		for name, c := range corrections {
			check, suspected := checks[name].Confirm()
			checks[name] = check
			corrections[name] = correction{c.lost.Plus(suspected), c.credited}
		}
	}
	maps.DeleteFunc(checks, func(name string, c requestlog.CrossCheck) bool {
		return c == requestlog.CrossCheck{} || name == requestlog.Several
	})
	r.Checks = checks
	return corrections
}

// sourceNames returns the names that the checks, the counters or the log have.
func (r *reconciler) sourceNames() []string {
	names := slices.Collect(maps.Keys(r.Checks))
	for _, s := range r.tick.Sources {
		if len(s.Intervals) > 0 {
			names = append(names, s.Name)
		}
	}
	for _, usage := range r.read.Tally.Usages {
		names = append(names, usage.Model)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// hasUnknownWording reports whether the read has requests whose token counts were not understood.
func (r *reconciler) hasUnknownWording() bool {
	return slices.ContainsFunc(r.read.Tally.Usages, func(u *requestlog.Usage) bool { return u.NotUnderstood > 0 })
}

// sourceNamed returns a source, which is blank for a model that no answer has shown.
func (r *reconciler) sourceNamed(name string) Source {
	if at := slices.IndexFunc(r.tick.Sources, func(s Source) bool { return s.Name == name }); at >= 0 {
		return r.tick.Sources[at]
	}
	return Source{Name: name}
}

// compare gives one source's reading, if it had one, to its cross-check.
func (r *reconciler) compare(s Source, check requestlog.CrossCheck) (_ requestlog.CrossCheck, c correction) {
	switch {
	case s.Step == NotRead:
		check, c.credited = check.CreditUnread()
		if s.Gone && r.read.isAtEnd() {
			check, c.lost = check.End()
		}
	case s.Step == LeftOut:
		r.usage.AlreadyBooked[s.Name] = check.Logged.Minus(check.Uncertain)
		check = requestlog.CrossCheck{}
	case s.Shared: // the log is that of only one of the processes
		check = requestlog.CrossCheck{}
	default:
		counters := s.counters()
		counters.OpenPromptTokens = r.openPromptTokens(s)
		check, c.credited = check.CreditAgainst(counters)
		check, c.lost = check.Compare(counters, r.read.isAtEnd())
	}
	return check, c
}

// openPromptTokens returns the most that the requests which were running at a
// source's reading can have added to its prompt counter.
func (r *reconciler) openPromptTokens(s Source) int64 {
	running := s.Intervals[0].Get(store.Running)
	switch open := r.read.Open[s.Name]; {
	case running == 0:
		return 0
	case running > open.Requests: // their first lines are lost, but their last may yet come
		return requestlog.UnknownSize
	default:
		return open.PromptTokens
	}
}

// correctRows applies the cross-check's corrections, and makes the requests
// unknown where the counters show work and the log shows none.
func (r *reconciler) correctRows(corrections map[string]correction) {
	for _, name := range slices.Sorted(maps.Keys(corrections)) {
		c := corrections[name]
		if c == (correction{}) {
			continue
		}
		row := r.rowFor(name, cmp.Or(name, r.Model, r.tick.DefaultModel))
		subtract(&row.Interval, c.credited)
		addEstimated(&row.Interval, c.lost)
		// With counts that are not understood no line is lost, and the log's problem tells why the counters are used.
		if c.lost.Sum() > 0 && !r.hasUnknownWording() {
			r.noteLostTokens(row.Model, c.lost)
		}
	}
	for i := range r.usage.Rows {
		row := &r.usage.Rows[i]
		if row.Source == NoSource || r.read.HasRequestLines {
			continue
		}
		s := r.tick.Sources[row.Source]
		isUnread := r.read.Problem != "" && s.counters().Rise.Sum() > 0
		if isUnread || corrections[s.Name].lost.Sum() > 0 || r.Checks[s.Name].Suspected.Sum() > 0 {
			row.Known &^= requestlog.RequestFields()
		}
	}
}

func (r *reconciler) noteLostTokens(model string, lost requestlog.Tokens) {
	r.usage.Events = append(r.usage.Events, store.Event{
		Kind: store.Lost, FromMs: r.tick.AtMs, UntilMs: r.tick.AtMs, Model: model,
		PromptTokens: lost.Prompt, CachedTokens: store.Unknown, GenerationTokens: lost.Generation, Requests: store.Unknown,
		Detail: "the log lacks these tokens, so they are counted from the counters, without their cache hits and requests",
	})
	if !r.Silent {
		r.usage.Losses = append(r.usage.Losses, plain.Count(lost.Sum(), "token")+" that the counters showed are missing from "+
			r.read.Name+", and are counted as estimated; "+r.read.Advice)
	}
}

func addEstimated(interval *store.Interval, added requestlog.Tokens) {
	addUntimed(interval, requestlog.Credit{Tokens: added})
	interval.Add(store.EstimatedTokens, added.Sum())
}

// subtract takes tokens that are already booked out of an interval, as far as it has them.
func subtract(interval *store.Interval, booked requestlog.Credit) {
	values := &interval.Values
	var taken requestlog.Credit
	taken.Prompt = -min(max(booked.Prompt, 0), values[store.UncachedTokens])
	taken.Cached = -min(booked.Cached, values[store.CachedTokens])
	taken.Generation = -min(max(booked.Generation, 0), values[store.GenerationTokens])
	addUntimed(interval, taken)
	values[store.EstimatedTokens] = min(values[store.EstimatedTokens], intervals.Tokens(interval))
}

// addUntimed changes an interval's tokens, and keeps the change out of its speeds.
func addUntimed(interval *store.Interval, change requestlog.Credit) {
	interval.Add(store.UncachedTokens, change.Prompt)
	interval.Values[store.CachedTokens] += change.Cached
	interval.Add(store.GenerationTokens, change.Generation)
	if change != (requestlog.Credit{}) && interval.Known.Has(store.PrefillMs) {
		interval.Add(store.UntimedUncachedTokens, change.Prompt)
		interval.Add(store.UntimedCachedTokens, change.Cached)
		interval.Add(store.UntimedGenerationTokens, change.Generation)
	}
}

// closeCrossCheck is for a row that comes from the counters again. It adds what
// they showed earlier and the log never did, and takes out what the log has
// booked and they show only now.
func (r *reconciler) closeCrossCheck(row *Row) {
	s := r.tick.Sources[row.Source]
	check, found := r.Checks[s.Name]
	if s.Step == NotRead || !found && !r.Silent {
		return
	}
	delete(r.Checks, s.Name)
	unbooked := check.Unbooked()
	addEstimated(&row.Interval, requestlog.Tokens{Prompt: max(unbooked.Prompt, 0), Generation: max(unbooked.Generation, 0)})
	if s.Step == Continued || check.Restarted {
		subtract(&row.Interval, requestlog.Credit{Tokens: requestlog.Tokens{}.Minus(unbooked)})
	}
	if r.Silent { // the lines of these tokens may only be late
		booked := requestlog.Credit{Tokens: countedIn(&row.Interval), Cached: row.Values[store.CachedTokens]}
		if s.Step == Continued || !slices.Contains(r.read.Tally.Started, s.Name) {
			booked = booked.Plus(check.Credit)
		}
		r.Checks[s.Name] = requestlog.CrossCheck{Credit: booked, LinesAreGone: check.LinesAreGone}
	}
}
