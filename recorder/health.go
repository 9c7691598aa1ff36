package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder/internal/discovery"
	"github.com/tokrec/tokrec/recorder/internal/probe"
)

// WaitHealthy returns once the target's /health answers, or that of one of its
// replicas. When ctx ends first, the error has what it last saw.
func (r Recorder) WaitHealthy(ctx context.Context, target Target) error {
	runs, err := r.newRuns([]Target{target})
	if err != nil {
		return err
	}
	defer closeRuns(runs)
	if err := load(nil, runs); err != nil {
		return err
	}
	run := runs[0]
	if run.input.hasReplicas() {
		err = run.waitForAnyReplica(ctx)
	} else {
		err = run.waitHealthy(ctx, run.input.address)
	}
	if err != nil {
		return fmt.Errorf("%s did not become healthy: %w", run.input.Name, err)
	}
	return nil
}

func (run *targetRun) waitHealthy(ctx context.Context, address endpoint.Address) error {
	client, err := run.clients.get(address)
	if err != nil {
		return err
	}
	return probe.WaitHealthy(ctx, probe.Server{BaseURL: address.BaseURL(), HTTP: client.HTTP, Now: run.recorder.now})
}

// waitForAnyReplica lists the replicas again and again, since a pod is listed only once it has loaded.
func (run *targetRun) waitForAnyReplica(ctx context.Context) error {
	const listEvery = 2 * time.Second
	var lastSeen error
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, listEvery)
		err := run.waitForListedReplica(ctx, round)
		if err == nil {
			cancel()
			return nil
		}
		if lastSeen == nil || ctx.Err() == nil {
			lastSeen = err // a round that ctx cut short may have seen nothing
		}
		<-round.Done()
		cancel()
	}
	return cmp.Or(lastSeen, ctx.Err())
}

// waitForListedReplica lists the replicas once, and polls them all until one is healthy or the round ends.
func (run *targetRun) waitForListedReplica(ctx, round context.Context) error {
	replicas, err := discovery.List(ctx, run.finder())
	if err != nil {
		return err
	}
	round, cancel := context.WithCancel(round)
	defer cancel()
	results := make(chan error, len(replicas))
	for _, replica := range replicas {
		go func() { results <- run.waitHealthy(round, replica) }()
	}
	err = errors.New(run.finder().WhyEmpty())
	for range replicas {
		result := <-results
		if result == nil {
			cancel()
		}
		if err != nil {
			err = result
		}
	}
	return err
}
