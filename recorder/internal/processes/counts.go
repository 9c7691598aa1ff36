package processes

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/store"
)

// Counts are what one process has served of one model. Prompt includes Cached.
// Cached and Requests may be [store.Unknown].
type Counts struct {
	Prompt     int64 `json:"p,omitempty"`
	Cached     int64 `json:"c,omitempty"`
	Generation int64 `json:"g,omitempty"`
	Requests   int64 `json:"r,omitempty"`
}

// CountsOf returns the counts that an event holds.
func CountsOf(e store.Event) Counts {
	return Counts{e.PromptTokens, e.CachedTokens, e.GenerationTokens, e.Requests}
}

func countsIn(interval *store.Interval) Counts { return CountsOf(intervals.Event("", interval)) }

// Tokens orders the counts of one process, since its counters only rise.
func (c Counts) Tokens() int64 { return c.Prompt + c.Generation }

func (c Counts) isAtOrAbove(other Counts) bool {
	return c.Prompt >= other.Prompt && c.Generation >= other.Generation
}

// minus returns how far each count is above the other's.
func (c Counts) minus(other Counts) Counts {
	return c.combine(other, func(a, b int64) int64 { return max(a-b, 0) })
}

func (c Counts) plus(other Counts) Counts {
	return c.combine(other, func(a, b int64) int64 { return a + b })
}

func (c Counts) combine(other Counts, operation func(a, b int64) int64) Counts {
	ifKnown := func(a, b int64) int64 {
		if a == store.Unknown || b == store.Unknown {
			return store.Unknown
		}
		return operation(a, b)
	}
	return Counts{
		operation(c.Prompt, other.Prompt), ifKnown(c.Cached, other.Cached),
		operation(c.Generation, other.Generation), ifKnown(c.Requests, other.Requests),
	}
}

// replaceUsageIn makes the counts an interval's usage. The work time and the
// latencies were those of other tokens, and so become unknown.
func (c Counts) replaceUsageIn(interval *store.Interval) {
	intervals.ClearCounts(interval)
	if c.Tokens() == 0 {
		return
	}
	known := interval.Known
	intervals.Forget(interval, store.CountFields())
	interval.Histograms = nil
	if known.Has(store.CachedTokens) {
		interval.AddKnown(store.CachedTokens, min(c.Cached, c.Prompt))
	}
	if known.Has(store.Requests) {
		interval.AddKnown(store.Requests, c.Requests)
	}
	interval.Add(store.UncachedTokens, c.Prompt-interval.Values[store.CachedTokens])
	interval.Add(store.GenerationTokens, c.Generation)
	intervals.MarkEstimated(interval)
}

// Range is what a process served between two of its readings.
type Range struct {
	From Counts `json:"from,omitzero"`
	To   Counts `json:"to,omitzero"`
}

// without returns the parts of the ranges that lie outside another.
func without(ranges []Range, taken Range) (rest []Range) {
	for _, r := range ranges {
		if taken.To.Tokens() <= r.From.Tokens() || taken.From.Tokens() >= r.To.Tokens() {
			rest = append(rest, r)
			continue
		}
		if r.From.Tokens() < taken.From.Tokens() {
			rest = append(rest, Range{r.From, taken.From})
		}
		if taken.To.Tokens() < r.To.Tokens() {
			rest = append(rest, Range{taken.To, r.To})
		}
	}
	return rest
}

// uncounted returns the parts of a range that none of the marks has counted.
func uncounted(whole Range, marks []*Mark) []Range {
	rest := []Range{whole}
	for _, m := range marks {
		for _, counted := range m.Counted {
			rest = without(rest, counted)
		}
	}
	return rest
}

func sumOf(ranges []Range) (sum Counts) {
	for _, r := range ranges {
		sum = sum.plus(r.To.minus(r.From))
	}
	return sum
}

// addCounted adds a range that overlaps none of the mark's others.
func (m *Mark) addCounted(added Range) {
	// Past maxRanges the two oldest are joined. What lay between them is another mark's, or in an event.
	const maxRanges = 8
	last := len(m.Counted) - 1
	switch {
	case added.To.Tokens() <= added.From.Tokens():
	case last >= 0 && m.Counted[last].To.Tokens() == added.From.Tokens():
		m.Counted[last].To = added.To
	default:
		m.Counted = append(m.Counted, added)
		slices.SortFunc(m.Counted, func(a, b Range) int { return compareCounts(a.From, b.From) })
	}
	if len(m.Counted) > maxRanges {
		m.Counted[1].From = m.Counted[0].From
		m.Counted = slices.Delete(m.Counted, 0, 1)
	}
}
