package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// CheckBill returns all that would make a bill of the request wrong, each with its next
// step: usage that is not final, unpriced, unowned where there are owners, or left out; a cache
// discount that could not be applied; or a target that is covered less than minCoverage.
// How the request groups its rows makes no difference.
func CheckBill(ctx context.Context, db store.DB, r Request, minCoverage float64) (problems []string, err error) {
	return view(ctx, db, r, func(s *scope) ([]string, error) { return s.billProblems(minCoverage) })
}

func (s *scope) billProblems(minCoverage float64) (problems []string, _ error) {
	table, err := s.withoutPeriods(Target).aggregate(usageSpec())
	if err != nil {
		return nil, err
	}
	if len(table.Rows) == 0 {
		return []string{notes.ForNoRows(&s.Scope).Message}, nil
	}
	problems = append(problems, notes.Unpriced(table)...)
	if table.HasMixedCurrencies() {
		problems = append(problems, mixedCurrencies)
	}
	if s.Billing.HasOwners(s.Window()) {
		problems = append(problems, notes.Unowned(table)...)
	}
	for _, note := range slices.Concat(notes.ForTable(table), notes.ForUsage(table)) {
		switch note.Kind {
		case notes.NotFinal, notes.Switched, notes.CachedUnknown:
			problems = append(problems, note.Message)
		}
	}
	return append(problems, coverageProblems(table, minCoverage)...), nil
}

// coverageProblems takes a table by target.
func coverageProblems(table *aggregate.Table, minCoverage float64) (problems []string) {
	for _, row := range table.Rows {
		if coverage := row.Coverage(); coverage != nil && *coverage < minCoverage {
			problems = append(problems, fmt.Sprintf("%s is covered %s, less than %v; `tokrec query events` shows when, "+
				"and a lower --min-coverage accepts it", row.Target, render.Percent(*coverage), minCoverage))
		}
	}
	return problems
}
