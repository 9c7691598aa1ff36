package stitch

import "github.com/tokrec/tokrec/store"

func promptTokens(interval *store.Interval) int64 {
	return interval.Values[store.UncachedTokens] + interval.Values[store.CachedTokens]
}

func tokens(interval *store.Interval) int64 {
	return promptTokens(interval) + interval.Values[store.GenerationTokens]
}

func tokensIn(intervals []store.Interval) (sum int64) {
	for i := range intervals {
		sum += tokens(&intervals[i])
	}
	return sum
}

// set gives a field a value, and makes it known.
func set(interval *store.Interval, f store.Field, value int64) {
	interval.Add(f, value-interval.Value(f))
}

// forget makes fields unknown.
func forget(interval *store.Interval, fields store.FieldSet) {
	for f := range (fields & interval.Known).All() {
		set(interval, f, 0)
	}
	interval.Known &^= fields
}

// clearCounts sets all that is counted over an interval to zero, and keeps its gauges.
func clearCounts(interval *store.Interval) {
	for f := range (interval.Known & store.CountFields()).All() {
		set(interval, f, 0)
	}
	for i := range interval.Histograms {
		clear(interval.Histograms[i].Counts)
		interval.Histograms[i].SumMs = 0
	}
}

// markEstimated says that the time of all the interval's tokens is not known exactly.
func markEstimated(interval *store.Interval) {
	if count := tokens(interval); count > 0 {
		set(interval, store.EstimatedTokens, count)
	}
}

// capEstimated keeps the estimated tokens within the tokens, after some were taken out.
func capEstimated(interval *store.Interval) {
	if interval.Value(store.EstimatedTokens) > tokens(interval) {
		set(interval, store.EstimatedTokens, tokens(interval))
	}
}

// addInterval adds another source's interval to a row of the same model and tick.
func addInterval(row, part *store.Interval) {
	// A speed divides tokens by work time, so the time of only some of the tokens is no use.
	workTime := store.Fields(store.PrefillMs, store.DecodeMs)
	var partlyKnown store.FieldSet
	if tokens(row) > 0 && tokens(part) > 0 {
		partlyKnown = (row.Known ^ part.Known) & workTime
	}
	for f := range part.Known.All() {
		if f == store.KVCacheBasisPoints {
			set(row, f, max(row.Value(f), part.Value(f))) // the fullest cache is the one that matters
		} else {
			row.Add(f, part.Value(f))
		}
	}
	forget(row, partlyKnown)
	for _, h := range part.Histograms {
		sum := histogramLike(row, h)
		for i, count := range h.Counts {
			sum.Counts[i] += count
		}
		addHistogramSum(sum, h.SumMs)
	}
	row.StartMs = min(row.StartMs, part.StartMs)
}

func gaugeFields() store.FieldSet {
	return store.Fields(store.Running, store.Waiting, store.KVCacheBasisPoints)
}

// probeFields are known in every interval, so that probed and unprobed ones share a block.
func probeFields() store.FieldSet {
	first, _ := store.UncachedTokens.OfProbes()
	last, _ := store.DecodeMs.OfProbes()
	return 1<<(last+1) - 1<<first
}
