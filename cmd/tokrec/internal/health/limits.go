package health

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

// Limits are the most that a window's figures may be. A nil limit is not checked.
type Limits struct {
	TTFTP95 *time.Duration
	Waiting *int64
	Cost    *decimal.Decimal
	Tokens  *int64
	// By, unless empty, holds each owner, team or user to Cost and Tokens by itself.
	By []query.Dimension
}

// Problems runs the queries that the limits need, over the request's window and filters.
func (l Limits) Problems(ctx context.Context, db store.DB, request query.Request) (problems []problem.Problem, _ error) {
	if l.TTFTP95 != nil {
		latency := request
		latency.Metrics = []string{"ttft"}
		latency.Percentiles = []float64{95}
		report, err := query.Latency(ctx, db, latency)
		if err != nil {
			return nil, err
		}
		problems = append(problems, ttftProblems(report.Rows, *l.TTFTP95)...)
	}
	if l.Waiting != nil {
		report, err := query.Load(ctx, db, request)
		if err != nil {
			return nil, err
		}
		problems = append(problems, waitingProblems(report.Rows, *l.Waiting)...)
	}
	if l.Cost != nil || l.Tokens != nil {
		request.By = slices.Concat(l.By, []query.Dimension{query.Target, query.Model})
		report, err := query.Usage(ctx, db, request)
		if err != nil {
			return nil, err
		}
		byWhose := map[string][]query.UsageRow{}
		for _, row := range report.Rows {
			if row.User != query.Unattributed && row.Team != query.Unattributed {
				byWhose[whose(row)] = append(byWhose[whose(row)], row)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(byWhose)) {
			problems = slices.Concat(problems, l.costProblems(report, byWhose[name], name), l.tokenProblems(byWhose[name], name))
		}
		problems = slices.CompactFunc(problems, func(a, b problem.Problem) bool { return a.Target == b.Target && a.Text() == b.Text() })
	}
	return problems, nil
}

// whose returns words like " for alice", or "" for a row that is not by owner, team or user.
func whose(row query.UsageRow) string {
	names := slices.DeleteFunc([]string{row.Owner, row.Team, row.User}, func(name string) bool { return name == "" })
	if len(names) == 0 {
		return ""
	}
	return " for " + strings.Join(names, "/")
}

// ttftProblems judges a model by its real traffic if the window has any, and otherwise by its probes.
func ttftProblems(rows []query.LatencyRow, limit time.Duration) (problems []problem.Problem) {
	for _, row := range rows {
		isTrafficOfRow := func(other query.LatencyRow) bool {
			return other.Target == row.Target && other.Model == row.Model && other.Source == store.FromServer && other.Count > 0
		}
		source := plain.Count(row.Count, "request")
		if row.Source != store.FromServer {
			if slices.ContainsFunc(rows, isTrafficOfRow) {
				continue
			}
			source = plain.Count(row.Count, "probe")
		}
		// A value in a histogram's first bucket is only an upper bound, and so proves nothing.
		p95 := row.Percentiles[0]
		if p95.Ms == nil || p95.Below {
			continue
		}
		value := time.Duration(*p95.Ms * float64(time.Millisecond))
		if value > limit || value == limit && p95.Above {
			problems = append(problems, problem.New(problem.SlowFirstToken, row.Model, plain.Number(*p95.Ms), source, limit.String()).On(row.Target))
		}
	}
	return problems
}

func waitingProblems(rows []query.LoadRow, limit int64) (problems []problem.Problem) {
	for _, row := range rows {
		if row.WaitingMax != nil && *row.WaitingMax > limit {
			problems = append(problems, problem.New(problem.LongQueue, row.Model, plain.Count(*row.WaitingMax, "request"), plain.Int(limit)).On(row.Target))
		}
	}
	return problems
}

// costProblems also fails if a cost is unknown, since the total may then be over the limit unseen.
func (l Limits) costProblems(report *query.Report[query.UsageRow], rows []query.UsageRow, whose string) []problem.Problem {
	if l.Cost == nil {
		return nil
	}
	var cost decimal.Decimal
	var unpriced, uncounted []string
	for _, row := range rows {
		switch {
		case row.Cost != nil:
			cost = cost.Add(*row.Cost)
		case tokensOf(row) > 0:
			unpriced = append(unpriced, row.Model+" on "+row.Target)
		case row.Currency != "":
			uncounted = plain.AppendNew(uncounted, row.Target)
		}
	}
	var whyUnknown string
	switch {
	case report.HasMixedCurrencies:
		whyUnknown = "the window has costs in several currencies; check one month at a time"
	case cost.GreaterThan(*l.Cost):
		amount := plain.Grouped(cost.RoundCeil(2).StringFixed(2)) + " " + report.Total.Currency + whose
		return []problem.Problem{problem.New(problem.OverBudget, amount, plain.Grouped(l.Cost.String()))}
	case len(unpriced) > 0:
		whyUnknown = "there is no price for " + plain.List(unpriced) + "; add a [[price]] to the config"
	case len(uncounted) > 0:
		whyUnknown = "the tokens of " + plain.List(uncounted) + " were not counted; `tokrec query usage` says why"
	default:
		return nil
	}
	return []problem.Problem{problem.New(problem.BudgetUnknown, whyUnknown)}
}

func (l Limits) tokenProblems(rows []query.UsageRow, whose string) []problem.Problem {
	var tokens int64
	for _, row := range rows {
		tokens += tokensOf(row)
	}
	if l.Tokens == nil || tokens <= *l.Tokens {
		return nil
	}
	return []problem.Problem{problem.New(problem.OverTokens, plain.Count(tokens, "token")+whose, plain.Int(*l.Tokens))}
}

// tokensOf adds up a row's prompt and generated tokens, as far as they are known.
func tokensOf(row query.UsageRow) (tokens int64) {
	for _, count := range []*int64{row.PromptTokens, row.GenerationTokens} {
		if count != nil {
			tokens += *count
		}
	}
	return tokens
}
