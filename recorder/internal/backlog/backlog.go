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
	"slices"
	"time"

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
)

// Import takes requests, oldest first. It is a llamalog.Dates.
type Import struct {
	// Stored is the sum of the rows that this run has stored, from its first row's start.
	Stored store.Interval

	ctx    context.Context
	stop   context.CancelCauseFunc
	db     store.DB
	target Target
	// progress may be nil.
	progress func(requests int64)

	// rowStart is that of the time in dated, and zero until a time has been given.
	rowStart time.Time
	// isTimeInDoubt says that the last time lay outside that row, and isPastEnd that it was after the first reading.
	isTimeInDoubt, isPastEnd bool
	dated, undated           requestlog.Tally
	rows                     []store.Interval
	requests                 int64
}

// Begin returns an import, and a context that ends if it fails to store rows.
func Begin(ctx context.Context, db store.DB, target Target, progress func(requests int64)) (*Import, context.Context) {
	ctx, stop := context.WithCancelCause(ctx)
	return &Import{ctx: ctx, stop: stop, db: db, target: target, progress: progress}, ctx
}

// SetTime gives the time of the requests that follow, and of the undated ones before.
func (i *Import) SetTime(at time.Time) {
	if at.Year() < firstPlausibleYear || i.isPastEnd {
		return
	}
	end := time.UnixMilli(i.target.FirstMs)
	if !i.target.HasCursor && !at.Before(end) {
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
	const requestsPerReport = 1000
	if i.isPastEnd {
		return
	}
	if i.isTimeInDoubt {
		r.EstimatedTokens = r.UncachedTokens + r.CachedTokens + r.GenerationTokens
	}
	if isDated && !i.rowStart.IsZero() {
		i.dated.Add(r)
	} else {
		i.undated.Add(r)
	}
	i.requests++
	if i.progress != nil && i.requests%requestsPerReport == 0 {
		i.progress(i.requests)
	}
}

// endRow turns the dated requests into rows, and stores the rows if there are enough.
func (i *Import) endRow() {
	// The last millisecond is kept for the rows that Finish adds.
	endMs := min(i.rowStart.Add(rowLength).UnixMilli(), i.target.FirstMs-1)
	i.rows = append(i.rows, i.rowsOf(&i.dated, i.rowStart.UnixMilli(), endMs)...)
	i.dated = requestlog.Tally{}
	if len(i.rows) < rowsPerCommit {
		return
	}
	if err := i.commit(nil); err != nil {
		i.stop(err)
	}
}

// rowsOf returns a row for each model of a tally.
func (i *Import) rowsOf(tally *requestlog.Tally, startMs, endMs int64) (rows []store.Interval) {
	for _, usage := range tally.Usages {
		model := i.target.modelOf(usage)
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

// commit stores the rows that the history lacks. With the last rows come the events, and the history's end.
func (i *Import) commit(last *ending) error {
	var added []store.Interval
	err := i.db.Edit(i.ctx, func(tx *store.Tx) error {
		t, err := tx.Target(i.target.Name)
		if err != nil || t.Imported.LastAttemptMs >= i.target.FirstMs {
			return err
		}
		added = slices.DeleteFunc(i.rows, func(row store.Interval) bool { return row.EndMs <= t.Imported.LastAttemptMs })
		batch := store.Batch{Imported: true, Intervals: added}
		span := &t.Imported
		if len(added) > 0 && span.FirstCountedMs == 0 {
			span.FirstAttemptMs = added[0].StartMs
			span.FirstCountedMs = added[0].StartMs
		}
		if len(added) > 0 {
			span.LastAttemptMs = added[len(added)-1].EndMs
		}
		if last != nil {
			span.LastAttemptMs = i.target.FirstMs
			batch.Events = last.events(span.FirstCountedMs)
		}
		span.LastReadingMs = span.LastAttemptMs
		if err := tx.Save(t, batch); err != nil || last == nil {
			return err
		}
		live, err := i.target.claimOpenings(tx)
		if err != nil {
			return err
		}
		return live.Save(tx)
	})
	i.rows = nil
	if err != nil {
		return err
	}
	for _, row := range added {
		i.Stored.StartMs = cmp.Or(i.Stored.StartMs, row.StartMs)
		for field := range (row.Known & store.CountFields()).All() {
			i.Stored.Add(field, row.Values[field])
		}
	}
	return nil
}
