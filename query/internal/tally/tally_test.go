package tally

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store"
)

func TestShare_AnySplitAddsUpAndIsEven(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		count := rapid.Int64Range(0, 1<<53).Draw(t, "count")
		lengthMs := rapid.Int64Range(0, 1<<38).Draw(t, "length")
		i := &store.Interval{StartMs: 1000, EndMs: 1000 + lengthMs}
		cutsMs := append(rapid.SliceOf(rapid.Int64Range(999, i.EndMs+1)).Draw(t, "cuts"), 0, i.EndMs+1)
		slices.Sort(cutsMs)
		var sum int64
		for at := range len(cutsMs) - 1 {
			share := Share(count, i, cutsMs[at], cutsMs[at+1])
			inside := timerange.Range{FromMs: cutsMs[at], UntilMs: cutsMs[at+1]}.Within(timerange.Range{FromMs: i.StartMs, UntilMs: i.EndMs})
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

func TestRaisePeak_IsTheBusiestOfAllMinutes(t *testing.T) {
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
				own := timerange.Range{FromMs: f.StartMs, UntilMs: f.EndMs}
				count += float64(f.Count) * float64(own.Within(timerange.Range{FromMs: fromMs, UntilMs: fromMs + 60_000}).Ms()) / float64(own.Ms())
			}
			want = max(want, count/60)
		}
		earlier := want * rapid.SampledFrom([]float64{0, 0.9, 1.1}).Draw(t, "earlier peak")
		want = max(want, earlier)
		if got := RaisePeak(earlier, flows); math.Abs(got-want) > 1e-9*want {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestSum_AddsUpEveryCountFieldByItself(t *testing.T) {
	i := &store.Interval{EndMs: 1000}
	for f := range store.CountFields().All() {
		i.Add(f, 10*int64(f))
	}
	var firstHalf, merged Sum
	firstHalf.Add(i, timerange.Range{FromMs: 0, UntilMs: 500}, Options{})
	merged.Add(i, timerange.Range{FromMs: 0, UntilMs: 2000}, Options{CountsOnly: true})
	merged.Merge(&firstHalf)
	for f := range store.CountFields().All() {
		if got := merged.Count(f); got == nil || *got != 15*int64(f) {
			t.Errorf("field %d adds up to %d, want %d", f, merged.Counts.Of(f), 15*int64(f))
		}
	}
}
