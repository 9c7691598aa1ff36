//nolint:unused // the linter does not see a method that is called through a type parameter
package observed

import (
	"slices"
	"sort"
)

// keyed is an item of a sorted list.
type keyed[T any] interface {
	*T
	sameKey(*T) bool
	compare(T) int
	miss()
}

func (c *Counter) sameKey(other *Counter) bool {
	return c.Field == other.Field && c.Rank == other.Rank && c.Series == other.Series
}

func (h *Histogram) sameKey(other *Histogram) bool {
	return h.Metric == other.Metric && h.Series == other.Series
}

func (b *SeriesCreated) sameKey(other *SeriesCreated) bool { return b.Scope == other.Scope }

func (c *Counter) compare(other Counter) int             { return CompareCounters(*c, other) }
func (h *Histogram) compare(other Histogram) int         { return CompareHistograms(*h, other) }
func (b *SeriesCreated) compare(other SeriesCreated) int { return CompareCreated(*b, other) }

func (a *Absence) miss()     { a.Missed = min(a.Missed+1, LongAbsence) }
func (*SeriesCreated) miss() {}

// Counterpart returns the item of a sorted list that stands for the same series
// as others[i], or nil. Successive readings nearly always have it in the same place.
func Counterpart[T any, P keyed[T]](sorted, others []T, i int) *T {
	wanted := P(&others[i])
	if i < len(sorted) && wanted.sameKey(&sorted[i]) {
		return &sorted[i]
	}
	if at, found := sort.Find(len(sorted), func(at int) int { return wanted.compare(sorted[at]) }); found {
		return &sorted[at]
	}
	return nil
}

// Overlay returns the newer items, with the older ones that they do not replace.
func Overlay[T any, P keyed[T]](older, newer []T) []T {
	all := slices.Clip(newer)
	for i := range older {
		if Counterpart[T, P](newer, older, i) == nil {
			all = append(all, older[i])
			P(&all[len(all)-1]).miss()
		}
	}
	if len(all) > len(newer) {
		slices.SortFunc(all, func(a, b T) int { return P(&a).compare(b) })
	}
	return all
}
