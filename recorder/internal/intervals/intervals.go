// Package intervals has the arithmetic on a [store.Interval] that the steps of stitching share.
package intervals

import (
	"github.com/tokrec/tokrec/store"
)

// PromptTokens returns an interval's cached and uncached prompt tokens.
func PromptTokens(interval *store.Interval) int64 {
	return interval.Values[store.UncachedTokens] + interval.Values[store.CachedTokens]
}

// Tokens returns an interval's prompt and generated tokens.
func Tokens(interval *store.Interval) int64 {
	return PromptTokens(interval) + interval.Values[store.GenerationTokens]
}

// TokensIn returns the tokens of several intervals.
func TokensIn(all []store.Interval) (sum int64) {
	for i := range all {
		sum += Tokens(&all[i])
	}
	return sum
}

// Set gives a field a value, and makes it known.
func Set(interval *store.Interval, f store.Field, value int64) {
	interval.Add(f, value-interval.Values[f])
}

// Forget makes fields unknown.
func Forget(interval *store.Interval, fields store.FieldSet) {
	for f := range (fields & interval.Known).All() {
		interval.Values[f] = 0
	}
	interval.Known &^= fields
}

// ClearCounts sets all that is counted over an interval to zero, and keeps its gauges.
func ClearCounts(interval *store.Interval) {
	for f := range (interval.Known & store.CountFields()).All() {
		interval.Values[f] = 0
	}
	for i := range interval.Histograms {
		clear(interval.Histograms[i].Counts)
		interval.Histograms[i].SumMs = 0
	}
}

// MarkEstimated says that the time of all the interval's tokens is not known exactly.
func MarkEstimated(interval *store.Interval) {
	if tokens := Tokens(interval); tokens > 0 {
		Set(interval, store.EstimatedTokens, tokens)
	}
}

// CapAtTokens keeps the fields that cannot exceed an interval's tokens within them, after some were taken out.
func CapAtTokens(interval *store.Interval) {
	for _, f := range []store.Field{store.EstimatedTokens, store.ContextTokens} {
		interval.Values[f] = min(interval.Values[f], Tokens(interval))
	}
}

// Add adds another source's interval to a row of the same model and tick.
func Add(row, part *store.Interval) {
	// A speed divides tokens by work time, so the time of only some of the tokens is no use.
	workTime := store.Fields(store.PrefillMs, store.DecodeMs)
	var partlyKnown store.FieldSet
	if Tokens(row) > 0 && Tokens(part) > 0 {
		partlyKnown = (row.Known ^ part.Known) & workTime
	}
	for f := range part.Known.All() {
		if f == store.KVCacheBasisPoints || f == store.ContextTokens {
			Set(row, f, max(row.Values[f], part.Values[f])) // the fullest cache, and the largest request
		} else {
			row.Add(f, part.Values[f])
		}
	}
	Forget(row, partlyKnown)
	for _, h := range part.Histograms {
		AddHistogram(row, h)
	}
	row.StartMs = min(row.StartMs, part.StartMs)
}

// AddHistogram adds samples to the interval's histogram with the same buckets, or to a new one.
func AddHistogram(interval *store.Interval, added store.Histogram) {
	interval.HistogramLike(added).Add(added)
}

// Event returns an event that holds an interval's tokens and requests, at the interval's end.
func Event(kind store.EventKind, interval *store.Interval) store.Event {
	return store.Event{
		Kind: kind, FromMs: interval.EndMs, UntilMs: interval.EndMs, Model: interval.Model,
		PromptTokens: PromptTokens(interval), CachedTokens: interval.Get(store.CachedTokens),
		GenerationTokens: interval.Values[store.GenerationTokens], Requests: interval.Get(store.Requests),
	}
}

// GaugeFields are those that give the load at an interval's end.
func GaugeFields() store.FieldSet {
	return store.Fields(store.Running, store.Waiting, store.KVCacheBasisPoints)
}

// ProbeFields are known in every interval, so that probed and unprobed ones share a block.
func ProbeFields() store.FieldSet {
	first, _ := store.UncachedTokens.OfProbes()
	last, _ := store.DecodeMs.OfProbes()
	return 1<<(last+1) - 1<<first
}
