package counters

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// count returns what a reading has above the baseline, as an interval for each
// of its models, and the baseline for the next reading. Each series is followed
// by itself: a missing one keeps its last value, and a new one counts from zero.
func (b *Baseline) count(r *observed.Reading) (next Baseline, counted []store.Interval) {
	counted = make([]store.Interval, len(r.Models))
	for i, model := range r.Models {
		counted[i].Known = model.Known | store.Fields(store.Restarts) | intervals.ProbeFields()
		counted[i].AddKnown(store.Running, model.Running)
		counted[i].AddKnown(store.Waiting, model.Waiting)
		counted[i].AddKnown(store.KVCacheBasisPoints, model.KVCacheBasisPoints)
	}
	counters := b.comparableCounters(r)
	next = Baseline{
		Engine: r.Engine, Identity: cmp.Or(r.Identity, b.Identity), Revision: r.Revision,
		PromptIncludesCached: r.PromptIncludesCached, Name: cmp.Or(r.Name, b.Name), Labels: r.Labels(), OwnRequests: r.OwnRequests,
		CountersMayOutliveIdentity: r.CountersMayOutliveIdentity,
		Counters:                   observed.Overlay(b.Counters, b.addCounters(r, counters, counted)),
		Histograms:                 observed.Overlay(b.Histograms, r.Histograms),
		Created:                    observed.Overlay(b.Created, r.Created),
		Summed:                     b.Summed,
	}
	// Single series take over from totals once a reading has shown them all.
	if b.Summed && hasAllTokensOf(counters, b.Counters) {
		next.Counters = slices.Clone(r.Counters)
		next.Summed = false
	}
	if knowsHistograms := !b.Summed || len(b.Histograms) > 0; knowsHistograms {
		for i, h := range r.Histograms {
			addHistogram(&counted[r.ModelIndex(h.Model)], h.Histogram, observed.Counterpart(b.Histograms, r.Histograms, i))
		}
	}
	for i := range counted {
		dropImpossibleTimes(&counted[i])
	}
	if r.PromptIncludesCached {
		next.EarlyHits = b.separateCached(r, counters, counted)
	}
	return next, counted
}

// addCounters adds each counter's rise to its model's interval, and returns the
// counters as they are to be remembered.
func (b *Baseline) addCounters(r *observed.Reading, counters []observed.Counter, counted []store.Interval) []observed.Counter {
	remembered := slices.Clone(counters)
	for i := range counters {
		c := &counters[i]
		var base int64
		old := observed.Counterpart(b.Counters, counters, i)
		switch {
		case old != nil && old.Missed == observed.LongAbsence && !b.Summed:
			base = min(old.Value, c.Value)
		case old != nil:
			base = old.Value
		case c.Since > b.Revision:
			base = c.Value
		}
		if !c.MayFall {
			// A counter that detects no reset may dip; it counts again once it is past its old value.
			remembered[i].Value = max(c.Value, base)
		}
		if c.Field != 0 && (old != nil && c.Rank == 0 || c.Rank == b.rankInUse(counters, c)) {
			counted[r.ModelIndex(c.Model)].Add(c.Field, remembered[i].Value-base)
		}
	}
	return remembered
}

// rankInUse returns the rank of the metric that c's model and field are counted
// from. It keeps to a metric through a body that lacks it, since its stand-in
// would count the same tokens a second time.
func (b *Baseline) rankInUse(counters []observed.Counter, c *observed.Counter) int {
	rank, known := bestRank(b.Counters, c)
	if !known {
		rank, _ = bestRank(counters, c)
	}
	return rank
}

// bestRank returns the lowest rank among the counters of c's model and field.
func bestRank(sorted []observed.Counter, c *observed.Counter) (int, bool) {
	at, _ := slices.BinarySearchFunc(sorted, observed.Counter{Series: observed.Series{Scope: observed.Scope{Model: c.Model}}, Field: c.Field}, observed.CompareCounters)
	if at == len(sorted) || sorted[at].Model != c.Model || sorted[at].Field != c.Field {
		return 0, false
	}
	return sorted[at].Rank, true
}

// addHistogram adds a series' new samples to the interval. old is nil for a new series.
func addHistogram(interval *store.Interval, now store.Histogram, old *observed.Histogram) {
	if old == nil {
		intervals.AddHistogram(interval, now)
		return
	}
	added := store.Histogram{Metric: now.Metric, BoundsNs: now.BoundsNs, Counts: make([]int64, len(now.Counts))}
	// With other bounds there is no telling which samples are new.
	if slices.Equal(old.BoundsNs, now.BoundsNs) {
		for i, count := range now.Counts {
			added.Counts[i] = max(count-old.Counts[i], 0)
		}
		added.SumMs = now.SumMs - old.SumMs
		if old.SumMs == store.Unknown || added.SumMs < 0 {
			added.SumMs = store.Unknown
		}
	}
	intervals.AddHistogram(interval, added)
}

// dropImpossibleTimes makes a phase's time unknown if it exceeds the time of the
// whole requests. vLLM adds its host's uptime to a phase of a request that ends
// before it is scheduled.
func dropImpossibleTimes(interval *store.Interval) {
	// The series of one answer are not read at the same instant, so a long
	// request can be in one sum and not yet in the other.
	const slackMs = 10 * 60 * 1000
	limitMs := int64(store.Unknown)
	for _, h := range interval.Histograms {
		if h.Metric == store.EndToEnd && h.SumMs != store.Unknown {
			limitMs = max(limitMs, slackMs) + h.SumMs
		}
	}
	if limitMs == store.Unknown {
		return
	}
	for _, phase := range []store.Field{store.PrefillMs, store.DecodeMs} {
		if interval.Values[phase] > limitMs {
			intervals.Forget(interval, store.Fields(phase))
		}
	}
	for i, h := range interval.Histograms {
		if h.Metric == store.Queue && h.SumMs > limitMs {
			interval.Histograms[i].SumMs = store.Unknown
		}
	}
}
