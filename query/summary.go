package query

import (
	"context"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/latency"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// SummaryRow is a row of [Summary].
type SummaryRow struct {
	Group
	PromptTokens, GenerationTokens, Requests *int64
	GenerationTokensPerSecond                *float64
	// DecodeTokensPerSecond is per second of work: the speed that one request saw.
	DecodeTokensPerSecond *float64
	RequestsPerMinute     *float64
	// TTFTSource is "tick", else "server", else "manual"; or empty.
	TTFTSource       string
	TTFTP50, TTFTP95 Percentile
	Restarts         int64
	Coverage         *float64
	// TrafficTTFTP50 and TrafficTTFTP95 are those of real traffic. Their Ms is nil where there is none.
	TrafficTTFTP50, TrafficTTFTP95 Percentile
	// Cost and Currency are as in [UsageRow].
	Cost     *decimal.Decimal
	Currency string

	charted
	activity []float64
	// shownTTFT has the median and the 95th percentile of the wait for the first token, as a table shows them.
	shownTTFT latency.Stats
}

// Summary gives the main figures of every other report. Its notes name the window's incidents.
func Summary(ctx context.Context, db store.DB, r Request) (*Report[SummaryRow], error) {
	return view(ctx, db, r, (*scope).summary)
}

func (s *scope) summary() (*Report[SummaryRow], error) {
	table, err := s.aggregate(aggregate.Spec{
		Fields:  store.Fields(store.UncachedTokens, store.GenerationTokens, store.Requests, store.DecodeMs),
		Metrics: latency.Histograms(latency.TTFT, latency.Prefill), Probes: true, Cost: true,
	})
	if err != nil {
		return nil, err
	}
	report := groupedReport(s, table, "Summary", newSummaryRow, summaryColumns(table)...)
	measuredOtherwise := func(r SummaryRow) bool { return r.ttftBasis() != "" && r.ttftBasis() != report.Total.ttftBasis() }
	if slices.ContainsFunc(report.Rows, measuredOtherwise) {
		clear(report.Total.shownTTFT.Percentiles) // they would be those of only some of the rows
	}
	addBars(report, s.request, "coverage", "Tokens")
	report.addOpening(table)
	if err := s.setSummaryNotes(report, table); err != nil {
		return nil, err
	}
	if s.request.Activity && !table.Spec.Grouping.HasPeriods() && table.Total.Tokens() > 0 && table.Users == nil {
		err = s.addActivity(report, table)
	}
	return report, err
}

// summaryColumns lays out one table, of which a narrow terminal leaves out what
// people ask last. Programs get the columns in the released order.
func summaryColumns(table *aggregate.Table) []render.ColumnOf[SummaryRow] {
	type R = SummaryRow
	percentile := func(name string, get func(*R) Percentile) render.ColumnOf[R] {
		return render.NewColumn(name, "", render.Millis, func(r *R) render.Cell { return get(r).Cell() })
	}
	cost := render.MoneyColumn("cost", "Cost\n"+plain.Text(table.Currency), func(r *R) *decimal.Decimal { return r.Cost })
	restarts := render.CountColumn("restarts", "Restarts", func(r *R) *int64 { return &r.Restarts })
	if table.Total.Restarts == 0 {
		restarts = restarts.ForPrograms()
	}
	return []render.ColumnOf[R]{
		render.CountColumn("prompt_tokens", "Prompt\ntokens", func(r *R) *int64 { return r.PromptTokens }),
		render.CountColumn("generation_tokens", "Generated\ntokens", func(r *R) *int64 { return r.GenerationTokens }),
		render.CountColumn("requests", "Requests", func(r *R) *int64 { return r.Requests }).AsSpare(1),
		cost.ForPeople(),
		render.FloatColumn("generation_tokens_per_second", "", render.Rate, func(r *R) *float64 { return r.GenerationTokensPerSecond }),
		render.FloatColumn("decode_tokens_per_second", "Decode\ntok/s", render.Rate, func(r *R) *float64 { return r.DecodeTokensPerSecond }),
		render.NewColumn("", "TTFT\np50 ms", render.Millis, func(r *R) render.Cell { return r.shownTTFT.Percentiles[0].Cell() }).AsSpare(3),
		render.NewColumn("", "TTFT\np95 ms", render.Millis, func(r *R) render.Cell { return r.shownTTFT.Percentiles[1].Cell() }).AsSpare(2),
		render.FloatColumn("requests_per_minute", "", render.Rate, func(r *R) *float64 { return r.RequestsPerMinute }),
		percentile("ttft_p50_ms", func(r *R) Percentile { return r.TTFTP50 }),
		percentile("ttft_p95_ms", func(r *R) Percentile { return r.TTFTP95 }),
		render.TextColumn("ttft_source", "", func(r *R) string { return r.TTFTSource }),
		restarts.AsSpare(6),
		render.CoverageColumn(func(r *R) *float64 { return r.Coverage }).AsSpare(5),
		render.NewColumn("", "Activity", render.Sparkline, func(r *R) render.Cell {
			return render.Cell{Known: r.activity != nil, Levels: r.activity}
		}).AsSpare(4),

		percentile("traffic_ttft_p50_ms", func(r *R) Percentile { return r.TrafficTTFTP50 }),
		percentile("traffic_ttft_p95_ms", func(r *R) Percentile { return r.TrafficTTFTP95 }),
		cost.ForPrograms(),
		render.TextColumn("currency", "", func(r *R) string { return r.Currency }),
	}
}

func newSummaryRow(group Group, r *aggregate.Row) SummaryRow {
	percents := []float64{50, 95}
	traffic := latency.OfTraffic(r, latency.TTFT, percents)
	out := SummaryRow{
		Group: group, charted: chartOf(r, new(float64(r.Tokens()))),
		PromptTokens: r.PromptTokens(), GenerationTokens: r.Count(store.GenerationTokens), Requests: r.Count(store.Requests),
		GenerationTokensPerSecond: r.Per(r.Count(store.GenerationTokens), 1),
		DecodeTokensPerSecond:     r.Ratio(tally.DecodeTokensPerSecond),
		RequestsPerMinute:         r.Per(r.Count(store.Requests), 60),
		Restarts:                  r.Restarts, Coverage: r.Coverage(),
		TrafficTTFTP50: traffic.Percentiles[0], TrafficTTFTP95: traffic.Percentiles[1],
		Cost: r.Cost(), Currency: r.Currency(),
		shownTTFT: latency.FirstToken(r, percents),
	}
	for _, source := range []string{store.FromTick, store.FromServer, store.FromManual} {
		if ttft := latency.Of(r, source, latency.TTFT, percents); ttft.Percentiles[0].Ms != nil {
			out.TTFTSource = source
			out.TTFTP50 = ttft.Percentiles[0]
			out.TTFTP95 = ttft.Percentiles[1]
			break
		}
	}
	return out
}

// ttftBasis says what the TTFT that a table shows was measured on, or returns "" if it shows none.
func (r *SummaryRow) ttftBasis() string {
	switch {
	case r.shownTTFT.Count == 0:
		return ""
	case r.shownTTFT.Metric == latency.Prefill:
		return "prefill alone, without the queue"
	case r.shownTTFT.Source == store.FromServer:
		return ofTraffic
	}
	return "probes, not of real traffic"
}

const ofTraffic = "traffic"
