package store

import "math"

// timeRange is [fromMs, untilMs).
type timeRange struct{ fromMs, untilMs int64 }

var allTime = timeRange{0, math.MaxInt64}

func (r timeRange) isEmpty() bool { return r.untilMs <= r.fromMs }

func (r timeRange) intersect(other timeRange) timeRange {
	return timeRange{max(r.fromMs, other.fromMs), min(r.untilMs, other.untilMs)}
}

// subtract returns the parts of whole that lie in none of the holes, which are in order of their start.
func subtract(whole timeRange, holes []timeRange) (rest []timeRange) {
	for _, hole := range holes {
		if hole.intersect(whole).isEmpty() {
			continue
		}
		if hole.fromMs > whole.fromMs {
			rest = append(rest, timeRange{whole.fromMs, hole.fromMs})
		}
		whole.fromMs = hole.untilMs
	}
	if !whole.isEmpty() {
		rest = append(rest, whole)
	}
	return rest
}
