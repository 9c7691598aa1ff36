package engine

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

func (e *engine) readHistograms(found samplesByName) (histograms []observed.Histogram) {
	for _, h := range e.histograms {
		for _, name := range h.names {
			if counts := found[name+"_count"]; len(counts) > 0 {
				histograms = appendHistograms(histograms, h.metric, counts, found[name+"_sum"], found[name+"_bucket"])
				break
			}
		}
	}
	slices.SortFunc(histograms, observed.CompareHistograms)
	return histograms
}

// appendHistograms adds each series of one metric. A series with a bad count or
// bucket is left out, as if it were missing. One with only a bad sum keeps its
// buckets: vLLM can take the host's uptime out of a sum.
func appendHistograms(histograms []observed.Histogram, metric store.Metric, counts, sums, buckets []Sample) []observed.Histogram {
	for _, count := range counts {
		key := count.Series.key
		ownBuckets := ofSeries(buckets, key)
		if !isCount(count.Value) || len(ownBuckets) > maxBounds {
			continue
		}
		h, ok := countBuckets(ownBuckets, int64(count.Value))
		h.Metric = metric
		h.SumMs = store.Unknown
		if sum := ofSeries(sums, key); len(sum) == 1 && isCount(sum[0].Value*1000) {
			h.SumMs = milliseconds(sum[0].Value)
		}
		if ok && (len(ownBuckets) > 0 || h.SumMs != store.Unknown) {
			histograms = append(histograms, observed.Histogram{Series: key, Histogram: h})
		}
	}
	return histograms
}

// ofSeries returns those of a metric's samples that have a key.
func ofSeries(sorted []Sample, key observed.Series) []Sample {
	// Most servers have one model and one engine, so all the samples have the same key.
	if len(sorted) > 0 && sorted[0].Series.key == key && sorted[len(sorted)-1].Series.key == key {
		return sorted
	}
	from, _ := slices.BinarySearchFunc(sorted, key, func(s Sample, key observed.Series) int {
		return observed.CompareSeries(s.Series.key, key)
	})
	to := from
	for to < len(sorted) && sorted[to].Series.key == key {
		to++
	}
	return sorted[from:to]
}

// countBuckets turns cumulative buckets, in the order of their bounds, into counts.
func countBuckets(buckets []Sample, total int64) (h store.Histogram, ok bool) {
	h.Counts = make([]int64, 0, len(buckets)+1)
	var below int64
	for _, s := range buckets {
		if s.Series.boundNs == badBound || !isCount(s.Value) {
			return h, false
		}
		if s.Series.boundNs == infiniteBound {
			break
		}
		if h.BoundsNs == nil {
			h.BoundsNs = make([]int64, 0, len(buckets))
		}
		// A server does not read its series at one instant, so they may disagree by a sample.
		cumulative := min(max(int64(s.Value), below), total)
		h.BoundsNs = append(h.BoundsNs, s.Series.boundNs)
		h.Counts = append(h.Counts, cumulative-below)
		below = cumulative
	}
	h.Counts = append(h.Counts, total-below)
	return h, true
}
