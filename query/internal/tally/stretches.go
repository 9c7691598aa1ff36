package tally

import (
	"cmp"
	"slices"
	"sort"
)

// Stretch is [FromMs, UntilMs).
type Stretch struct{ FromMs, UntilMs int64 }

// Within returns the part of s that lies in other; it may have no length.
func (s Stretch) Within(other Stretch) Stretch {
	fromMs := max(s.FromMs, other.FromMs)
	return Stretch{fromMs, max(fromMs, min(s.UntilMs, other.UntilMs))}
}

// Hull returns the shortest stretch that holds both. The zero value holds nothing.
func (s Stretch) Hull(other Stretch) Stretch {
	if s == (Stretch{}) {
		return other
	}
	return Stretch{min(s.FromMs, other.FromMs), max(s.UntilMs, other.UntilMs)}
}

// Ms returns the length.
func (s Stretch) Ms() int64 { return s.UntilMs - s.FromMs }

// Union is stretches in order, no two of which touch.
type Union []Stretch

// NewUnion takes stretches in any order, and reuses their memory.
func NewUnion(stretches []Stretch) Union {
	slices.SortFunc(stretches, func(a, b Stretch) int { return cmp.Compare(a.FromMs, b.FromMs) })
	union := Union(stretches[:0])
	for _, s := range stretches {
		if last := len(union) - 1; last >= 0 && s.FromMs <= union[last].UntilMs {
			union[last].UntilMs = max(union[last].UntilMs, s.UntilMs)
		} else if s.Ms() > 0 {
			union = append(union, s)
		}
	}
	return union
}

// Touching returns the stretches that overlap s.
func (u Union) Touching(s Stretch) Union {
	u = u[sort.Search(len(u), func(i int) bool { return u[i].UntilMs > s.FromMs }):]
	return u[:sort.Search(len(u), func(i int) bool { return u[i].FromMs >= s.UntilMs })]
}

// MsWithin returns how much of s the union covers.
func (u Union) MsWithin(s Stretch) (ms int64) {
	for _, own := range u.Touching(s) {
		ms += own.Within(s).Ms()
	}
	return ms
}
