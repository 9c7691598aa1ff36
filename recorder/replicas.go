package recorder

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder/internal/discovery"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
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

// listReplicas makes the target's list anew, and keeps it in the history. If that
// fails it warns, and returns the last list; with no last list it returns the error.
func (run *targetRun) listReplicas(ctx context.Context) ([]endpoint.Address, error) {
	// The list has a timeout of its own, so that a hung resolver leaves the replicas their time.
	listCtx, cancel := context.WithTimeout(ctx, run.input.timeout())
	defer cancel()
	stored := run.history.Target
	replicas, err := discovery.List(listCtx, run.finder())
	if err == nil {
		stored.ReplicaAddresses = nil
		for _, replica := range replicas {
			stored.ReplicaAddresses = append(stored.ReplicaAddresses, replica.String())
		}
		return replicas, nil
	}
	if ctx.Err() != nil || !run.hasLastList {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("cannot list its replicas: %w", err))
	}

	run.warn("list", "cannot list its replicas, so the last list is used: "+err.Error())
	for _, text := range stored.ReplicaAddresses {
		replica, err := run.finder().Restore(text)
		if err != nil {
			return nil, fmt.Errorf("cannot read its last list of replicas: %w", err)
		}
		replicas = append(replicas, replica)
	}
	return replicas, nil
}

// askReplicas asks all replicas at once, and returns their answers in order.
func (run *targetRun) askReplicas(ctx context.Context, replicas []endpoint.Address) []stitch.Answer {
	answers := make([]stitch.Answer, len(replicas))
	var group sync.WaitGroup
	for i, replica := range replicas {
		group.Go(func() {
			answers[i] = run.ask(ctx, replica)
			// The observation's own time is that of the slowest answer, which can be a timeout later.
			answers[i].ClockMs = run.recorder.now().UnixMilli()
		})
	}
	group.Wait()
	return answers
}

// warnOfSharedServers warns each target that reads a server which another target
// reads too, in this tick or by the ledger's record, since both then count it.
func warnOfSharedServers(runs []*targetRun, others addressIndex) {
	// Addresses that are written twice have been refused, but a list can hold any.
	readers := map[string][]string{}
	for _, run := range runs {
		for _, key := range run.addressKeys() {
			readers[key] = append(readers[key], run.input.Name)
		}
	}
	for key, targets := range others {
		for _, target := range targets {
			if !target.Retired {
				readers[key] = append(readers[key], target.Name)
			}
		}
	}
	for _, run := range runs {
		run.warnOfOtherReaders(readers)
	}
}

// addressKeys returns the keys of the target's address and of the replicas that were asked.
func (run *targetRun) addressKeys() (keys []string) {
	if run.input.hasAddress() {
		keys = append(keys, run.input.address.Key())
	}
	if run.observation.HasReplicas {
		for _, answer := range run.observation.Answers {
			keys = append(keys, answer.Address)
		}
	}
	return keys
}

// warnOfOtherReaders takes the names of the targets that read each address, by its key.
func (run *targetRun) warnOfOtherReaders(readers map[string][]string) {
	sharedWith := map[string][]string{}
	for _, key := range run.addressKeys() {
		for _, name := range readers[key] {
			if name != run.input.Name && !slices.Contains(sharedWith[name], key) {
				sharedWith[name] = append(sharedWith[name], key)
			}
		}
	}
	if len(sharedWith) == 0 {
		return
	}
	other := slices.Min(slices.Collect(maps.Keys(sharedWith)))
	if run.observation.HasReplicas {
		run.warn("twin", "the target "+other+" also reads "+firstAndMore(sharedWith[other])+", and reading both counts it twice; "+
			"list each replica under one target, or end the other with `tokrec db retire`")
		return
	}
	run.warn("twin", "its address is also recorded as "+other+", and reading both counts it twice; "+
		"keep to one name, and end the other with `tokrec db retire`")
}
