// Package timerange has ranges of Unix milliseconds, and sets of such ranges.
package timerange

import (
	"cmp"
	"slices"
	"sort"
)

// Range is [FromMs, UntilMs).
type Range struct {
	FromMs  int64 `json:"from_ms"`
	UntilMs int64 `json:"until_ms"`
}

// Within returns the part of r that lies in other; it may have no length.
func (r Range) Within(other Range) Range {
	fromMs := max(r.FromMs, other.FromMs)
	return Range{fromMs, max(fromMs, min(r.UntilMs, other.UntilMs))}
}

// Hull returns the shortest range that holds both. The zero value holds nothing.
func (r Range) Hull(other Range) Range {
	if r == (Range{}) {
		return other
	}
	return Range{min(r.FromMs, other.FromMs), max(r.UntilMs, other.UntilMs)}
}

// Ms returns the length.
func (r Range) Ms() int64 { return r.UntilMs - r.FromMs }

// Contains reports whether a time lies in the range.
func (r Range) Contains(timeMs int64) bool { return r.FromMs <= timeMs && timeMs < r.UntilMs }

// Overlaps reports whether the two ranges have any time in common.
func (r Range) Overlaps(other Range) bool { return r.Within(other).Ms() > 0 }

// Union is ranges in order, no two of which touch.
type Union []Range

// NewUnion takes ranges in any order, and reuses their memory.
func NewUnion(ranges []Range) Union {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.FromMs, b.FromMs) })
	union := Union(ranges[:0])
	for _, r := range ranges {
		last := len(union) - 1
		if last >= 0 && r.FromMs <= union[last].UntilMs {
			union[last].UntilMs = max(union[last].UntilMs, r.UntilMs)
		} else if r.Ms() > 0 {
			union = append(union, r)
		}
	}
	return union
}

// Touching returns the ranges that overlap r.
func (u Union) Touching(r Range) Union {
	u = u[sort.Search(len(u), func(i int) bool { return u[i].UntilMs > r.FromMs }):]
	return u[:sort.Search(len(u), func(i int) bool { return u[i].FromMs >= r.UntilMs })]
}

// MsWithin returns how much of r the union covers.
func (u Union) MsWithin(r Range) (ms int64) {
	for _, own := range u.Touching(r) {
		ms += own.Within(r).Ms()
	}
	return ms
}

// Without returns the parts of u that lie outside other. The result may be u itself.
func (u Union) Without(other Union) (rest Union) {
	if len(other) == 0 {
		return u
	}
	for _, r := range u {
		for _, removed := range other.Touching(r) {
			rest = append(rest, Range{r.FromMs, removed.FromMs})
			r.FromMs = removed.UntilMs
		}
		rest = append(rest, r)
	}
	return slices.DeleteFunc(rest, func(r Range) bool { return r.Ms() <= 0 })
}

// IndexAt returns the index of the range between two of the ascending cuts that
// holds a time, or of the nearest such range.
func IndexAt(cutsMs []int64, timeMs int64) int {
	after, _ := slices.BinarySearch(cutsMs[1:len(cutsMs)-1], timeMs+1)
	return after
}

// MergeCuts returns the times of some lists, ascending and each once.
func MergeCuts(lists ...[]int64) []int64 {
	cutsMs := slices.Concat(lists...)
	slices.Sort(cutsMs)
	return slices.Compact(cutsMs)
}
