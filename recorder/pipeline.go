package recorder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tokrec/tokrec/store"
)

// pipeline takes one reading of some targets: it locks the ledger, loads their
// histories, fetches their answers, stitches those and commits. A tick runs it
// once, and a probe session before and after each probe.
type pipeline struct {
	recorder Recorder
	// manual marks the readings of a probe session, which are no ticks.
	manual bool
	// noStore leaves the ledger alone, and starts from blank histories.
	noStore bool
	// beforeStitch and afterStitch, if set, let probes settle and take their
	// leases in the reading's transaction.
	beforeStitch, afterStitch func(*targetRun)
}

// run returns an error that concerns all targets. One target's error is in its outcome.
func (p pipeline) run(ctx context.Context, runs []*targetRun) error {
	if p.noStore {
		if err := load(nil, runs); err != nil {
			return err
		}
		p.readAll(ctx, runs)
		return nil
	}

	// The lock is held from loading to committing, so that no two ticks count from the same reading.
	writer, err := p.recorder.DB.Lock(ctx)
	if err != nil {
		return err
	}
	defer writer.Unlock()
	if err := p.recorder.loadForWriting(ctx, writer, runs); err != nil {
		return err
	}
	if err := checkSavedTimes(runs); err != nil {
		return err
	}
	p.readAll(ctx, runs)
	// The readings that were whole before an interrupt are still stored.
	return commit(context.WithoutCancel(ctx), writer, runs)
}

// readAll fetches and stitches every target that is due.
func (p pipeline) readAll(ctx context.Context, runs []*targetRun) {
	tickMs := p.recorder.now().UnixMilli()
	var due []*targetRun
	for _, run := range withoutErrors(runs) {
		if !p.manual {
			run.history.Target.LastTickMs = tickMs
		}
		if !p.manual && run.isWithinMinInterval(tickMs) {
			run.skip()
			continue
		}
		due = append(due, run)
	}
	concurrently(due, func(run *targetRun) { run.outcome.Err = run.read(ctx, p.manual) })

	// The targets share the index of processes, so they are stitched one by one. One that
	// has left a process to another goes after it, so that the next process goes the same way.
	var first, last []*targetRun
	for _, run := range withoutErrors(due) {
		if run.history.LeavesAProcessToAnother() {
			last = append(last, run)
		} else {
			first = append(first, run)
		}
	}
	for _, run := range append(first, last...) {
		p.stitch(run)
	}
}

func (p pipeline) stitch(run *targetRun) {
	run.refusal = run.watchReturns()
	if run.refusal != nil {
		return
	}
	if p.beforeStitch != nil {
		p.beforeStitch(run)
	}
	run.stitch()
	if p.afterStitch != nil {
		p.afterStitch(run)
	}
	run.outcome.Problems = onTarget(run.problems.Raised, run.input.Name)
	// A manual probe must not use up an announcement that the next tick should print.
	if !p.manual {
		run.advanceProblems(run.history.Target, run.problems)
	}
}

// checkSavedTimes refuses a saved scrape that is older than what its target already has.
func checkSavedTimes(runs []*targetRun) error {
	for _, run := range withoutErrors(runs) {
		savedAt := run.input.SavedAt
		lastMs := run.history.Target.Span().LastAttemptMs
		if !savedAt.IsZero() && savedAt.UnixMilli() <= lastMs {
			return fmt.Errorf("the scrape's time is not after the last attempt on %s (%s); "+
				"record saved scrapes oldest first, or under another name",
				run.input.Name, time.UnixMilli(lastMs).In(savedAt.Location()).Format(time.RFC3339Nano))
		}
	}
	return nil
}

// commit stores the runs in one transaction. If one target's records are
// damaged, that target gets the error and the others are stored without it.
func commit(ctx context.Context, writer *store.Writer, runs []*targetRun) error {
	for {
		runs = withoutErrors(runs)
		if len(runs) == 0 {
			return nil
		}
		var saving *targetRun
		err := writer.Update(ctx, func(tx *store.Tx) error {
			for _, run := range runs {
				saving = run
				if err := run.history.Save(tx); err != nil {
					return err
				}
			}
			// Weights go to targets by their addresses, so they come after all of those are stored.
			for _, run := range runs {
				saving = run
				if err := run.saveWeights(tx); err != nil {
					return err
				}
			}
			saving = nil
			return nil
		})
		if !isDamage(err) || saving == nil {
			return err
		}
		saving.outcome.Err = err
	}
}

func isDamage(err error) bool {
	_, ok := errors.AsType[*store.Damage](err)
	return ok
}

func withoutErrors(runs []*targetRun) []*targetRun {
	return slices.DeleteFunc(slices.Clone(runs), func(run *targetRun) bool { return run.outcome.Err != nil })
}

// concurrently runs work on all items at once, so that one that hangs delays no other.
func concurrently[T any](items []T, work func(T)) {
	if len(items) == 1 {
		work(items[0])
		return
	}
	var group sync.WaitGroup
	for _, item := range items {
		group.Go(func() { work(item) })
	}
	group.Wait()
}
