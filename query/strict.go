package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// Strictness says what a bill is held to.
type Strictness struct {
	// MinCoverage is the share of its time for which each target's tokens must have been counted.
	MinCoverage float64
	// Waive has patterns for the targets whose problems of coverage, finality and counting are accepted.
	Waive []string
	// Untried names the targets that are configured and not in the ledger.
	Untried []string
}

// DefaultMinCoverage is the usual [Strictness.MinCoverage].
const DefaultMinCoverage = 0.99

// Verdict is what a bill was found to have.
type Verdict struct {
	// Stopping and Waived are the problems that would make it wrong.
	Stopping, Waived []problem.Problem
	// Away names the servers, and UnreadGateways the gateways, that a closing does not wait for.
	Away, UnreadGateways []string
	minCoverage          float64
}

func (strictness Strictness) judge(problems []problem.Problem) Verdict {
	v := Verdict{minCoverage: strictness.MinCoverage}
	for _, p := range problems {
		if len(strictness.Waive) > 0 && p.IsWaivable() && wildcard.MatchAny(strictness.Waive, p.Target) {
			v.Waived = append(v.Waived, p)
		} else {
			v.Stopping = append(v.Stopping, p)
		}
	}
	return v
}

// CheckBill finds all that would make a bill of the request wrong, however the request groups its rows.
// Closed months have been judged already, and pass unless the request replaces their prices.
func CheckBill(ctx context.Context, db store.DB, r Request, strictness Strictness) (Verdict, error) {
	problems, err := view(ctx, db, r, func(s *scope) ([]problem.Problem, error) { return s.billProblems(strictness) })
	return strictness.judge(problems), err
}

func (s *scope) billProblems(strictness Strictness) (problems []problem.Problem, _ error) {
	whole, err := s.withoutPeriods(Target).aggregate(usageSpec())
	if err != nil {
		return nil, err
	}
	if len(whole.Rows) == 0 {
		return []problem.Problem{problem.New(problem.NoRows, notes.ForNoRows(&s.Scope).Message)}, nil
	}
	if whole.HasMixedCurrencies() {
		problems = append(problems, problem.New(problem.MixedCurrencies))
	}
	openTime := timerange.Union{s.Window()}
	if s.request.Prices == nil {
		openTime = openTime.Without(s.Billing.ClosedTime())
	}
	for _, during := range openTime {
		found, err := s.between(during.FromMs, during.UntilMs).openTimeProblems(strictness)
		if err != nil {
			return nil, err
		}
		problems = append(problems, found...)
	}
	return problems, nil
}

func (s *scope) openTimeProblems(strictness Strictness) ([]problem.Problem, error) {
	spec := usageSpec()
	spec.Owners = true
	table, err := s.withoutPeriods(Target).aggregate(spec)
	if err != nil {
		return nil, err
	}
	problems := slices.Concat(notes.BillProblems(table), s.repeatedEntries(table))
	for _, name := range strictness.Untried {
		if wildcard.MatchAny(s.Filter.Targets, name) && s.Includes(name, "", s.UntilMs-1) {
			problems = append(problems, problem.New(problem.Untried).On(name))
		}
	}
	hasPrices := table.Currency != "" && len(table.Unpriced) == 0 && !table.HasMixedCurrencies()
	for i, row := range table.Rows {
		part := table.Targets[i] // rows and targets are both in order of name
		ofCoverage, err := s.coverageProblems(row, part, strictness.MinCoverage)
		if err != nil {
			return nil, err
		}
		ofGaps, err := s.gapProblems(part.Target, row.Tokens())
		if err != nil {
			return nil, err
		}
		problems = slices.Concat(problems, ofCoverage, ofGaps)
		// Requests with no tokens have a problem of their own, which can be waived.
		if hasPrices && row.Cost() == nil && !row.HasOnlyTokenless() {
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
