package requestlog

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/store"
)

// A histogram has eight buckets for each factor of ten, so each bound is about
// a third above the last. The bounds never change: only histograms with the
// same bounds share a block in the file.
const (
	bucketsPerDecade = 8
	requestDecades   = 6
	tokenDecades     = 5
)

var (
	requestBoundsNs = boundsNs(time.Millisecond, requestDecades)   // up to 1,000 s
	tokenBoundsNs   = boundsNs(100*time.Microsecond, tokenDecades) // up to 10 s
)

func boundsNs(lowest time.Duration, decades int) []int64 {
	tenths := [bucketsPerDecade]int64{10, 13, 18, 24, 32, 42, 56, 75}
	bounds := make([]int64, 0, decades*bucketsPerDecade+1)
	decadeNs := lowest.Nanoseconds()
	for range decades {
		for _, tenth := range tenths {
			bounds = append(bounds, decadeNs/10*tenth)
		}
		decadeNs *= 10
	}
	return append(bounds, decadeNs)
}

// latencies is a histogram that is being filled. It has room for the longest list of bounds.
type latencies struct {
	counts [requestDecades*bucketsPerDecade + 2]int64
	sum    time.Duration
}

func (l *latencies) add(boundsNs []int64, latency time.Duration) {
	bucket, _ := slices.BinarySearch(boundsNs, latency.Nanoseconds())
	l.counts[bucket]++
	l.sum += latency
}

func (l *latencies) merge(other *latencies) {
	for i, count := range other.counts {
		l.counts[i] += count
	}
	l.sum += other.sum
}

func (l *latencies) addTo(h *store.Histogram) {
	for i := range h.Counts {
		h.Counts[i] += l.counts[i]
	}
	h.SumMs += roundedMs(l.sum)
}

// histogramOf returns an interval's histogram of a metric, which it adds if need be.
func histogramOf(interval *store.Interval, metric store.Metric) *store.Histogram {
	bounds := requestBoundsNs
	if metric == store.PerOutputToken {
		bounds = tokenBoundsNs
	}
	for i, h := range interval.Histograms {
		if h.Metric == metric && slices.Equal(h.BoundsNs, bounds) {
			return &interval.Histograms[i]
		}
	}
	interval.Histograms = append(interval.Histograms, store.Histogram{Metric: metric, BoundsNs: bounds, Counts: make([]int64, len(bounds)+1)})
	return &interval.Histograms[len(interval.Histograms)-1]
}

// IsFromRecords reports whether an interval was made of request records.
func IsFromRecords(interval *store.Interval) bool {
	return slices.ContainsFunc(interval.Histograms, func(h store.Histogram) bool { return h.Metric == store.Prefill })
}

// RemoveProbeLatencies takes the samples of probes out of the histograms that
// request records gave an interval. probes holds what they cost together. A log
// does not mark a probe, so the samples nearest to the probes' mean are taken.
func RemoveProbeLatencies(interval, probes *store.Interval) {
	requests := probes.Values[store.Requests]
	if requests <= 0 {
		return
	}
	prefill := time.Duration(probes.Values[store.PrefillMs]) * time.Millisecond
	decode := time.Duration(probes.Values[store.DecodeMs]) * time.Millisecond
	removeSamples(histogramOf(interval, store.Prefill), requests, prefill/time.Duration(requests))
	removeSamples(histogramOf(interval, store.EndToEnd), requests, (prefill+decode)/time.Duration(requests))
	if steps := probes.Values[store.GenerationTokens] - requests; steps > 0 {
		removeSamples(histogramOf(interval, store.PerOutputToken), requests, decode/time.Duration(steps))
	}
}

func removeSamples(h *store.Histogram, samples int64, near time.Duration) {
	h.SumMs = max(0, h.SumMs-roundedMs(near*time.Duration(samples)))
	centre, _ := slices.BinarySearch(h.BoundsNs, near.Nanoseconds())
	for distance := range len(h.Counts) {
		for _, bucket := range [2]int{centre + distance, centre - distance} {
			if bucket >= 0 && bucket < len(h.Counts) {
				taken := min(samples, h.Counts[bucket])
				h.Counts[bucket] -= taken
				samples -= taken
			}
		}
	}
	if h.Count() == 0 {
		h.SumMs = 0
	}
}
