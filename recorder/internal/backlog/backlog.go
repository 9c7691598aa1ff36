// Package backlog stores the requests that a server's records held before its
// first reading, as the target's imported history.
//
// Rows are stored in order of time, a few at once, and those up to the history's
// end are passed over. So an import that was interrupted goes on, and one that is
// repeated adds nothing.
package backlog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

const (
	// rowLength is that of the usual tick.
	rowLength = 5 * time.Minute
	// rowsPerCommit bounds the memory, and the time for which ticks must wait.
	rowsPerCommit = 1024
	// firstPlausibleYear tells a clock that had not been set.
	firstPlausibleYear = 2023
	requestsPerReport  = 1000
)

// Import takes requests, oldest first. It is a llamalog.Dates. Set its exported fields, and then call [Import.Load].
type Import struct {
	Context context.Context
	DB      store.DB
	// HasCursor says that the requests will end where the ticks' begin. Otherwise only their times tell.
	HasCursor bool
	// Progress may be nil.
	Progress func(requests int64)

	target *store.Target
	// endMs is the start of the live history.
	endMs int64
	// model and modelFile are what a single server ran then, and openings the balances that nobody has settled.
	model, modelFile string
	openings         []store.Event

	// rowStart is that of the time in dated, and zero until a time has been given.
	rowStart time.Time
	// isTimeInDoubt says that the last time lay outside that row, and isPastEnd that it was after endMs.
	isTimeInDoubt, isPastEnd bool
	dated, undated           requestlog.Tally
	requests                 int64
	// rows wait for the next commit, and stored is the sum of those before, from the first one's start.
	rows   []store.Interval
	stored store.Interval
	// err is that of a commit that failed. No later one is tried.
	err error
}

// IsDone reports whether a target's imported history reaches its live one.
func IsDone(t *store.Target) bool {
	return t.Live.FirstCountedMs != 0 && t.Imported.LastAttemptMs >= t.Live.FirstCountedMs
}

// Load looks up the start of a target's live history, or returns why nothing can be imported before it.
func (i *Import) Load(tx *store.Tx, t *store.Target) error {
	i.target = t
	i.endMs = t.Live.FirstCountedMs
	if i.endMs == 0 && t.State == store.Up { // it has had no model loaded, and so has no rows
		i.endMs = t.FinalMs
	}
	events, err := tx.AppendEvents(nil, t, i.endMs, i.endMs+1)
	switch {
	case err != nil:
		return err
	case i.endMs == 0:
		return errors.New("it has had no reading yet; start it, and run `tokrec record` first")
	case len(t.Importer) > 0:
		return errors.New("its earlier history has been imported from another source, and would count twice")
	case slices.ContainsFunc(events, func(e store.Event) bool { return e.Kind == store.Accepted }):
		return errors.New("its opening balance has been counted with `tokrec db accept`, and would count twice")
	}
	i.openings = slices.DeleteFunc(leftout.Events(events), func(e store.Event) bool { return e.Kind != store.Opening || !leftout.HasTokens(e) })
	if len(t.Models) > 0 {
		i.model = t.Models[0]
	}
	if at := slices.IndexFunc(events, func(e store.Event) bool { return e.Kind == store.Run }); at >= 0 {
		i.model = events[at].Model
		i.modelFile = events[at].ModelFile
	}
	_, err = i.claimOpenings(tx)
	return err
}

// SetTime gives the time of the requests that follow, and of the undated ones before.
func (i *Import) SetTime(at time.Time) {
	if at.Year() < firstPlausibleYear || i.isPastEnd {
		return
	}
	end := time.UnixMilli(i.endMs)
	if !i.HasCursor && !at.Before(end) {
		i.isPastEnd = true
		i.undated = requestlog.Tally{}
		return
	}
	if start := at.Truncate(rowLength); start.After(i.rowStart) && start.Before(end) {
		i.endRow()
		i.rowStart = start
	}
	i.isTimeInDoubt = at.Sub(i.rowStart).Abs() > 2*rowLength
	if !i.rowStart.IsZero() {
		i.dated.Merge(&i.undated)
		i.undated = requestlog.Tally{}
	}
}

// Add takes a request.
func (i *Import) Add(r requestlog.Request, isDated bool) {
	if i.isPastEnd {
		return
	}
	if i.isTimeInDoubt {
		r.MarkEstimated()
	}
	if isDated && !i.rowStart.IsZero() {
		i.dated.Add(r)
	} else {
		i.undated.Add(r)
	}
	i.requests++
	if i.Progress != nil && i.requests%requestsPerReport == 0 {
		i.Progress(i.requests)
	}
}

// endRow turns the dated requests into rows, and stores the rows if there are enough.
func (i *Import) endRow() {
	// The last millisecond is kept for the undated requests.
	endMs := min(i.rowStart.Add(rowLength).UnixMilli(), i.endMs-1)
	i.rows = append(i.rows, i.rowsOf(&i.dated, i.rowStart.UnixMilli(), endMs)...)
	i.dated = requestlog.Tally{}
	if len(i.rows) >= rowsPerCommit {
		i.commit(nil)
	}
}

// rowsOf returns a row for each model of a tally.
func (i *Import) rowsOf(tally *requestlog.Tally, startMs, endMs int64) (rows []store.Interval) {
	for _, usage := range tally.Usages {
		model := i.modelOf(usage)
		at := slices.IndexFunc(rows, func(row store.Interval) bool { return row.Model == model })
		if at < 0 {
			at = len(rows)
			rows = append(rows, store.Interval{Model: model, StartMs: startMs, EndMs: endMs})
		}
		if !usage.HasFinishedRequests() {
			rows[at].Known |= requestlog.Fields() // such requests show no times, though the server's others do
		}
		usage.AddTo(&rows[at])
	}
	return rows
}

// modelOf returns the name under which usage is stored. A single server's log names only the model's file.
func (i *Import) modelOf(usage *requestlog.Usage) string {
	if usage.ModelFile != "" && i.modelFile != "" && usage.ModelFile != i.modelFile {
		return usage.ModelFile
	}
	return cmp.Or(usage.Model, i.model, i.target.Name)
}
