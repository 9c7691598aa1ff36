package hung

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tokrec/tokrec/store"
)

// FailuresInARow is how many of a target's latest probes must have failed for it to be failing.
const FailuresInARow = 3

// FailingProbes returns a target's latest probe, if it and the two before it
// failed. Otherwise it returns nil. Only the probes of the day before the last
// attempt count, so that a target that is no longer probed does not fail for ever.
func FailingProbes(tx *store.Tx, target *store.Target) (*store.Probe, error) {
	lookBackMs := max(24*time.Hour.Milliseconds(), FailuresInARow*target.UsualGapMs)
	probes, err := tx.Probes(target, target.Live.LastAttemptMs-lookBackMs, math.MaxInt64/2)
	if err != nil || len(probes) < FailuresInARow {
		return nil, err
	}
	slices.SortStableFunc(probes, func(a, b store.Probe) int { return cmp.Compare(a.AtMs, b.AtMs) })
	latest := probes[len(probes)-FailuresInARow:]
	if slices.ContainsFunc(latest, func(p store.Probe) bool { return p.Error == "" }) {
		return nil, nil
	}
	return &latest[len(latest)-1], nil
}
