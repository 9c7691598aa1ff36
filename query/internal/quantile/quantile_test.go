package quantile

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/store"
)

func histogram(boundsMs []int64, counts ...int64) store.Histogram {
	h := store.Histogram{Counts: counts}
	for _, ms := range boundsMs {
		h.BoundsNs = append(h.BoundsNs, ms*1e6)
	}
	return h
}

func TestEstimate(t *testing.T) {
	type set = []store.Histogram
	narrow, wide := []int64{100, 200, 400}, []int64{300, 1000}
	for name, c := range map[string]struct {
		histograms set
		share, ms  float64
		side       Side
	}{
		"inside a bucket":          {set{histogram(narrow, 10, 80, 10, 0)}, 0.5, 150, Inside},
		"past an empty bucket":     {set{histogram(narrow, 0, 0, 10, 0)}, 0.5, 300, Inside},
		"the highest":              {set{histogram(narrow, 1, 1, 0, 0)}, 1, 200, Inside},
		"first bucket":             {set{histogram(narrow, 9, 1, 0, 0)}, 0.5, 100, Below},
		"last bucket":              {set{histogram(narrow, 0, 0, 1, 9)}, 0.5, 400, Above},
		"two sets of bounds":       {set{histogram(narrow, 0, 10, 0, 0), histogram(wide, 0, 10, 0)}, 0.75, 650, Inside},
		"the wider first bucket":   {set{histogram(narrow, 0, 1, 0, 0), histogram(wide, 9, 0, 0)}, 0.5, 300, Below},
		"the lower last bucket":    {set{histogram(narrow, 0, 0, 0, 9), histogram(wide, 0, 1, 0)}, 0.5, 400, Above},
		"unused bounds are no use": {set{histogram(narrow, 0, 0, 0, 0), histogram(wide, 5, 0, 0)}, 0.5, 300, Below},
	} {
		if ms, side, ok := Estimate(c.histograms, c.share); !ok || math.Abs(ms-c.ms) > 1e-9 || side != c.side {
			t.Errorf("%s: got %v on side %d, want %v on side %d", name, ms, side, c.ms, c.side)
		}
	}
	if _, _, ok := Estimate(set{histogram(narrow, 0, 0, 0, 0), histogram(nil, 5)}, 0.5); ok {
		t.Error("an estimate came from no samples and no bounds")
	}
}

// An estimate may miss by a bucket's width, since nobody knows where in it the samples lie.
func TestEstimateIsNearTheTruth(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var histograms []store.Histogram
		var samplesMs []int64
		var widestMs int64
		for range rapid.IntRange(1, 3).Draw(t, "histograms") {
			firstMs, widthMs := rapid.Int64Range(1, 600).Draw(t, "first"), rapid.Int64Range(1, 40).Draw(t, "width")
			var boundsMs []int64
			for i := range rapid.Int64Range(1, 25).Draw(t, "bounds") {
				boundsMs = append(boundsMs, firstMs+i*widthMs)
			}
			h := histogram(boundsMs, make([]int64, len(boundsMs)+1)...)
			for _, ms := range rapid.SliceOfN(rapid.Int64Range(1, 1000), 1, 40).Draw(t, "samples") {
				bucket, _ := slices.BinarySearch(boundsMs, ms)
				h.Counts[bucket]++
				samplesMs = append(samplesMs, ms)
			}
			histograms = append(histograms, h)
			widestMs = max(widestMs, widthMs)
		}
		slices.Sort(samplesMs)
		share := float64(rapid.IntRange(1, 64).Draw(t, "64ths")) / 64
		truthMs := float64(samplesMs[int(math.Ceil(share*float64(len(samplesMs))))-1])
		ms, side, ok := Estimate(histograms, share)
		if miss := float64(widestMs); !ok || side != Above && truthMs > ms+miss || side != Below && truthMs < ms-miss {
			t.Fatalf("estimated %v on side %d; the truth is %v", ms, side, truthMs)
		}
	})
}
