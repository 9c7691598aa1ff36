// Package recorder reads LLM servers' counters into a ledger.
//
// [Recorder.Record] is one tick. Every token that a reading shows is counted
// exactly once, however often the server restarts and however many recorders
// run at the same time.
package recorder

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/probing"
	"github.com/tokrec/tokrec/store"
)

// Recorder writes to one ledger, which it creates if need be.
type Recorder struct {
	DB store.DB
	// Now is the clock; nil means the system's.
	Now func() time.Time
	// Zone is where the hours and days of users' weights begin; nil means time.Local.
	Zone *time.Location
	// Aliases holds, by a target's name, other addresses by which a gateway knows it.
	Aliases map[string][]string
	// Transport carries all requests; nil means the network.
	Transport http.RoundTripper
	// LookupHost returns the IP addresses of a "dns+" target's host; nil means
	// the system's resolver. Its contract is that of [net.Resolver.LookupHost].
	LookupHost func(ctx context.Context, host string) ([]string, error)
}

func (r Recorder) now() time.Time {
	if r.Now == nil {
		return time.Now()
	}
	return r.Now()
}

// Record reads the targets concurrently and stores what they show, then sends
// the probes that they ask for. It returns an outcome for each target, in order.
// If ctx ends early, the attempts that it cut short are not stored.
func (r Recorder) Record(ctx context.Context, targets ...Target) ([]Outcome, error) {
	runs, err := r.newRuns(targets)
	if err != nil {
		return nil, err
	}
	defer closeRuns(runs)
	tick := pipeline{recorder: r, afterStitch: (*targetRun).afterTickReading}
	if err := tick.run(ctx, runs); err != nil {
		return nil, err
	}
	err = r.followUp(ctx, runs)
	outcomes := make([]Outcome, len(runs))
	for i, run := range runs {
		outcomes[i] = run.outcome
		outcomes[i].Err = cmp.Or(run.outcome.Err, run.refusal)
	}
	return outcomes, err
}

// afterTickReading does what a tick adds to a reading, and a probe session does not.
func (run *targetRun) afterTickReading() {
	run.raiseStalls()
	run.raiseIfKeptAwake()
	if run.input.Probe && run.input.Saved == nil {
		run.tickLease = probing.LeaseForTick(run.snapshot())
	}
}

// followUp sends the tick's probes, and then looks for failing
// ones. It runs with the readings stored and the lock released, so that a slow
// probe endangers no reading and delays no other tick.
func (r Recorder) followUp(ctx context.Context, runs []*targetRun) error {
	runs = slices.DeleteFunc(withoutErrors(runs), func(run *targetRun) bool { return run.tickLease == nil })
	if len(runs) == 0 {
		return nil
	}
	concurrently(runs, func(run *targetRun) { run.outcome.Probe = run.tickLease.SendTickProbe(ctx) })
	return r.DB.Edit(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		for _, run := range runs {
			if !tx.Has(run.input.Name) {
				continue // it was renamed or forgotten meanwhile
			}
			if err := run.settleTickProbe(tx); err != nil {
				return err
			}
			// Damage in a target's older history is only a warning, since an error would roll back the settled probes.
			if err := run.checkProbes(tx); isDamage(err) {
				run.outcome.Problems = append(run.outcome.Problems, problem.New(problem.Damaged).On(run.input.Name))
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

// settleTickProbe stores the probe and its cost. It loads the history again,
// since another tick may have changed it while the lock was released.
func (run *targetRun) settleTickProbe(tx *store.Tx) error {
	history, err := loadHistory(tx, run.input.Name)
	if err != nil {
		return err
	}
	run.tickLease.Settle(history)
	return history.Save(tx)
}
