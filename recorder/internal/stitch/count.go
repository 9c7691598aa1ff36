package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// count returns what a reading has above the baseline, as an interval for each
// of its models, and the baseline for the next reading. Each series is followed
// by itself: a missing one keeps its last value, and a new one counts from zero.
func (b *baseline) count(r *observed.Reading) (next baseline, intervals []store.Interval) {
	intervals = make([]store.Interval, len(r.Models))
	for i, model := range r.Models {
		intervals[i].Known = model.Known | store.Fields(store.Restarts) | probeFields()
		intervals[i].AddKnown(store.Running, model.Running)
		intervals[i].AddKnown(store.Waiting, model.Waiting)
		intervals[i].AddKnown(store.KVCacheBasisPoints, model.KVCacheBasisPoints)
	}
	counters := b.comparableCounters(r)
	next = baseline{
		Engine: r.Engine, Identity: cmp.Or(r.Identity, b.Identity), Revision: r.Revision,
		PromptIncludesCached: r.PromptIncludesCached, Name: cmp.Or(r.Name, b.Name), Labels: r.Labels(),
		Counters:   observed.Overlay(b.Counters, b.addCounters(r, counters, intervals)),
		Histograms: observed.Overlay(b.Histograms, r.Histograms),
		Created:    observed.Overlay(b.Created, r.Created),
		Summed:     b.Summed,
	}
	// Single series take over from totals once a reading has shown them all.
	if b.Summed && totals(counters).atOrAbove(b.Counters) {
		next.Counters = slices.Clone(r.Counters)
		next.Summed = false
	}
	if knowsHistograms := !b.Summed || len(b.Histograms) > 0; knowsHistograms {
		for i, h := range r.Histograms {
			addHistogram(&intervals[r.ModelIndex(h.Model)], h.Histogram, observed.Counterpart(b.Histograms, r.Histograms, i))
		}
	}
	for i := range intervals {
		dropImpossibleTimes(&intervals[i])
	}
	if r.PromptIncludesCached {
		next.EarlyHits = b.separateCached(r, counters, intervals)
	}
	return next, intervals
}

// addCounters adds each counter's rise to its model's interval, and returns the
// counters as they are to be remembered.
func (b *baseline) addCounters(r *observed.Reading, counters []observed.Counter, intervals []store.Interval) []observed.Counter {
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
			intervals[r.ModelIndex(c.Model)].Add(c.Field, remembered[i].Value-base)
		}
	}
	return remembered
}

// rankInUse returns the rank of the metric that c's model and field are counted
// from. It keeps to a metric through a body that lacks it, since its stand-in
// would count the same tokens a second time.
func (b *baseline) rankInUse(counters []observed.Counter, c *observed.Counter) int {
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
	sum := histogramLike(interval, now)
	var base store.Histogram
	if old != nil {
		base = old.Histogram
		if !slices.Equal(base.BoundsNs, now.BoundsNs) {
			return // there is no telling which samples are new
		}
	}
	for i, count := range now.Counts {
		if old != nil {
			count = max(count-base.Counts[i], 0)
		}
		sum.Counts[i] += count
	}
	if base.SumMs == store.Unknown || now.SumMs < base.SumMs {
		addHistogramSum(sum, store.Unknown)
	} else {
		addHistogramSum(sum, now.SumMs-base.SumMs)
	}
}

// histogramLike returns the interval's histogram with h's metric and bounds, adding an empty one if need be.
func histogramLike(interval *store.Interval, h store.Histogram) *store.Histogram {
	at := slices.IndexFunc(interval.Histograms, func(own store.Histogram) bool {
		return own.Metric == h.Metric && slices.Equal(own.BoundsNs, h.BoundsNs)
	})
	if at < 0 {
		at = len(interval.Histograms)
		empty := store.Histogram{Metric: h.Metric, BoundsNs: h.BoundsNs, Counts: make([]int64, len(h.Counts))}
		interval.Histograms = append(interval.Histograms, empty)
	}
	return &interval.Histograms[at]
}

// addHistogramSum adds to a histogram's sum, which stays unknown once a part of it is.
func addHistogramSum(h *store.Histogram, sumMs int64) {
	if h.SumMs == store.Unknown || sumMs == store.Unknown {
		h.SumMs = store.Unknown
		return
	}
	h.SumMs += sumMs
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
		if interval.Value(phase) > limitMs {
			forget(interval, store.Fields(phase))
		}
	}
	for i, h := range interval.Histograms {
		if h.Metric == store.Queue && h.SumMs > limitMs {
			interval.Histograms[i].SumMs = store.Unknown
		}
	}
}
