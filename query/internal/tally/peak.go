package tally

import (
	"cmp"
	"slices"
)

// Flow is a count spread evenly over a time range.
type Flow struct{ StartMs, EndMs, Count int64 }

// peakWindowMs keeps two readings a second apart from setting a record.
const peakWindowMs = 60_000

// PeakPerSecond returns the rate of the busiest minute. Flows that overlap add
// up; for one server read less often than that, it is the rate of its busiest interval.
func PeakPerSecond(flows []Flow) float64 {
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
			bend{f.StartMs, rate}, bend{f.StartMs + peakWindowMs, -rate}, bend{f.EndMs, -rate}, bend{f.EndMs + peakWindowMs, rate})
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
	return peak / (peakWindowMs / 1000)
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
