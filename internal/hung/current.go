package hung

import (
	"math"
	"slices"
	"time"

	"github.com/tokrec/tokrec/store"
)

// Current returns a stretch for each of a target's models that was hung at the
// last reading and has answered no probe since. It reads about an hour of
// history, and more only to find where a longer stretch began.
func Current(tx *store.Tx, target *store.Target) ([]Stretch, error) {
	lastMs := target.Span().LastReadingMs
	if lastMs == 0 || target.Retired {
		return nil, nil
	}
	for lookBackMs := max(time.Hour.Milliseconds(), 3*target.UsualGapMs); ; lookBackMs *= 8 {
		sinceMs := lastMs - lookBackMs
		stretches, err := endingAt(tx, target, sinceMs, lastMs)
		if err != nil {
			return nil, err
		}
		mayBeginEarlier := func(s Stretch) bool { return s.FromMs-sinceMs < lookBackMs/2 }
		if sinceMs < target.Span().FirstAttemptMs || !slices.ContainsFunc(stretches, mayBeginEarlier) {
			return stretches, nil
		}
	}
}

// endingAt returns the stretches that last until the reading at lastMs, as seen from sinceMs on.
func endingAt(tx *store.Tx, target *store.Target, sinceMs, lastMs int64) ([]Stretch, error) {
	const noEndMs = math.MaxInt64 / 2
	probes, err := tx.Probes(target, sinceMs, noEndMs)
	if err != nil {
		return nil, err
	}
	detector := NewDetector(probes)
	scan := store.Scan{CutsMs: []int64{sinceMs, lastMs + 1}, Fields: Fields(), Singly: true}
	if err := tx.Scan(target, scan, detector.Add); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(detector.Stretches(), func(s Stretch) bool {
		return s.UntilMs < lastMs || detector.probeSucceeded(s.Model, s.UntilMs, noEndMs)
	}), nil
}
