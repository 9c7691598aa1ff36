package hung

import (
	"slices"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/store"
)

const (
	startMs = 1_800_000_000_000
	tickMs  = 299_500 // a little under five minutes, as cron's jitter can make it
)

// history returns an interval for each letter: i idle, w waiting, g waiting while tokens are
// generated, s waiting while steps are made, r waiting after a restart, p waiting while a
// probe is served, k waiting while the KV cache fills, n waiting with no token counter.
func history(letters string) (intervals []store.Interval) {
	ofProbes, _ := store.GenerationTokens.OfProbes()
	progress := map[rune]store.Field{'g': store.GenerationTokens, 's': store.ProgressSteps, 'r': store.Restarts, 'p': ofProbes}
	for i, letter := range letters {
		interval := store.Interval{Model: "m", StartMs: startMs + int64(i-1)*tickMs, EndMs: startMs + int64(i)*tickMs}
		if letter != 'n' {
			interval.Add(store.GenerationTokens, 0)
		}
		if letter != 'i' {
			interval.Add(store.Waiting, 31)
		}
		if field, ok := progress[letter]; ok {
			interval.Add(field, 1)
		}
		interval.Add(store.KVCacheBasisPoints, int64(strings.Count(letters[:i+1], "k")))
		intervals = append(intervals, interval)
	}
	return intervals
}

func ticksOf(stretches []store.Stall) (ticks []int64) {
	for _, s := range stretches {
		ticks = append(ticks, (s.FromMs-startMs)/tickMs, (s.UntilMs-startMs)/tickMs)
	}
	return ticks
}

func TestDetector(t *testing.T) {
	for letters, want := range map[string][]int64{
		"iiii":     nil,
		"iwwi":     nil,
		"iwwwi":    {1, 3},
		"gwww":     {0, 3},
		"wwgwwgw":  {2, 4},
		"wwwgww":   {0, 2, 3, 5},
		"ssssssss": nil,
		"wwrw":     nil,
		"pppppp":   nil,
		"kkkkkk":   nil,
		"kkkww":    {2, 4},
		"nnnnnn":   nil,
	} {
		var detector Detector
		for _, interval := range history(letters) {
			detector.Add(&interval)
		}
		if got := ticksOf(detector.Hangs()); !slices.Equal(got, want) {
			t.Errorf("%s: hung from and until the ticks %v, want %v", letters, got, want)
		}
	}
}
