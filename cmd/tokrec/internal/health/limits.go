package health

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

// Limits are the most that a window's figures may be. A nil limit is not checked.
type Limits struct {
	TTFTP95 *time.Duration
	Waiting *int64
	Cost    *decimal.Decimal
	Tokens  *int64
}

// Findings runs the queries that the limits need, over the request's window and filters.
func (l Limits) Findings(ctx context.Context, db store.DB, request query.Request) (findings []Finding, _ error) {
	if l.TTFTP95 != nil {
		latency := request
		latency.Metrics = []string{"ttft"}
		latency.Percentiles = []float64{95}
		report, err := query.Latency(ctx, db, latency)
		if err != nil {
			return nil, err
		}
		findings = append(findings, ttftFindings(report.Rows, *l.TTFTP95)...)
	}
	if l.Waiting != nil {
		report, err := query.Load(ctx, db, request)
		if err != nil {
			return nil, err
		}
		findings = append(findings, waitingFindings(report.Rows, *l.Waiting)...)
	}
	if l.Cost != nil || l.Tokens != nil {
		report, err := query.Usage(ctx, db, request)
		if err != nil {
			return nil, err
		}
		findings = append(findings, l.costFindings(report)...)
		findings = append(findings, l.tokenFindings(report.Rows)...)
	}
	return findings, nil
}

// ttftFindings judges a model by its real traffic if the window has any, and otherwise by its probes.
func ttftFindings(rows []query.LatencyRow, limit time.Duration) (findings []Finding) {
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
			findings = append(findings, Finding{TTFT, row.Target, fmt.Sprintf("the p95 time to first token of %s is %s ms in %s, and the limit is %s",
				row.Model, plain.Number(*p95.Ms), source, limit)})
		}
	}
	return findings
}

func waitingFindings(rows []query.LoadRow, limit int64) (findings []Finding) {
	for _, row := range rows {
		if row.WaitingMax != nil && *row.WaitingMax > limit {
			findings = append(findings, Finding{Waiting, row.Target, fmt.Sprintf("%s had %s waiting, and the limit is %s",
				row.Model, plain.Count(*row.WaitingMax, "request"), plain.Int(limit))})
		}
	}
	return findings
}

// costFindings also fails if a cost is unknown, since the total may then be over the limit unseen.
func (l Limits) costFindings(report *query.Report[query.UsageRow]) []Finding {
	if l.Cost == nil {
		return nil
	}
	var cost decimal.Decimal
	var unpriced, uncounted []string
	for _, row := range report.Rows {
		switch {
		case row.Cost != nil:
			cost = cost.Add(*row.Cost)
		case tokensOf(row) > 0:
			unpriced = append(unpriced, row.Model+" on "+row.Target)
		case row.Currency != "":
			uncounted = append(uncounted, row.Target)
		}
	}
	switch {
	case cost.GreaterThan(*l.Cost):
		amount := plain.Grouped(cost.RoundCeil(2).StringFixed(2))
		return []Finding{{Cost, "", fmt.Sprintf("the cost is %s %s, and the limit is %s", amount, report.Total.Currency, plain.Grouped(l.Cost.String()))}}
	case len(unpriced) > 0:
		return []Finding{{Cost, "", "the cost is unknown, because there is no price for " + strings.Join(unpriced, ", ") + "; add a [[price]] to the config"}}
	case len(uncounted) > 0:
		return []Finding{{Cost, "", "the cost is unknown, because the tokens of " + strings.Join(slices.Compact(uncounted), ", ") +
			" were not counted; `tokrec query usage` says why"}}
	}
	return nil
}

func (l Limits) tokenFindings(rows []query.UsageRow) []Finding {
	var tokens int64
	for _, row := range rows {
		tokens += tokensOf(row)
	}
	if l.Tokens == nil || tokens <= *l.Tokens {
		return nil
	}
	return []Finding{{Tokens, "", fmt.Sprintf("the usage is %s, and the limit is %s", plain.Count(tokens, "token"), plain.Int(*l.Tokens))}}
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
