package hung

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/store"
)

const (
	startMs = 1_800_000_000_000
	tickMs  = 299_500 // a little under five minutes, as cron's jitter can make it
)

// history returns an interval for each letter, and the probes sent at their ends:
// i idle, w waiting, g waiting while tokens are generated, s waiting while steps
// are made, r waiting after a restart, p waiting and then a successful probe,
// f waiting and then a failed probe, n waiting with no token counter.
func history(letters string) (batch store.Batch) {
	for i, letter := range letters {
		interval := store.Interval{Model: "m", StartMs: startMs + int64(i-1)*tickMs, EndMs: startMs + int64(i)*tickMs}
		if letter != 'n' {
			interval.Add(store.GenerationTokens, 0)
		}
		if letter != 'i' {
			interval.Add(store.Waiting, 31)
		}
		switch letter {
		case 'g':
			interval.Add(store.GenerationTokens, 1)
		case 's':
			interval.Add(store.ProgressSteps, 1)
		case 'r':
			interval.Add(store.Restarts, 1)
		case 'p':
			batch.Probes = append(batch.Probes, store.Probe{AtMs: interval.EndMs + 5, Source: store.FromTick, Model: "m"})
		case 'f':
			batch.Probes = append(batch.Probes, store.Probe{AtMs: interval.EndMs + 5, Source: store.FromTick, Model: "m", Error: "timeout"})
		}
		batch.Intervals = append(batch.Intervals, interval)
	}
	return batch
}

func ticksOf(stretches []Stretch) (ticks []int64) {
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
		"gfff":     {0, 3},
		"wwgwwgw":  {2, 4},
		"wwwgww":   {0, 2, 3, 5},
		"ssssssss": nil,
		"wwrw":     nil,
		"pppppp":   nil,
		"nnnnnn":   nil,
	} {
		batch := history(letters)
		detector := NewDetector(batch.Probes)
		for i := range batch.Intervals {
			detector.Add(&batch.Intervals[i])
		}
		if got := ticksOf(detector.Stretches()); !slices.Equal(got, want) {
			t.Errorf("%s: hung from and until the ticks %v, want %v", letters, got, want)
		}
	}
}

func TestCurrent(t *testing.T) {
	for letters, want := range map[string][]int64{
		"iwww":                          {1, 3},
		"wwwg":                          nil,
		"wwwp":                          nil,
		"ii" + strings.Repeat("f", 300): {2, 301},
	} {
		db := store.DB{Path: filepath.Join(t.TempDir(), "tokrec.db"), Scratch: true}
		batch := history(letters)
		lastMs := batch.Intervals[len(letters)-1].EndMs
		writer, err := db.Lock(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		var got []Stretch
		err = writer.Update(t.Context(), func(tx *store.Tx) error {
			target, err := tx.Target("brain")
			if err != nil {
				return err
			}
			target.Live = store.Span{FirstAttemptMs: startMs, LastAttemptMs: lastMs, LastReadingMs: lastMs}
			if err := tx.Save(target, batch); err != nil {
				return err
			}
			got, err = Current(tx, target)
			return err
		})
		writer.Unlock()
		if err != nil || !slices.Equal(ticksOf(got), want) {
			t.Errorf("%.8s: got %v, %v; want the ticks %v", letters, got, err, want)
		}
	}
}
