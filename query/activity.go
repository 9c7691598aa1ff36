package query

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/render"
)

// addActivity gives each row of a report without periods its tokens over the
// part of the window that has a history.
func (s *scope) addActivity(report *Report[SummaryRow], table *aggregate.Table) error {
	sinceMs := max(s.SinceMs, s.Attempts.FirstAttemptMs)
	untilMs := min(s.UntilMs, max(s.request.now().UnixMilli(), s.Attempts.LastAttemptMs))
	length := time.Duration(untilMs-sinceMs) * time.Millisecond
	if length < time.Minute {
		return nil // a few readings taken by hand have no shape
	}
	cutsMs := make([]int64, render.SparklineLevels+1)
	for i := range cutsMs {
		cutsMs[i] = sinceMs + (untilMs-sinceMs)*int64(i)/render.SparklineLevels
	}
	activity, err := table.Activity(cutsMs)
	if err != nil {
		return err
	}

	total := make([]aggregate.Step, render.SparklineLevels)
	for i := range report.Rows {
		row := &report.Rows[i]
		row.activity = aggregate.Levels(activity[row.key()])
		for at, step := range activity[row.key()] {
			total[at].Add(step)
		}
	}
	report.Total.activity = aggregate.Levels(total)
	column := slices.IndexFunc(report.columns, func(c render.ColumnOf[SummaryRow]) bool { return c.Kind == render.Sparkline })
	report.columns[column].Title += "\nover " + plain.Duration(length)
	return nil
}
