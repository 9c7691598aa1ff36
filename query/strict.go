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

// noPrices stops a strict bill, because it may also mean that the config was not found.
const noPrices = "there are no prices; add a [[price]] to the config, with prompt = 0 and generation = 0 for a bill of tokens alone"

// CheckBill returns all that would make a bill of the request wrong, each with its next
// step: usage that is not final, unpriced, unowned where there are owners, or left out; a cache
// discount that could not be applied; or a target whose tokens were counted for less than minCoverage of the time.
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
	} else if table.Currency == "" {
		problems = append(problems, noPrices)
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
	for i, row := range table.Rows {
		// Rows and targets are both in order of name.
		problem, err := s.targetProblem(row, table.Targets[i], minCoverage)
		if err != nil {
			return nil, err
		}
		isUnexplained := problem == "" && len(table.Unpriced) == 0 && !table.HasMixedCurrencies()
		if isUnexplained && table.Currency != "" && row.Cost() == nil {
			problem = row.Target + " has no cost, because its tokens are unknown; `tokrec status` says why, and a [[price]] with only `hour` needs none"
		}
		if problem != "" {
			problems = append(problems, problem)
		}
	}
	return problems, nil
}

// targetProblem says that too little of a target's time was covered or counted, or returns "".
func (s *scope) targetProblem(row *aggregate.Row, part *aggregate.TargetPart, minCoverage float64) (string, error) {
	coverage := row.Coverage()
	if coverage == nil {
		return "", nil
	}
	if *coverage < minCoverage {
		return fmt.Sprintf("%s is covered %s, less than %v; %s shows when, and a lower --min-coverage accepts it",
			row.Target, render.Percent(*coverage), minCoverage, notes.EventsCommand(&s.Scope)), nil
	}
	var miscountedMs int64
	var reason string
	for _, caveat := range part.Target.Caveats {
		miscounted, err := s.MiscountedTime(part.Target, caveat)
		if err != nil {
			return "", err
		}
		if ms := miscounted.Without(part.Coverage.Uncovered("")).MsWithin(part.Coverage.Span); ms > 0 {
			miscountedMs += ms
			reason = caveat.Detail
		}
	}
	counted := float64(max(row.CoveredMs-miscountedMs, 0)) / float64(row.SpanMs)
	if counted < minCoverage {
		return fmt.Sprintf("%s had its tokens counted correctly for %s of the time, less than %v, which a lower --min-coverage accepts: %s",
			row.Target, render.Percent(counted), minCoverage, reason), nil
	}
	return "", nil
}
