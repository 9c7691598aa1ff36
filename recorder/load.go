package recorder

import (
	"context"
	"sync"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// loadForWriting is [load] for a pipeline that will commit. If a target has a
// new name, and its address is stored under its default name, that history is
// renamed first, so that naming a server does not split its history in two.
func (r Recorder) loadForWriting(ctx context.Context, writer *store.Writer, runs []*targetRun) error {
	loadAll := func(tx *store.Tx) error { return load(tx, runs) }
	if err := r.DB.View(ctx, loadAll); err != nil {
		return err
	}
	formerNames := map[*targetRun]string{}
	for _, run := range runs {
		if run.sameServer != nil {
			formerNames[run] = run.sameServer.Name
		}
	}
	if len(formerNames) == 0 {
		return nil
	}

	err := writer.Update(ctx, func(tx *store.Tx) error {
		for run := range formerNames {
			if err := tx.Rename(run.sameServer, run.input.Name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := r.DB.View(ctx, loadAll); err != nil {
		return err
	}
	for run, name := range formerNames {
		run.problems.Raise(problem.Renamed, name)
	}
	return nil
}

// load names the runs' targets and gives each its history. One whose record is
// damaged gets an error in its outcome instead. With a nil tx the histories are
// blank.
func load(tx *store.Tx, runs []*targetRun) error {
	all := sync.OnceValue(func() []*store.Target { return targetsByLastAttempt(tx) })
	for _, run := range runs {
		if run.input.Name == "" {
			run.input.Name = nameFor(tx, run.input.address, all())
		}
		run.runState = runState{}
		run.report = report{outcome: Outcome{Target: run.input.Name}}
		run.outcome.Err = run.loadHistory(tx)
	}

	if err := checkNamesDiffer(runs); err != nil || tx == nil || len(runs) == 0 {
		return err
	}

	var histories []*stitch.History
	for _, run := range withoutErrors(runs) {
		histories = append(histories, run.history)
		run.sameServer = run.findUnderDefaultName(tx, runs)
	}
	// Another target's damage is reported when that target is recorded.
	_ = stitch.ShareIndexForTick(tx, runs[0].recorder.now().UnixMilli(), histories...)
	return nil
}

func (run *targetRun) loadHistory(tx *store.Tx) (err error) {
	if tx == nil {
		run.history, err = stitch.Load(nil, &store.Target{Name: run.input.Name})
	} else {
		run.history, err = loadHistory(tx, run.input.Name)
	}
	if err != nil {
		return err
	}
	if run.input.Saved != nil {
		return nil
	}

	stored := run.history.Target
	address := ""
	if run.input.hasAddress() {
		address = run.input.address.String()
	}
	run.hasLastList = len(stored.ReplicaAddresses) > 0 || (stored.Live.LastAttemptMs != 0 && stored.Address == address)
	stored.Address = address
	if !run.input.hasReplicas() {
		stored.ReplicaAddresses = nil
	}
	return nil
}

func loadHistory(tx *store.Tx, name string) (*stitch.History, error) {
	stored, err := tx.Target(name)
	if err != nil {
		return nil, err
	}
	return stitch.Load(tx, stored)
}
