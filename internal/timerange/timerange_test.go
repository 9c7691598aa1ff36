package timerange

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
)

func TestUnion_CountsEachMomentOnce(t *testing.T) {
	timeRange := rapid.Custom(func(t *rapid.T) Range {
		fromMs := rapid.Int64Range(0, 50).Draw(t, "from")
		return Range{fromMs, fromMs + rapid.Int64Range(0, 20).Draw(t, "length")}
	})
	seeded.Check(t, func(t *rapid.T) {
		ranges := rapid.SliceOf(timeRange).Draw(t, "ranges")
		window := timeRange.Draw(t, "window")
		var want int64
		for ms := window.FromMs; ms < window.UntilMs; ms++ {
			if slices.ContainsFunc(ranges, func(s Range) bool { return s.FromMs <= ms && ms < s.UntilMs }) {
				want++
			}
		}
		if got := NewUnion(ranges).MsWithin(window); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}
