package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/store"
)

// count applies rules 2 and 3. It returns what has now been seen, and for each
// of the reading's models what it adds to s.
func (s *Seen) count(r *Reading, logged *Logged, fromStart bool) (Seen, []store.Interval) {
	intervals := make([]store.Interval, len(r.Models))
	for i, model := range r.Models {
		intervals[i].Known = model.Known | store.Fields(store.Restarts) | probeFields()
		intervals[i].AddKnown(store.Running, model.Running)
		intervals[i].AddKnown(store.Waiting, model.Waiting)
		intervals[i].AddKnown(store.KVCacheBasisPoints, model.KVCacheBasisPoints)
	}
	next := Seen{
		Engine: r.Engine, Identity: s.Identity, Revision: r.Revision,
		PromptIncludesCached: r.PromptIncludesCached, Labels: r.labels(),
		Counters:   overlay(s.Counters, s.addCounters(r, intervals)),
		Histograms: overlay(s.Histograms, r.Histograms),
		Created:    overlay(s.Created, r.Created),
	}
	if r.Identity.known() {
		next.Identity = r.Identity
	}
	for i, h := range r.Histograms {
		addHistogram(&intervals[r.modelIndex(h.Model)], h.Histogram, counterpart(s.Histograms, r.Histograms, i))
	}
	if r.PromptIncludesCached {
		next.Carried = s.separateCached(r, intervals)
	}
	if logged != nil && (fromStart || !logged.Whole) && !logged.Missed(intervals[0].Values[store.GenerationTokens]) {
		intervals[0].Add(store.Requests, logged.Requests)
	}
	return next, intervals
}

// Missed reports whether the log cannot have seen the requests that generated some tokens.
func (l *Logged) Missed(generationTokens int64) bool { return l.Silent && generationTokens > 0 }

// addCounters returns the reading's counters as they are to be remembered.
func (s *Seen) addCounters(r *Reading, intervals []store.Interval) []Counter {
	remembered := slices.Clone(r.Counters)
	for i := range r.Counters {
		c := &r.Counters[i]
		var base int64
		old := counterpart(s.Counters, r.Counters, i)
		switch {
		case old != nil && old.Missed == longAbsence:
			base = min(old.Value, c.Value)
		case old != nil:
			base = old.Value
		case c.Since > s.Revision:
			base = c.Value
		}
		// A counter that is no witness may dip; it counts again once it is past its old value.
		remembered[i].Value = max(c.Value, base)
		if c.Field != 0 && (old != nil && c.Rank == 0 || c.Rank == s.rankInUse(r, c)) {
			intervals[r.modelIndex(c.Model)].Add(c.Field, remembered[i].Value-base)
		}
	}
	return remembered
}

// rankInUse keeps to a metric through a body that lacks it, since its stand-in
// would count the same tokens a second time.
func (s *Seen) rankInUse(r *Reading, c *Counter) int {
	rank, known := bestRank(s.Counters, c)
	if !known {
		rank, _ = bestRank(r.Counters, c)
	}
	return rank
}

// bestRank returns the lowest rank among the counters of c's model and field.
func bestRank(sorted []Counter, c *Counter) (int, bool) {
	at, _ := slices.BinarySearchFunc(sorted, Counter{Series: Series{Scope: Scope{Model: c.Model}}, Field: c.Field}, CompareCounters)
	if at == len(sorted) || sorted[at].Model != c.Model || sorted[at].Field != c.Field {
		return 0, false
	}
	return sorted[at].Rank, true
}

func addHistogram(interval *store.Interval, now store.Histogram, old *Histogram) {
	at := slices.IndexFunc(interval.Histograms, func(h store.Histogram) bool {
		return h.Metric == now.Metric && slices.Equal(h.BoundsNs, now.BoundsNs)
	})
	if at < 0 {
		at = len(interval.Histograms)
		interval.Histograms = append(interval.Histograms,
			store.Histogram{Metric: now.Metric, BoundsNs: now.BoundsNs, Counts: make([]int64, len(now.Counts))})
	}
	base := store.Histogram{Counts: make([]int64, len(now.Counts))}
	if old != nil {
		if base = old.Histogram; !slices.Equal(base.BoundsNs, now.BoundsNs) {
			return // there is no telling which samples are new
		}
	}
	sum := &interval.Histograms[at]
	sum.SumMs += max(now.SumMs-base.SumMs, 0)
	for i := range now.Counts {
		sum.Counts[i] += max(now.Counts[i]-base.Counts[i], 0)
	}
}

// separateCached takes the cached tokens out of each prompt. Hits that exceed
// the prompt wait for the next interval, and no longer.
func (s *Seen) separateCached(r *Reading, intervals []store.Interval) (carried []Carry) {
	for i := range intervals {
		values, label := &intervals[i].Values, r.Models[i].Label
		if !intervals[i].Known.Has(store.CachedTokens) {
			continue
		}
		hits, waiting := values[store.CachedTokens], int64(0)
		if at := slices.IndexFunc(s.Carried, func(c Carry) bool { return c.Label == label }); at >= 0 {
			waiting = s.Carried[at].Tokens
		}
		cached := min(hits+waiting, values[store.UncachedTokens])
		values[store.CachedTokens] = cached
		values[store.UncachedTokens] -= cached
		if excess := min(hits, hits+waiting-cached); excess > 0 {
			carried = append(carried, Carry{label, excess})
		}
	}
	return carried
}
