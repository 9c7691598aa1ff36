package query

import (
	"context"
	"fmt"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// CheckBill returns all that would make a bill of the request wrong: the problems of its notes
// that stop a bill, and each target whose tokens were counted for less than minCoverage of the
// time. How the request groups its rows makes no difference.
func CheckBill(ctx context.Context, db store.DB, r Request, minCoverage float64) ([]problem.Problem, error) {
	return view(ctx, db, r, func(s *scope) ([]problem.Problem, error) { return s.billProblems(minCoverage) })
}

// IsCovered reports whether a coverage rounds to 100%, and so is not warned of.
func IsCovered(coverage float64) bool { return render.RoundsToWhole(coverage) }

func (s *scope) billProblems(minCoverage float64) ([]problem.Problem, error) {
	table, err := s.withoutPeriods(Target).aggregate(usageSpec())
	if err != nil {
		return nil, err
	}
	if len(table.Rows) == 0 {
		return []problem.Problem{problem.New(problem.NoRows, notes.ForNoRows(&s.Scope).Message)}, nil
	}
	problems := notes.BillProblems(table)
	hasPrices := table.Currency != "" && len(table.Unpriced) == 0 && !table.HasMixedCurrencies()
	for i, row := range table.Rows {
		// Rows and targets are both in order of name.
		ofTime, err := s.coverageProblems(row, table.Targets[i], minCoverage)
		if err != nil {
			return nil, err
		}
		problems = append(problems, ofTime...)
		if hasPrices && row.Cost() == nil {
			problems = append(problems, problem.New(problem.UnknownCost).On(row.Target))
		}
	}
	return problems, nil
}

// coverageProblems returns a problem if too little of a target's time was covered, or counted correctly.
func (s *scope) coverageProblems(row *aggregate.Row, part *aggregate.TargetPart, minCoverage float64) ([]problem.Problem, error) {
	coverage := row.Coverage()
	if coverage == nil {
		return nil, nil
	}
	least := fmt.Sprint(minCoverage)
	if *coverage < minCoverage {
		low := problem.New(problem.LowCoverage, render.Percent(*coverage), least, notes.EventsCommand(&s.Scope))
		return []problem.Problem{low.On(row.Target)}, nil
	}
	var miscountedMs int64
	var reason problem.Problem
	for _, p := range part.Target.Problems {
		miscounted, err := s.MiscountedTime(part.Target, p)
		if err != nil {
			return nil, err
		}
		if ms := miscounted.Without(part.Coverage.Uncovered("")).MsWithin(part.Coverage.Span); ms > 0 {
			miscountedMs += ms
			reason = p.On(row.Target)
		}
	}
	counted := float64(max(row.CoveredMs-miscountedMs, 0)) / float64(row.SpanMs)
	if counted < minCoverage {
		return []problem.Problem{problem.New(problem.Miscounted, render.Percent(counted), least, reason.Text()).On(row.Target)}, nil
	}
	return nil, nil
}
