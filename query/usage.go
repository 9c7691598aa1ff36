package query

import (
	"cmp"
	"context"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// UsageRow is a row of [Usage].
type UsageRow struct {
	Group
	// CachedTokens are a part of PromptTokens.
	PromptTokens, CachedTokens, GenerationTokens, Requests *int64
	// ProbeTokens are not in the figures above, unless the request includes probes.
	ProbeTokens int64
	// EstimatedTokens come from intervals that the row's edges cut.
	EstimatedTokens int64
	Restarts        int64
	// Coverage is the share of the row's time that was observed; nil if none of it was due yet.
	Coverage *float64
	// Final says that further recording will not change the row.
	Final bool
	// Cost is nil if some of the tokens have no price. Currency is empty with no prices at all.
	Cost     *decimal.Decimal
	Currency string

	charted
}

// Usage gives what a bill is made of.
func Usage(ctx context.Context, db store.DB, r Request) (*Report[UsageRow], error) {
	return view(ctx, db, r, (*scope).usage)
}

func (s *scope) usage() (*Report[UsageRow], error) {
	g, err := s.tabulate(needs{
		fields: store.Fields(store.UncachedTokens, store.CachedTokens, store.GenerationTokens, store.Requests), cost: true,
	})
	if err != nil {
		return nil, err
	}
	var currency string
	if len(s.Billing.Prices) > 0 {
		currency = cmp.Or(s.Billing.Currency, "USD")
	}
	newRow := func(r *row) UsageRow {
		out := UsageRow{
			Group: r.Group, charted: r.charted(new(float64(r.Tokens()))),
			PromptTokens: r.PromptTokens(), CachedTokens: r.Count(store.CachedTokens),
			GenerationTokens: r.Count(store.GenerationTokens), Requests: r.Count(store.Requests),
			ProbeTokens: r.ProbeTokens, EstimatedTokens: r.estimated, Restarts: r.Restarts,
			Coverage: r.coverage(), Final: !r.open && r.isRead(), Currency: currency,
		}
		if currency != "" && !r.unpriced && r.isRead() {
			out.Cost = new(r.cost)
		}
		return out
	}
	type R = UsageRow
	report := groupedReport(g, "Usage", newRow,
		countColumn("prompt_tokens", "Prompt\ntokens", func(r *R) *int64 { return r.PromptTokens }),
		countColumn("cached_tokens", "of which\ncached", func(r *R) *int64 { return r.CachedTokens }),
		countColumn("generation_tokens", "Generated\ntokens", func(r *R) *int64 { return r.GenerationTokens }),
		countColumn("requests", "Requests", func(r *R) *int64 { return r.Requests }),
		forPeople(costColumn(currency)),
		countColumn("probe_tokens", "", func(r *R) *int64 { return &r.ProbeTokens }),
		countColumn("estimated_tokens", "", func(r *R) *int64 { return &r.EstimatedTokens }),
		countColumn("restarts", "", func(r *R) *int64 { return &r.Restarts }),
		markOpenRows(coverageColumn(func(r *R) *float64 { return r.Coverage })),
		newColumn("final", "", render.Bool, func(r *R) render.Cell { return boolCell(r.Final) }),
		forPrograms(costColumn(currency)),
		textColumn("currency", "", func(r *R) string { return r.Currency }),
	)
	addBars(report, s.Request, "coverage", "Tokens")
	report.Opening, report.hasOpening = g.facts.opening, true
	report.Notes = append(g.openingNotes(), report.Notes...)
	if g.total.open && g.total.spanMs > 0 {
		report.Notes = append(report.Notes, "+ Not final: the next reading can still add to this row.")
	}
	if len(g.facts.unpriced) > 0 {
		report.Warnings = append(report.Warnings,
			"no price covers tokens of "+listOf(g.facts.unpriced)+", so their rows have no cost; give each kind of token a price, in a [[price]] or with --price")
	}
	return report, nil
}

func costColumn(currency string) column[UsageRow] {
	return newColumn("cost", "Cost\n"+plain.Text(currency), render.Money, func(r *UsageRow) render.Cell {
		if r.Cost == nil {
			return render.Cell{}
		}
		return render.Cell{Known: true, Text: r.Cost.String()}
	})
}

func markOpenRows(c column[UsageRow]) column[UsageRow] {
	unmarked := c.cell
	c.cell = func(r *UsageRow) render.Cell {
		cell := unmarked(r)
		if !r.Final {
			cell.After = "+"
		}
		return cell
	}
	return c
}

func boolCell(value bool) render.Cell {
	if value {
		return render.Cell{Known: true, Int: 1}
	}
	return render.Cell{Known: true}
}
