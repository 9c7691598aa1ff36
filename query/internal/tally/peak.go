package tally

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
)

// Flow is a count spread evenly over a time range.
type Flow struct{ StartMs, EndMs, Count int64 }

// PeakWindowMs is the time over which a peak is taken. It keeps two readings a second apart from setting a record.
const PeakWindowMs = 60_000

// RaisePeak returns the rate per second of the flows' busiest minute, or an earlier
// peak if that is higher. Flows that overlap add up; for one server read less
// often than each minute, it is the rate of its busiest interval. It reuses the slice.
func RaisePeak(perSecond float64, flows []Flow) float64 {
	for _, f := range flows {
		perSecond = max(perSecond, 1000*float64(f.Count)/float64(max(f.EndMs-f.StartMs, PeakWindowMs)))
	}
	return max(perSecond, peakPerSecond(dropQuietFlows(flows, perSecond)))
}

// dropQuietFlows leaves out flows that can be in no minute that is busier than a rate.
// That is nearly all of them, and sorting them was most of a year's report.
func dropQuietFlows(flows []Flow, perSecond float64) []Flow {
	var span timerange.Range
	for _, f := range flows {
		span = span.Hull(timerange.Range{FromMs: f.StartMs, UntilMs: f.EndMs + PeakWindowMs + 1})
	}
	// A bin stands for the minutes that end in it.
	binMs := max(PeakWindowMs, span.Ms()/int64(len(flows)+1))
	binsOf := func(f Flow) (first, end int64) {
		return (f.StartMs - span.FromMs) / binMs, (f.EndMs+PeakWindowMs-span.FromMs)/binMs + 1
	}
	// Flows that follow each other are a chain, as one model's intervals are. A chain adds
	// at most its highest rate to a minute, so each bin's bound is the sum of those rates.
	type bin struct {
		earlierChains, lastChain float64
		chain                    int
	}
	bins := make([]bin, span.Ms()/binMs+1)
	var chain int
	var chainEndMs int64
	for _, f := range flows {
		if f.StartMs < chainEndMs {
			chain++
		}
		chainEndMs = max(f.EndMs, f.StartMs+1)
		rate := 1000 * float64(f.Count) / float64(chainEndMs-f.StartMs)
		first, end := binsOf(f)
		for i := first; i < end; i++ {
			b := &bins[i]
			if b.chain != chain {
				*b = bin{earlierChains: b.earlierChains + b.lastChain, chain: chain}
			}
			b.lastChain = max(b.lastChain, rate)
		}
	}
	return slices.DeleteFunc(flows, func(f Flow) bool {
		first, end := binsOf(f)
		return !slices.ContainsFunc(bins[first:end], func(b bin) bool { return b.earlierChains+b.lastChain > perSecond })
	})
}

func peakPerSecond(flows []Flow) float64 {
	// The count within a sliding window is piecewise linear in the window's end.
	// Each flow bends it four times, and it is highest at a bend.
	type bend struct {
		atMs  int64
		slope float64
	}
	bends := make([]bend, 0, 4*len(flows))
	for _, f := range flows {
		f.EndMs = max(f.EndMs, f.StartMs+1)
		rate := float64(f.Count) / float64(f.EndMs-f.StartMs)
		bends = append(bends,
			bend{f.StartMs, rate}, bend{f.StartMs + PeakWindowMs, -rate}, bend{f.EndMs, -rate}, bend{f.EndMs + PeakWindowMs, rate})
	}
	slices.SortFunc(bends, func(a, b bend) int { return cmp.Compare(a.atMs, b.atMs) })
	var peak, count float64
	var slope compensatedSum
	var atMs int64
	for _, b := range bends {
		count += slope.value() * float64(b.atMs-atMs)
		peak = max(peak, count)
		atMs = b.atMs
		slope.add(b.slope)
	}
	return peak / (PeakWindowMs / 1000)
}

// compensatedSum keeps what rounding drops, since a slope's error would grow with every hour after it.
type compensatedSum struct{ sum, dropped float64 }

func (c *compensatedSum) add(v float64) {
	sum := c.sum + v
	kept := sum - c.sum
	c.dropped += (c.sum - (sum - kept)) + (v - kept)
	c.sum = sum
}

func (c *compensatedSum) value() float64 { return c.sum + c.dropped }
