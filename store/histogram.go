package store

import (
	"math"
	"slices"
)

// Metric names a latency that servers keep a histogram of. The numbers are in the file.
type Metric uint8

// The latencies.
const (
	TimeToFirstToken Metric = iota + 1
	InterToken
	EndToEnd
	Queue
	// Prefill and PerOutputToken come from request records.
	Prefill
	PerOutputToken
)

// Histogram counts latencies by bucket.
type Histogram struct {
	Metric Metric `json:"metric"`
	// BoundsNs are the buckets' finite upper bounds, ascending.
	BoundsNs []int64 `json:"bounds_ns"`
	// Counts has one entry for each bound and a last one for all above. They are not cumulative.
	Counts []int64 `json:"counts"`
	// SumMs may be [Unknown].
	SumMs int64 `json:"sum_ms"`
}

// Count returns the number of samples.
func (h Histogram) Count() (count int64) {
	for _, n := range h.Counts {
		count += n
	}
	return count
}

// HasBucketsOf reports whether two histograms have the same metric and bounds, so that they can be added.
func (h Histogram) HasBucketsOf(other Histogram) bool {
	return h.Metric == other.Metric && slices.Equal(h.BoundsNs, other.BoundsNs)
}

// Empty returns a histogram with the same buckets and no samples.
func (h Histogram) Empty() Histogram {
	return Histogram{Metric: h.Metric, BoundsNs: h.BoundsNs, Counts: make([]int64, len(h.BoundsNs)+1)}
}

// Add adds the samples of a histogram with the same buckets.
func (h *Histogram) Add(other Histogram) {
	for bucket, count := range other.Counts {
		h.Counts[bucket] += count
	}
	h.addSum(other.SumMs)
}

// AddPart is Add for a part of each bucket's count. The sum follows the samples, so that a part has the mean of the whole.
func (h *Histogram) AddPart(other Histogram, partOf func(count int64) int64) {
	var taken int64
	for bucket, count := range other.Counts {
		part := partOf(count)
		h.Counts[bucket] += part
		taken += part
	}
	if other.SumMs == Unknown {
		h.addSum(Unknown)
	} else if taken > 0 {
		h.addSum(int64(math.Round(float64(other.SumMs) * float64(taken) / float64(other.Count()))))
	}
}

// addSum adds to the sum, which stays unknown once a part of it is.
func (h *Histogram) addSum(sumMs int64) {
	if h.SumMs == Unknown || sumMs == Unknown {
		h.SumMs = Unknown
	} else {
		h.SumMs += sumMs
	}
}

// HistogramLike returns the interval's histogram with the buckets of another, and adds an empty one if need be.
func (i *Interval) HistogramLike(other Histogram) *Histogram {
	at := slices.IndexFunc(i.Histograms, other.HasBucketsOf)
	if at < 0 {
		at = len(i.Histograms)
		i.Histograms = append(i.Histograms, other.Empty())
	}
	return &i.Histograms[at]
}
