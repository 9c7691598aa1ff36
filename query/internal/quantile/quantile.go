// Package quantile estimates percentiles from histograms whose bounds may differ.
package quantile

import (
	"slices"

	"github.com/tokrec/tokrec/store"
)

// Side says on which side of an estimate the true value lies, if only that is known.
type Side int

// The sides.
const (
	Inside Side = iota
	Below
	Above
)

// Estimate returns the latency below which a share (0 to 1) of the samples lie.
// It interpolates inside a bucket. The first and the last bucket have only one
// useful bound, which is then returned with a side. ok is false with no samples.
func Estimate(histograms []store.Histogram, share float64) (ms float64, side Side, ok bool) {
	var boundsNs []int64
	var total float64
	var widestFirstNs int64
	histograms = slices.DeleteFunc(slices.Clone(histograms), func(h store.Histogram) bool {
		return len(h.BoundsNs) == 0 || h.Count() == 0
	})
	for _, h := range histograms {
		boundsNs = append(boundsNs, h.BoundsNs...)
		total += float64(h.Count())
		widestFirstNs = max(widestFirstNs, h.BoundsNs[0])
	}
	if total == 0 {
		return 0, Inside, false
	}
	slices.Sort(boundsNs)
	boundsNs = slices.Compact(boundsNs)
	boundMs := func(i int) float64 { return float64(boundsNs[i]) / 1e6 }

	// Where one histogram's open bucket spans others' bounds, its samples may lie in
	// any of those buckets. The percentile's bucket is found for both extremes.
	rank := share * total
	bucket := func(openAsLow bool) int {
		at := slices.IndexFunc(boundsNs, func(boundNs int64) bool { return countUpTo(histograms, boundNs, openAsLow) >= rank })
		if at < 0 {
			return len(boundsNs)
		}
		return at
	}
	lowest := bucket(true)
	highest := bucket(false)
	switch {
	case highest < len(boundsNs) && (lowest == 0 || lowest < highest && boundsNs[lowest] <= widestFirstNs):
		return boundMs(highest), Below, true
	case lowest < highest || lowest == len(boundsNs):
		return boundMs(max(lowest-1, 0)), Above, true
	}
	before := countUpTo(histograms, boundsNs[highest-1], false)
	through := countUpTo(histograms, boundsNs[highest], false)
	return boundMs(highest-1) + (boundMs(highest)-boundMs(highest-1))*(rank-before)/(through-before), Inside, true
}

// countUpTo counts the samples at or below a latency. Those of the open buckets are
// taken to be as low as they can be, or as high.
func countUpTo(histograms []store.Histogram, latencyNs int64, openAsLow bool) (count float64) {
	for _, h := range histograms {
		at, exact := slices.BinarySearch(h.BoundsNs, latencyNs)
		for _, n := range h.Counts[:at] {
			count += float64(n)
		}
		inBucket := float64(h.Counts[at])
		isOpen := at == 0 || at == len(h.BoundsNs)
		switch {
		case exact, isOpen && openAsLow:
			count += inBucket
		case !isOpen:
			count += inBucket * float64(latencyNs-h.BoundsNs[at-1]) / float64(h.BoundsNs[at]-h.BoundsNs[at-1])
		}
	}
	return count
}
