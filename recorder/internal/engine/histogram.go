package engine

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// Real servers have up to 35 bounds, and the same ones on all series of a metric.
const (
	maxBounds  = 1000
	maxLayouts = 32
)

// readHistograms leaves out a series that is not whole, which then counts as missing.
func (e *engine) readHistograms(h histogram, found samples) (histograms []stitch.Histogram) {
	at := slices.IndexFunc(h.names, func(name string) bool { return len(found[e.prefix+name+"_count"]) > 0 })
	if at < 0 {
		return nil
	}
	name := e.prefix + h.names[at]
	for _, count := range found[name+"_count"] {
		sums, buckets := ofSeries(found[name+"_sum"], count.Series), ofSeries(found[name+"_bucket"], count.Series)
		if count.bound != "" || len(sums) != 1 || !isCount(sums[0].value*1000) || !isCount(count.value) || len(buckets) > maxBounds {
			continue
		}
		if counted, ok := countBuckets(buckets, int64(count.value)); ok {
			counted.Metric, counted.SumMs = h.metric, milliseconds(sums[0].value)
			histograms = append(histograms, stitch.Histogram{Series: count.Series, Histogram: counted})
		}
	}
	return histograms
}

func ofSeries(sorted []sample, series stitch.Series) []sample {
	from, _ := slices.BinarySearchFunc(sorted, series, func(s sample, series stitch.Series) int {
		return stitch.CompareSeries(s.Series, series)
	})
	to := from
	for to < len(sorted) && sorted[to].Series == series {
		to++
	}
	return sorted[from:to]
}

// countBuckets turns cumulative buckets into counts.
func countBuckets(buckets []sample, total int64) (h store.Histogram, ok bool) {
	type bucket struct{ boundNs, cumulative int64 }
	var finite []bucket
	for _, s := range buckets {
		seconds, err := strconv.ParseFloat(s.bound, 64)
		if err != nil || !isCount(s.value) {
			return h, false
		}
		// Whole nanoseconds also drop the float noise in TGI's bounds.
		if isCount(seconds * 1e9) {
			finite = append(finite, bucket{int64(math.Round(seconds * 1e9)), int64(s.value)})
		}
	}
	slices.SortFunc(finite, func(a, b bucket) int { return cmp.Compare(a.boundNs, b.boundNs) })
	var below int64
	for _, b := range slices.CompactFunc(finite, func(a, b bucket) bool { return a.boundNs == b.boundNs }) {
		// A server does not read its series at one instant, so they may disagree by a sample.
		cumulative := min(max(b.cumulative, below), total)
		h.BoundsNs, h.Counts, below = append(h.BoundsNs, b.boundNs), append(h.Counts, cumulative-below), cumulative
	}
	h.Counts = append(h.Counts, total-below)
	return h, true
}

// checkLayouts bounds the columns that one reading adds to the file.
func checkLayouts(histograms []stitch.Histogram) error {
	var layouts [][]int64
	for _, h := range histograms {
		if !slices.ContainsFunc(layouts, func(boundsNs []int64) bool { return slices.Equal(boundsNs, h.BoundsNs) }) {
			if layouts = append(layouts, h.BoundsNs); len(layouts) > maxLayouts {
				return errors.New("the answer's histograms have over 32 different sets of bounds")
			}
		}
	}
	return nil
}
