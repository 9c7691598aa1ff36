package query

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// activity is a row's tokens in each of a sparkline's steps. It is added up by
// itself, because a grid of so many periods would take longer than the report.
type activity [render.SparklineLevels]struct{ tokens, spanMs, coveredMs int64 }

func (a *activity) levels() []float64 {
	levels := make([]float64, len(a))
	for i, step := range a {
		if levels[i] = float64(step.tokens); isGap(step.tokens, step.spanMs, step.coveredMs) {
			levels[i] = -1
		}
	}
	return levels
}

// addActivity gives each row of a report without periods its tokens over the
// part of the window that has a history.
func (g *grid) addActivity(report *Report[SummaryRow]) error {
	sinceMs, untilMs := max(g.sinceMs, g.attempts.FirstAttemptMs), min(g.untilMs, max(g.now().UnixMilli(), g.attempts.LastAttemptMs))
	length := time.Duration(untilMs-sinceMs) * time.Millisecond
	if length < time.Minute {
		return nil // a few readings taken by hand have no shape
	}
	cutsMs := make([]int64, render.SparklineLevels+1)
	for i := range cutsMs {
		cutsMs[i] = sinceMs + (untilMs-sinceMs)*int64(i)/render.SparklineLevels
	}
	activities := map[rowKey]*activity{}
	for _, r := range report.Rows {
		activities[rowKey{0, r.Owner, r.Target, r.Model}] = &activity{}
	}
	for _, m := range g.memberships {
		if err := g.addTargetsActivity(m, cutsMs, activities); err != nil {
			return err
		}
	}

	report.Total.activity = slices.Repeat([]float64{-1}, render.SparklineLevels)
	for i := range report.Rows {
		r := &report.Rows[i]
		r.activity = activities[rowKey{0, r.Owner, r.Target, r.Model}].levels()
		for step, level := range r.activity {
			if total := &report.Total.activity[step]; level >= 0 {
				*total = max(*total, 0) + level
			}
		}
	}
	column := slices.IndexFunc(report.columns, func(c column[SummaryRow]) bool { return c.Kind == render.Sparkline })
	report.columns[column].Title += "\nover " + plain.Duration(length)
	return nil
}

func (g *grid) addTargetsActivity(m membership, cutsMs []int64, activities map[rowKey]*activity) error {
	for r, models := range m.members {
		if r == &g.total {
			continue
		}
		steps := activities[rowKey{0, r.Owner, r.Target, r.Model}]
		for i := range steps {
			spanMs, coveredMs := m.observed(tally.Stretch{FromMs: cutsMs[i], UntilMs: cutsMs[i+1]}, models)
			steps[i].spanMs, steps[i].coveredMs = steps[i].spanMs+spanMs, steps[i].coveredMs+coveredMs
		}
	}
	return g.tx.Scan(m.target, store.Scan{CutsMs: cutsMs, Fields: scanFields(0)}, func(i *store.Interval) {
		steps := activities[g.keyOf(indexAt(g.cutsMs, i.StartMs), m.target.Name, i.Model)]
		if steps == nil || !passes(g.Models, i.Model) {
			return
		}
		for step, last := indexAt(cutsMs, i.StartMs), indexAt(cutsMs, i.EndMs); step <= last; step++ {
			part := new(tally.Sum).Add(i, cutsMs[step], cutsMs[step+1], g.IncludeProbes)
			steps[step].tokens += part.Tokens()
		}
	})
}
