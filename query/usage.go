package query

import (
	"context"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// UsageRow is a row of [Usage].
type UsageRow struct {
	Group
	// CachedTokens are a part of PromptTokens.
	PromptTokens, CachedTokens, GenerationTokens, Requests *int64
	// ProbeTokens are not in the figures above, unless the request includes probes.
	ProbeTokens int64
	// EstimatedTokens may belong to another row: the row's edges cut their interval, or they turned up late.
	EstimatedTokens int64
	Restarts        int64
	// Coverage is the share of the row's time that was observed; nil if none of it was due yet.
	Coverage *float64
	// Final says that further recording will not change the row.
	Final bool
	// Cost is nil if some of the tokens have no price. Currency is empty with no prices at all.
	Cost     *decimal.Decimal
	Currency string
	// UpHours is the time that replicas were up. It and CostPerMillionTokens, which is of prompt
	// and generated tokens together, are nil unless there is a price by the hour.
	UpHours              *float64
	CostPerMillionTokens *decimal.Decimal

	charted
}

// Usage gives what a bill is made of.
func Usage(ctx context.Context, db store.DB, r Request) (*Report[UsageRow], error) {
	return view(ctx, db, r, (*scope).usage)
}

func usageSpec() aggregate.Spec {
	return aggregate.Spec{Fields: tally.TokenFields() | store.Fields(store.Requests), Cost: true, CountsOnly: true}
}

func (s *scope) usage() (*Report[UsageRow], error) {
	table, err := s.aggregate(usageSpec())
	if err != nil {
		return nil, err
	}
	newRow := func(group Group, r *aggregate.Row) UsageRow { return newUsageRow(group, r, table) }
	report := groupedReport(s, table, "Usage", newRow, usageColumns(table)...)
	addBars(report, s.request, "coverage", "Tokens")
	report.addOpening(table)
	report.HasMixedCurrencies = table.HasMixedCurrencies()
	report.addNotes(notes.ForUsage(table)...)
	if s.request.wholeWindow != (timerange.Range{}) {
		return report, nil // only the rows of a batch are used
	}
	warnings, err := s.billingWarnings(table)
	if err != nil {
		return nil, err
	}
	report.Warnings = append(report.Warnings, warnings...)
	return report, s.addForecast(report)
}

func newUsageRow(group Group, r *aggregate.Row, table *aggregate.Table) UsageRow {
	row := UsageRow{
		Group: group, charted: chartOf(r, new(float64(r.Tokens()))),
		PromptTokens: r.PromptTokens(), CachedTokens: r.Count(store.CachedTokens),
		GenerationTokens: r.Count(store.GenerationTokens), Requests: r.Count(store.Requests),
		ProbeTokens: r.ProbeTokens, EstimatedTokens: r.EstimatedTokens(), Restarts: r.Restarts,
		Coverage: r.Coverage(), Final: r.IsFinal(), Cost: r.Cost(), Currency: r.Currency(),
	}
	if !r.IsRead() {
		row.Currency = table.Currency
		return row
	}
	if table.HasHourlyPrice {
		row.UpHours = new(r.UpHours)
		if row.Cost != nil && r.Tokens() > 0 {
			const decimals = 6
			row.CostPerMillionTokens = new(row.Cost.DivRound(decimal.New(r.Tokens(), -6), decimals))
		}
	}
	return row
}

func usageColumns(table *aggregate.Table) []render.ColumnOf[UsageRow] {
	type R = UsageRow
	currency := plain.Text(table.Currency)
	cost := render.MoneyColumn("cost", "Cost\n"+currency, func(r *R) *decimal.Decimal { return r.Cost })
	upHours := render.FloatColumn("up_hours", "Hours\nup", render.Rate, func(r *R) *float64 { return r.UpHours })
	perMillion := render.MoneyColumn("cost_per_million_tokens", currency+" per\n1M tokens",
		func(r *R) *decimal.Decimal { return r.CostPerMillionTokens })

	// People see the costs before the coverage, and programs get them last.
	columns := []render.ColumnOf[R]{
		render.CountColumn("prompt_tokens", "Prompt\ntokens", func(r *R) *int64 { return r.PromptTokens }),
		render.CountColumn("cached_tokens", "of which\ncached", func(r *R) *int64 { return r.CachedTokens }),
		render.CountColumn("generation_tokens", "Generated\ntokens", func(r *R) *int64 { return r.GenerationTokens }),
		render.CountColumn("requests", "Requests", func(r *R) *int64 { return r.Requests }),
		upHours.ForPeople(),
		cost.ForPeople(),
		perMillion.ForPeople(),
		render.CountColumn("probe_tokens", "", func(r *R) *int64 { return &r.ProbeTokens }),
		render.CountColumn("estimated_tokens", "", func(r *R) *int64 { return &r.EstimatedTokens }),
		render.CountColumn("restarts", "", func(r *R) *int64 { return &r.Restarts }),
		coverageWithFinalMark(),
		render.BoolColumn("final", "", func(r *R) bool { return r.Final }),
		cost.ForPrograms(),
		render.TextColumn("currency", "", func(r *R) string { return r.Currency }),
	}
	if table.HasHourlyPrice {
		columns = append(columns, upHours.ForPrograms(), perMillion.ForPrograms())
	}
	return columns
}

// coverageWithFinalMark returns the coverage column, with a + beside it in a row that is not final.
func coverageWithFinalMark() render.ColumnOf[UsageRow] {
	column := render.CoverageColumn(func(r *UsageRow) *float64 { return r.Coverage })
	unmarked := column.Cell
	column.Cell = func(r *UsageRow) render.Cell {
		cell := unmarked(r)
		if !r.Final {
			cell.After = "+"
		}
		return cell
	}
	return column
}
