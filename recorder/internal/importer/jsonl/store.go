package jsonl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/recorder/internal/returns"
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

func (r *run) store(ctx context.Context, db store.DB, targets []*target) error {
	w, err := db.Lock(ctx)
	if err != nil {
		return err
	}
	defer w.Unlock()
	err = r.storeAllOrNone(ctx, w, targets)
	if suspect, ok := errors.AsType[*suspectError](err); ok && !r.Replace {
		// An earlier import may have stored the first few returns.
		return errors.Join(err, w.Update(ctx, suspect.flagStored))
	}
	return err
}

func (r *run) storeAllOrNone(ctx context.Context, w *store.Writer, targets []*target) error {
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
	if r.spool.err != nil {
		return r.spool.err
	}
	return update(func(tx *store.Tx) error {
		if r.Prefix == "" { // with a prefix, the lines are from another host
			r.result.WarnOfOtherNames(tx, "lines")
		}
		return nil
	})
}

func (r *run) storeTarget(ctx context.Context, update updater, t *target) error {
	var p plan
	var isStored bool
	err := update(func(tx *store.Tx) (err error) {
		p, err = r.prepare(tx, t)
		if err != nil || !p.isRebuild || tx.ClosedUntilMs() == 0 {
			return err
		}
		// A closed month must be whole again by the end of the transaction that deleted it.
		isStored = true
		return r.appendPlan(ctx, within(tx), t, p)
	})
	if err != nil || isStored {
		return err
	}
	return r.appendPlan(ctx, update, t, p)
}

// appendPlan appends a batch of lines in each update.
func (r *run) appendPlan(ctx context.Context, update updater, t *target, p plan) error {
	for _, run := range p.runs {
		for lines := range inBatches(run.lines, linesPerBatch) {
			err := update(func(tx *store.Tx) error {
				h, err := importer.Load(tx, t.name)
				if err != nil {
					return err
				}
				if p.followsClosedMonth {
					h.BookLateTokens()
				}
				return r.appendLines(h, t, run.model, lines)
			})
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) appendLines(h *importer.History, t *target, model string, lines []numberedLine) error {
	if err := h.CheckCanAddUntil(lines[len(lines)-1].AtMs); err != nil {
		return fmt.Errorf("%w; nothing was stored", err)
	}
	if h.Cursor.Lines == nil {
		h.Cursor.Lines = &importer.LinesCursor{RewoundMs: t.rewoundMs}
	}
	// With no start time, lines cannot be recognised as another target's process.
	if slices.ContainsFunc(lines, func(line numberedLine) bool { return line.StartedMs > 0 }) {
		importer.ShareIndex("", h)
	}
	observer := newObserver(h.Cursor.Lines, model)
	for _, line := range lines {
		o := observer.observe(line.Line)
		if !r.TrustRestarts && !line.isFailure() {
			finding := h.Returns().Observe(line.AtMs, "", &o.Answers[0].Sources[0])
			if finding.IsSuspect {
				return &suspectError{t.name, timerange.Range{FromMs: finding.DoubtFromMs, UntilMs: line.AtMs}}
			}
		}
		if err := h.Append(o, &r.result); err != nil {
			return err
		}
	}
	return h.Save()
}

// suspectError refuses a target's lines, which look like those of several processes during a time.
type suspectError struct {
	target string
	during timerange.Range
}

func (e *suspectError) Error() string {
	return fmt.Sprintf("from %s to %s, the counters of %s %s; import each host or replica with its own --prefix, "+
		"or give --trust-restarts if it is one server that kept restarting; no line was stored",
		importer.FormatTime(e.during.FromMs), importer.FormatTime(e.during.UntilMs), e.target, returns.Description)
}

// flagStored gives the lines that were stored in that time an event.
func (e *suspectError) flagStored(tx *store.Tx) error {
	h, err := importer.Load(tx, e.target)
	if err != nil || h.IsEmpty() {
		return err
	}
	if err := h.FlagReturns("", e.during); err != nil {
		return err
	}
	return h.Save()
}
