package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/store"
)

// Probing is rule 11's bookkeeping.
//
// A probe's cost is known only when it ends, but a tick may read its tokens
// before that. So a prober takes a lease, and while there is one, intervals
// are held here instead of being stored. No stored interval ever changes.
type Probing struct {
	Leases []Lease          `json:"leases,omitempty"`
	Held   []store.Interval `json:"held,omitempty"`
	// Debts are what probes added to the counters and no interval has shown yet.
	Debts []store.Interval `json:"debts,omitempty"`
}

// Lease is a probe in flight. Its times are the clock's, not stamps.
type Lease struct {
	ID uint64 `json:"id,string"`
	TimeRange
}

// dropLapsedLeases forgets probes whose process was killed.
func (p *Probing) dropLapsedLeases(nowMs int64) {
	const clockStepMs = 5 * 60 * 1000
	p.Leases = slices.DeleteFunc(slices.Clone(p.Leases), func(l Lease) bool {
		return nowMs > l.UntilMs || nowMs < l.FromMs-clockStepMs
	})
}

// endProbing settles with a process that is gone.
func (p *Process) endProbing() []store.Interval {
	released := p.release()
	p.Probing = Probing{}
	p.Generation++
	return released
}

// release returns the held intervals, less what probes owe.
func (p *Process) release() []store.Interval {
	intervals := p.Held
	if p.Held = nil; len(p.Debts) == 0 {
		return intervals
	}
	intervals, p.Debts = slices.Clone(intervals), slices.Clone(p.Debts)
	for i := range intervals {
		for d := range p.Debts {
			// A probe may know its model by an alias, which no interval carries.
			if debt := &p.Debts[d]; debt.Model == intervals[i].Model || !slices.Contains(p.Models, debt.Model) {
				p.repay(debt, &intervals[i])
			}
		}
	}
	// Work time is an estimate on most engines, so it is forgiven with the rest paid.
	p.Debts = slices.DeleteFunc(p.Debts, func(debt store.Interval) bool {
		return promptTokens(&debt)+debt.Values[store.GenerationTokens]+debt.Values[store.Requests] == 0
	})
	return intervals
}

func (p *Process) repay(debt, interval *store.Interval) {
	repaid := false
	take := func(owed, from store.Field) {
		if amount := min(debt.Values[owed], interval.Values[from]); amount > 0 {
			probes, _ := from.OfProbes()
			debt.Values[owed] -= amount
			interval.Values[from] -= amount
			repaid = true
			interval.Values[probes] += amount
		}
	}
	if !interval.Known.Has(store.CachedTokens) && !p.PromptIncludesCached {
		debt.Values[store.CachedTokens] = 0 // such a server never counted them
	}
	if !interval.Known.Has(store.Requests) {
		debt.Values[store.Requests] = 0
	}
	for f := store.UncachedTokens; f <= store.DecodeMs; f++ {
		take(f, f)
	}
	// A reply need not say how much of its prompt came from the cache.
	take(store.UncachedTokens, store.CachedTokens)
	take(store.CachedTokens, store.UncachedTokens)

	if repaid && promptTokens(interval)+interval.Values[store.GenerationTokens] == 0 {
		for _, work := range []store.Field{store.PrefillMs, store.DecodeMs} {
			debt.Values[work] = interval.Values[work] // with no user served, all work was the probes'
			take(work, work)
		}
	}
}

// probeFields are in every interval, so that probed and unprobed ones share a block.
func probeFields() store.FieldSet {
	first, _ := store.UncachedTokens.OfProbes()
	last, _ := store.DecodeMs.OfProbes()
	return 1<<(last+1) - 1<<first
}
