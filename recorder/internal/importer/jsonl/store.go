package jsonl

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/store"
)

const (
	// A transaction keeps all that it writes in memory. An import of more lines
	// than this is made in many transactions on a copy of the ledger.
	maxLinesInOneTransaction = 2_000_000
	// linesPerBatch fills whole blocks of the store.
	linesPerBatch = 1 << 15
)

// updater runs a change in a transaction. Whether that is a new one or not, all its changes land together.
type updater func(change func(*store.Tx) error) error

func within(tx *store.Tx) updater {
	return func(change func(*store.Tx) error) error { return change(tx) }
}

// modelRun is successive lines that are to be stitched under one model.
type modelRun struct {
	model string
	lines iter.Seq[numberedLine]
}

func (r *run) store(ctx context.Context, db store.DB, targets []*target) error {
	w, err := db.Lock(ctx)
	if err != nil {
		return err
	}
	defer w.Unlock()
	if r.linesRead <= maxLinesInOneTransaction {
		return w.Update(ctx, func(tx *store.Tx) error { return r.storeTargets(ctx, within(tx), targets) })
	}
	return w.UpdateCopy(ctx, func(draft *store.Writer) error {
		return r.storeTargets(ctx, func(change func(*store.Tx) error) error { return draft.Update(ctx, change) }, targets)
	})
}

func (r *run) storeTargets(ctx context.Context, update updater, targets []*target) error {
	for _, t := range targets {
		if err := r.storeTarget(ctx, update, t); err != nil {
			return err
		}
	}
	if r.spool.err != nil || r.Prefix != "" { // with a prefix, the lines are from another host
		return r.spool.err
	}
	return update(func(tx *store.Tx) error {
		r.result.WarnOfOtherNames(tx, "lines")
		return nil
	})
}

func (r *run) storeTarget(ctx context.Context, update updater, t *target) error {
	var p plan
	err := update(func(tx *store.Tx) (err error) {
		p, err = r.prepare(tx, t)
		if err != nil || !p.isRebuild || tx.ClosedUntilMs() == 0 {
			return err
		}
		// A closed month must be whole again by the end of the transaction that deleted it.
		err = r.appendRuns(ctx, within(tx), t, p)
		p = plan{}
		return err
	})
	if err != nil {
		return err
	}
	return r.appendRuns(ctx, update, t, p)
}

// plan is what is to be appended to a target's history.
type plan struct {
	runs []modelRun
	// isRebuild says that the history has been deleted, to be stitched anew.
	isRebuild bool
	// followsClosedMonth says that the lines continue a history, and that none lies in a closed
	// month. The first one's tokens may still date from there, and are then booked as late.
	followsClosedMonth bool
}

// prepare counts a target's lines against its history, and deletes that if it has to be stitched anew.
func (r *run) prepare(tx *store.Tx, t *target) (plan, error) {
	h, err := importer.Load(tx, t.name)
	if err != nil {
		return plan{}, err
	}
	liveMs := cmp.Or(h.Target().Live.FirstCountedMs, math.MaxInt64)
	t.counts.Live = count(t.lines.between(liveMs, math.MaxInt64))
	t.counts.Taken = t.lines.length - t.counts.Live
	whole := []modelRun{{cmp.Or(t.model, t.nameInLines), t.lines.between(0, liveMs)}}
	switch {
	case h.IsEmpty():
		return plan{runs: whole}, nil
	case r.Replace:
		return plan{runs: whole, isRebuild: true}, h.Clear(&r.result.Result)
	case h.Cursor.Prometheus != nil:
		return plan{}, fmt.Errorf("%s has a history from Prometheus, which lines cannot join; "+
			"use --prefix to keep both, or --replace to rebuild it from these files; nothing was stored", t.name)
	}
	return r.prepareJoin(storedLines{tx: tx, target: h.Target()}, h, t, liveMs)
}

// prepareJoin is prepare for lines that join stored ones.
func (r *run) prepareJoin(stored storedLines, h *importer.History, t *target, liveMs int64) (plan, error) {
	// The stored lines lie in [fromMs, untilMs).
	fromMs := h.Target().Imported.FirstAttemptMs
	untilMs := h.Target().Imported.LastAttemptMs + 1
	if t.lines.first.AtMs <= fromMs {
		first, err := stored.at(fromMs)
		if err != nil {
			return plan{}, err
		}
		if first.AtMs == 0 {
			fromMs++ // `db forget` has left the first interval whole, but not the line at its start
		}
	}
	for batch := range inBatches(t.lines.between(fromMs, min(untilMs, liveMs)), linesPerBatch) {
		if err := r.checkStored(stored, t, batch); err != nil {
			return plan{}, err
		}
		t.counts.AlreadyStored += len(batch)
		t.counts.Taken -= len(batch)
	}
	if t.counts.Taken == 0 {
		return plan{}, nil
	}

	last, err := stored.at(h.Target().Imported.LastReadingMs)
	if err != nil {
		return plan{}, err
	}
	later := modelRun{cmp.Or(t.model, last.model, t.nameInLines), t.lines.between(untilMs, liveMs)}
	if t.lines.first.AtMs < fromMs {
		return r.prepareRebuild(stored, h, t, t.lines.between(0, min(fromMs, liveMs)), later)
	}

	inClosedMonths := t.lines.between(untilMs, min(stored.tx.ClosedUntilMs()+1, liveMs))
	p := plan{runs: []modelRun{later}, followsClosedMonth: count(inClosedMonths) == 0}
	if h.Cursor.Lines != nil || last.model == "" {
		return p, nil
	}
	// Format 1 kept no state for an imported history, and its last line has all that the next one needs.
	h.Cursor.Lines = &importer.LinesCursor{}
	h.ResumeFrom(newObserver(h.Cursor.Lines, last.model).observe(last.Line))
	return p, h.Save()
}

// prepareRebuild is prepare for lines of which some come before the stored ones.
func (r *run) prepareRebuild(stored storedLines, h *importer.History, t *target, earlier iter.Seq[numberedLine], later modelRun) (plan, error) {
	hasRepairs, err := h.HasRepairs()
	if err != nil {
		return plan{}, err
	}
	if hasRepairs {
		return plan{}, fmt.Errorf("adding earlier lines to %s would undo a `db void` or `db accept`; "+
			"import all its files with --replace, and then repeat that; nothing was stored", t.name)
	}
	runs, err := stored.runs()
	if err != nil {
		return plan{}, err
	}
	first := modelRun{cmp.Or(t.model, runs[0].model, t.nameInLines), earlier}
	return plan{runs: slices.Concat([]modelRun{first}, runs, []modelRun{later}), isRebuild: true}, h.Clear(&r.result.Result)
}

func count(lines iter.Seq[numberedLine]) (n int) {
	for range lines {
		n++
	}
	return n
}

func (r *run) appendRuns(ctx context.Context, update updater, t *target, p plan) error {
	for _, run := range p.runs {
		for batch := range inBatches(run.lines, linesPerBatch) {
			if err := ctx.Err(); err != nil {
				return err
			}
			err := update(func(tx *store.Tx) error {
				h, err := importer.Load(tx, t.name)
				if err != nil {
					return err
				}
				if p.followsClosedMonth {
					h.BookLateTokens()
				}
				return r.appendLines(h, run.model, batch)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) appendLines(h *importer.History, model string, lines []numberedLine) error {
	if h.Cursor.Lines == nil {
		h.Cursor.Lines = &importer.LinesCursor{}
	}
	observer := newObserver(h.Cursor.Lines, model)
	observations := func(yield func(*importer.Observation) bool) {
		for i := range lines {
			if !yield(observer.observe(lines[i].Line)) {
				return
			}
		}
	}
	if err := h.Append(observations, &r.result.Result); err != nil {
		return err
	}
	return h.Save()
}
