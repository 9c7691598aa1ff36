package recorder

import (
	"maps"
	"slices"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// divideReplicas leaves each discovered replica to one target, so that it is counted
// once. An address that is written in a target comes first, then a target that has
// been reading the replica, then the order of the runs. others are the ledger's other targets.
func divideReplicas(runs []*targetRun, others addressIndex, nowMs int64) {
	if !slices.ContainsFunc(runs, func(run *targetRun) bool { return run.input.isDiscovered() }) {
		return
	}
	readers := map[string]string{}
	assignIfFree := func(key, name string) {
		if readers[key] == "" {
			readers[key] = name
		}
	}
	for _, run := range runs {
		for _, address := range run.input.givenAddresses() {
			assignIfFree(address.Key(), run.input.Name)
		}
	}
	for _, run := range runs {
		for _, replica := range run.replicas {
			if run.hasBeenReading(replica) {
				assignIfFree(replica.Key(), run.input.Name)
			}
		}
	}
	for key, targets := range others {
		for _, target := range targets {
			if !target.Retired && !store.Overdue(nowMs-target.LastTickMs, target.UsualGapMs) {
				assignIfFree(key, target.Name)
			}
		}
	}
	for _, run := range runs {
		for _, replica := range run.replicas {
			assignIfFree(replica.Key(), run.input.Name)
		}
	}
	for _, run := range runs {
		if run.input.isDiscovered() {
			run.keepOwnReplicas(readers)
		}
	}
}

// hasBeenReading reports whether a replica was among those of the target's last tick.
func (run *targetRun) hasBeenReading(replica endpoint.Address) bool {
	return slices.Contains(run.history.Target.ReplicaAddresses, replica.String())
}

// keepOwnReplicas takes the name of the target that reads each address, by its key.
func (run *targetRun) keepOwnReplicas(readers map[string]string) {
	var own []endpoint.Address
	leftTo := map[string][]string{}
	for _, replica := range run.replicas {
		if name := readers[replica.Key()]; name == run.input.Name {
			own = append(own, replica)
		} else {
			leftTo[name] = append(leftTo[name], replica.Key())
		}
	}
	run.replicas = own
	if len(leftTo) > 0 {
		other := slices.Min(slices.Collect(maps.Keys(leftTo)))
		elsewhere := problem.New(problem.CountedElsewhere, other, plain.List(leftTo[other]))
		run.whyFewerReplicas = elsewhere.Text()
		run.problems.Add(elsewhere)
	}
}

// passOnSources tells each run what other targets have read at its new replicas'
// addresses, so that a process which changes targets is not counted from zero again.
func passOnSources(runs []*targetRun, others addressIndex) {
	var histories []*stitch.History
	for _, run := range runs {
		for _, replica := range run.replicas {
			if run.history.AttemptMs == 0 || run.hasBeenReading(replica) {
				continue
			}
			if histories == nil {
				histories = allHistories(runs, others)
			}
			for _, other := range histories {
				if other != run.history {
					run.history.AddSourcesOf(other, replica.Key())
				}
			}
		}
	}
}

func allHistories(runs []*targetRun, others addressIndex) (histories []*stitch.History) {
	for _, run := range runs {
		histories = append(histories, run.history)
	}
	loaded := map[string]bool{}
	for _, targets := range others {
		for _, target := range targets {
			if loaded[target.Name] {
				continue
			}
			loaded[target.Name] = true
			// Another target's damage is reported when that target is recorded.
			if history, err := stitch.Load(nil, target); err == nil {
				histories = append(histories, history)
			}
		}
	}
	return histories
}

// warnOfSharedServers warns each target that reads a server which another target
// reads too, in this tick or by the ledger's record, since both then count it.
func warnOfSharedServers(runs []*targetRun, others addressIndex) {
	// An address that is written twice in one call has been refused, but another call may have it too.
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
	twice := problem.New(problem.CountedTwice, plain.List(sharedWith[other]), "the target "+other)
	run.problems.Add(twice.About(other))
}
