package recorder

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/discovery"
	"github.com/tokrec/tokrec/recorder/internal/observed"
)

// finder returns the way in which the run's target lists its replicas.
func (run *targetRun) finder() discovery.Finder {
	switch {
	case run.input.FileSD != "":
		return discovery.Files{Pattern: run.input.FileSD}
	case run.input.address.DNS:
		return discovery.DNS{Service: run.input.address, LookupHost: run.recorder.LookupHost}
	}
	return discovery.Static(run.input.replicas)
}

// listReplicas makes the target's list anew. If that
// fails it warns, and returns the last list; with no last list it returns the error.
func (run *targetRun) listReplicas(ctx context.Context) ([]endpoint.Address, error) {
	// The list has a timeout of its own, so that a hung resolver leaves the replicas their time.
	listCtx, cancel := context.WithTimeout(ctx, run.input.timeout())
	defer cancel()
	replicas, err := discovery.List(listCtx, run.finder())
	if err == nil {
		return replicas, nil
	}
	if ctx.Err() != nil || !run.hasLastList {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("cannot list its replicas: %w", err))
	}

	run.problems.Raise(problem.StaleList, err.Error())
	for _, text := range run.history.Target.ReplicaAddresses {
		replica, err := discovery.Restore(run.finder(), text)
		if err != nil {
			return nil, fmt.Errorf("cannot read its last list of replicas: %w", err)
		}
		replicas = append(replicas, replica)
	}
	return replicas, nil
}

// askReplicas lists the replicas, asks them all at once, and returns their answers in order. Their list is kept in the history.
func (run *targetRun) askReplicas(ctx context.Context) ([]observed.Answer, error) {
	replicas, err := run.listReplicas(ctx)
	if err != nil {
		return nil, err
	}
	stored := run.history.Target
	stored.ReplicaAddresses = nil
	answers := make([]observed.Answer, len(replicas))
	var group sync.WaitGroup
	for i, replica := range replicas {
		stored.ReplicaAddresses = append(stored.ReplicaAddresses, replica.String())
		group.Go(func() {
			answers[i] = run.ask(ctx, replica)
			// The observation's own time is that of the slowest answer, which can be a timeout later.
			answers[i].ClockMs = run.recorder.now().UnixMilli()
		})
	}
	group.Wait()
	return answers, nil
}
