package hung

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/store"
)

// Problems returns what is wrong with the health of a target's servers at its last attempt.
func Problems(tx *store.Tx, target *store.Target) ([]problem.Problem, error) {
	if target.Retired {
		return nil, nil
	}
	failing, err := FailingProbes(tx, target)
	return append(OfStalls(target), failing...), err
}

// OfStalls returns the problems of the stalls that a target's last attempt showed, at most one of each kind.
func OfStalls(target *store.Target) (problems []problem.Problem) {
	byKind := map[problem.Kind][]store.Stall{}
	for _, s := range target.Stalls {
		switch {
		case s.UntilMs < target.Span().LastAttemptMs:
		case s.Sign == store.EngineDead:
			byKind[problem.EngineDead] = append(byKind[problem.EngineDead], s)
		case !isLongEnough(s):
		case s.Sign == store.NoProgressOrIdle:
			byKind[problem.MayBeHung] = append(byKind[problem.MayBeHung], s)
		default:
			byKind[problem.Hung] = append(byKind[problem.Hung], s)
		}
	}
	for _, kind := range []problem.Kind{problem.EngineDead, problem.Hung, problem.MayBeHung} {
		if stalls := byKind[kind]; len(stalls) > 0 {
			problems = append(problems, problem.New(kind, describeFirst(stalls)).Since(stalls[0].FromMs))
		}
	}
	return problems
}

// describeFirst words the first of some stalls, and says how many more there are.
func describeFirst(stalls []store.Stall) string {
	text := Describe(stalls[0])
	if name := strings.TrimSpace(stalls[0].Source + " " + stalls[0].Model); name != "" {
		text = name + " has " + text
	}
	if len(stalls) > 1 {
		text += fmt.Sprintf(", and %d more are like it", len(stalls)-1)
	}
	return text
}

// FailingProbes returns a problem if a target's three latest probes failed. Only those of the day
// before the last attempt count, so that a target that is no longer probed does not fail for ever.
func FailingProbes(tx *store.Tx, target *store.Target) ([]problem.Problem, error) {
	const failuresInARow = 3
	// A server that is not up is reported as such, whatever it did before. An imported one has no state.
	if target.State != store.Up && target.State != "" {
		return nil, nil
	}
	lookBackMs := max(24*time.Hour.Milliseconds(), failuresInARow*target.UsualGapMs)
	probes, err := tx.Probes(target, target.Live.LastAttemptMs-lookBackMs, math.MaxInt64/2)
	if err != nil || len(probes) < failuresInARow {
		return nil, err
	}
	slices.SortStableFunc(probes, func(a, b store.Probe) int { return cmp.Compare(a.AtMs, b.AtMs) })
	latest := probes[len(probes)-failuresInARow:]
	if slices.ContainsFunc(latest, func(p store.Probe) bool { return p.Error == "" }) {
		return nil, nil
	}
	lastError := strings.ReplaceAll(latest[len(latest)-1].Error, "; ", ", ")
	return []problem.Problem{problem.New(problem.ProbesFailing, lastError)}, nil
}
