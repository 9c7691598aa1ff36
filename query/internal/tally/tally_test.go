package tally

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/store"
)

func TestShare_AnySplitAddsUpAndIsEven(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		count, lengthMs := rapid.Int64Range(0, 1<<53).Draw(t, "count"), rapid.Int64Range(0, 1<<38).Draw(t, "length")
		i := &store.Interval{StartMs: 1000, EndMs: 1000 + lengthMs}
		cutsMs := append(rapid.SliceOf(rapid.Int64Range(999, i.EndMs+1)).Draw(t, "cuts"), 0, i.EndMs+1)
		slices.Sort(cutsMs)
		var sum int64
		for at := range len(cutsMs) - 1 {
			share := Share(count, i, cutsMs[at], cutsMs[at+1])
			inside := Stretch{cutsMs[at], cutsMs[at+1]}.Within(Stretch{i.StartMs, i.EndMs})
			// Floats are exact to 2 at this size.
			if even := float64(count) * float64(inside.Ms()) / float64(lengthMs); share < 0 || math.Abs(float64(share)-even) > 4 {
				t.Fatalf("%d in %v, want about %v", share, inside, even)
			}
			sum += share
		}
		if sum != count {
			t.Fatalf("the parts add up to %d", sum)
		}
	})
}

func TestPeakPerSecond_IsTheBusiestOfAllMinutes(t *testing.T) {
	flows := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Flow {
		startMs := 1000 * rapid.Int64Range(0, 300).Draw(t, "start")
		return Flow{startMs, startMs + 1000*rapid.Int64Range(1, 300).Draw(t, "length"), rapid.Int64Range(0, 1e9).Draw(t, "count")}
	}), 0, 8)
	seeded.Check(t, func(t *rapid.T) {
		flows := flows.Draw(t, "flows")
		var want float64
		for fromMs := int64(-60_000); fromMs <= 600_000; fromMs += 1000 {
			var count float64
			for _, f := range flows {
				own := Stretch{f.StartMs, f.EndMs}
				count += float64(f.Count) * float64(own.Within(Stretch{fromMs, fromMs + 60_000}).Ms()) / float64(own.Ms())
			}
			want = max(want, count/60)
		}
		if got := PeakPerSecond(flows); math.Abs(got-want) > 1e-9*want {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestUnion_CountsEachMomentOnce(t *testing.T) {
	stretch := rapid.Custom(func(t *rapid.T) Stretch {
		fromMs := rapid.Int64Range(0, 50).Draw(t, "from")
		return Stretch{fromMs, fromMs + rapid.Int64Range(0, 20).Draw(t, "length")}
	})
	seeded.Check(t, func(t *rapid.T) {
		stretches, window := rapid.SliceOf(stretch).Draw(t, "stretches"), stretch.Draw(t, "window")
		var want int64
		for ms := window.FromMs; ms < window.UntilMs; ms++ {
			if slices.ContainsFunc(stretches, func(s Stretch) bool { return s.FromMs <= ms && ms < s.UntilMs }) {
				want++
			}
		}
		if got := NewUnion(stretches).MsWithin(window); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}
