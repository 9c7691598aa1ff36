package aggregate

import (
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// Step is a row's tokens in one step of a sparkline.
type Step struct {
	Tokens            int64
	spanMs, coveredMs int64
}

// Add adds another row's step.
func (s *Step) Add(other Step) {
	s.Tokens += other.Tokens
	s.spanMs += other.spanMs
	s.coveredMs += other.coveredMs
}

// Levels returns each step's tokens, or -1 for one that should be shown as not observed rather than as idle.
func Levels(steps []Step) []float64 {
	levels := make([]float64, len(steps))
	for i, s := range steps {
		levels[i] = float64(s.Tokens)
		if isGap(s.Tokens, s.spanMs, s.coveredMs) {
			levels[i] = -1
		}
	}
	return levels
}

// Activity returns each row's tokens between the given cuts, by key. The table must
// have no periods. This is quicker than a second table with a period for each step.
func (t *Table) Activity(cutsMs []int64) (map[Key][]Step, error) {
	activity := map[Key][]Step{}
	for _, row := range t.Rows {
		activity[*row.Key] = make([]Step, len(cutsMs)-1)
	}
	if t.Users != nil {
		return activity, nil // users are known only by the day
	}
	stepRange := func(step int) timerange.Range {
		return timerange.Range{FromMs: cutsMs[step], UntilMs: cutsMs[step+1]}
	}
	options := tally.Options{IncludeProbes: t.Spec.IncludeProbes, CountsOnly: true}
	for _, part := range t.Targets {
		for _, m := range part.members {
			steps := activity[*m.row.Key]
			for step := range steps {
				spanMs, coveredMs := part.Coverage.Observed(stepRange(step), m.models)
				steps[step].spanMs += spanMs
				steps[step].coveredMs += coveredMs
			}
		}
		err := t.Scope.Tx.Scan(part.Target, store.Scan{CutsMs: cutsMs, Fields: ScanFields(0)}, func(i *store.Interval) {
			destinations := t.aggregator.placementAt(part.Target.Name, i.Model, i.StartMs).destinations
			last := timerange.IndexAt(cutsMs, i.EndMs)
			for step := timerange.IndexAt(cutsMs, i.StartMs); step <= last; step++ {
				counts := new(tally.Sum).Add(i, stepRange(step), options)
				for _, d := range destinations {
					if steps := activity[d.group.key]; steps != nil {
						steps[step].Tokens += d.portion.Count(counts.Tokens())
					}
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return activity, nil
}
