package jsonl

import (
	"cmp"
	"context"
	"iter"
	"runtime"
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
	// maxTargetsAtOnce bounds the batches in memory.
	maxTargetsAtOnce = 4
)

// updater runs a change in a transaction. Whether that is a new one or not, all its changes land together.
type updater func(change func(*store.Tx) error) error

func within(tx *store.Tx) updater {
	return func(change func(*store.Tx) error) error { return change(tx) }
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
	for group := range slices.Chunk(targets, min(runtime.GOMAXPROCS(0), maxTargetsAtOnce)) {
		if err := r.storeGroup(ctx, update, group); err != nil {
			return err
		}
	}
	if r.spool.err != nil {
		return r.spool.err
	}
	return update(func(tx *store.Tx) error {
		if r.Prefix == "" { // with a prefix, the lines are from another host
			r.result.WarnOfOtherNames(tx, "lines")
		}
		return r.result.WarnOfAcceptedOpenings(tx)
	})
}

// storeGroup stores a few targets, which are stitched side by side.
func (r *run) storeGroup(ctx context.Context, update updater, group []*target) error {
	var isStored bool
	err := update(func(tx *store.Tx) (err error) {
		for _, t := range group {
			if t.plan, err = r.prepare(tx, t); err != nil {
				return err
			}
		}
		if tx.ClosedUntilMs() == 0 || !slices.ContainsFunc(group, func(t *target) bool { return t.plan.isRebuild }) {
			return nil
		}
		// A closed month must be whole again by the end of the transaction that deleted it.
		isStored = true
		return r.appendPlans(ctx, within(tx), group)
	})
	if err != nil || isStored {
		return err
	}
	return r.appendPlans(ctx, update, group)
}

// appendPlans appends one batch of each target in each update, until none has any left.
func (r *run) appendPlans(ctx context.Context, update updater, group []*target) error {
	nextBatches := make([]func() (string, []numberedLine, bool), len(group))
	for i, t := range group {
		next, stop := iter.Pull2(t.plan.batches)
		defer stop()
		nextBatches[i] = next
		t.plan.runs = nil // so that a rebuild's lines are freed with their iterator
	}
	for isFinished := false; !isFinished; {
		err := update(func(tx *store.Tx) error {
			var streams []importer.Stream
			for i, t := range group {
				model, lines, ok := nextBatches[i]()
				if !ok {
					continue
				}
				stream, err := t.stream(tx, model, lines)
				if err != nil {
					return err
				}
				streams = append(streams, stream)
			}
			isFinished = len(streams) == 0
			return importer.Append(&r.result.Result, streams...)
		})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// stream loads the target's history, and returns the lines as observations for it.
func (t *target) stream(tx *store.Tx, model string, lines []numberedLine) (importer.Stream, error) {
	h, err := importer.Load(tx, t.name)
	if err != nil {
		return importer.Stream{}, err
	}
	if t.plan.followsClosedMonth {
		h.BookLateTokens()
	}
	if h.Cursor.Lines == nil {
		h.Cursor.Lines = &importer.LinesCursor{}
	}
	observer := newObserver(h.Cursor.Lines, model)
	return importer.Stream{History: h, Observations: func(yield func(*importer.Observation) bool) {
		for i := range lines {
			if !yield(observer.observe(lines[i].Line)) {
				return
			}
		}
	}}, nil
}
