package query

import (
	"context"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/notes"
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

	charted
	activity []float64
}

// Summary gives the main figures of every other report.
func Summary(ctx context.Context, db store.DB, r Request) (*Report[SummaryRow], error) {
	return view(ctx, db, r, (*scope).summary)
}

func (s *scope) summary() (*Report[SummaryRow], error) {
	table, err := s.aggregate(aggregate.Spec{
		Fields:  store.Fields(store.UncachedTokens, store.GenerationTokens, store.Requests, store.DecodeMs),
		Metrics: []store.Metric{store.TimeToFirstToken}, Probes: true,
	})
	if err != nil {
		return nil, err
	}
	type R = SummaryRow
	report := groupedReport(s, table, "Summary", newSummaryRow,
		render.CountColumn("prompt_tokens", "Prompt\ntokens", func(r *R) *int64 { return r.PromptTokens }),
		render.CountColumn("generation_tokens", "Generated\ntokens", func(r *R) *int64 { return r.GenerationTokens }),
		render.CountColumn("requests", "Requests", func(r *R) *int64 { return r.Requests }),
		render.NewColumn("", "Activity", render.Sparkline, func(r *R) render.Cell {
			return render.Cell{Known: r.activity != nil, Levels: r.activity}
		}),
		// People want to know how far to trust the counts beside the counts.
		render.CoverageColumn(func(r *R) *float64 { return r.Coverage }).ForPeople(),
		render.FloatColumn("generation_tokens_per_second", "Generated\ntokens/s", render.Rate, func(r *R) *float64 { return r.GenerationTokensPerSecond }).WithBreak(),
		render.FloatColumn("decode_tokens_per_second", "Decode\ntokens/s", render.Rate, func(r *R) *float64 { return r.DecodeTokensPerSecond }),
		render.FloatColumn("requests_per_minute", "Requests\n/min", render.Rate, func(r *R) *float64 { return r.RequestsPerMinute }),
		render.NewColumn("ttft_p50_ms", "TTFT\np50 ms", render.Millis, func(r *R) render.Cell { return r.TTFTP50.cell() }),
		render.NewColumn("ttft_p95_ms", "TTFT\np95 ms", render.Millis, func(r *R) render.Cell { return r.TTFTP95.cell() }),
		render.TextColumn("ttft_source", "TTFT\nsource", func(r *R) string { return r.TTFTSource }),
		render.CountColumn("restarts", "Restarts", func(r *R) *int64 { return &r.Restarts }),
		render.CoverageColumn(func(r *R) *float64 { return r.Coverage }).ForPrograms(),
	)
	addBars(report, s.request, "requests", "Tokens")
	report.addOpening(table)
	var percentiles []Percentile
	for _, r := range report.Rows {
		percentiles = append(percentiles, r.TTFTP50, r.TTFTP95)
	}
	report.addNotes(fewSamplesNotes(percentiles)...)
	if failed := countFailures(table.Total.Probes); failed > 0 {
		report.addNotes(notes.New(notes.FailedProbes, nil, plain.Count(failed, "probe")+" failed; `tokrec query probes` says why"))
	}
	if s.request.Activity && !table.Spec.Grouping.HasPeriods() && table.Total.Tokens() > 0 {
		err = s.addActivity(report, table)
	}
	return report, err
}

func newSummaryRow(group Group, r *aggregate.Row) SummaryRow {
	out := SummaryRow{
		Group: group, charted: chartOf(r, new(float64(r.Tokens()))),
		PromptTokens: r.PromptTokens(), GenerationTokens: r.Count(store.GenerationTokens), Requests: r.Count(store.Requests),
		GenerationTokensPerSecond: r.Per(r.Count(store.GenerationTokens), 1),
		DecodeTokensPerSecond:     scaled(r.Ratio(tally.DecodeTokensPerMs), 1000),
		RequestsPerMinute:         r.Per(r.Count(store.Requests), 60),
		Restarts:                  r.Restarts, Coverage: r.Coverage(),
	}
	percentiles := []float64{50, 95}
	for _, source := range []string{store.FromTick, store.FromServer, store.FromManual} {
		var ttft LatencyRow
		if source == store.FromServer {
			ttft = serverLatency(&r.Sum, serverMetrics()[0], percentiles)
		} else {
			ttft = probeLatency(r.Probes, source, probeMetrics()[0], percentiles)
		}
		if ttft.Percentiles[0].Ms != nil {
			out.TTFTSource, out.TTFTP50, out.TTFTP95 = source, ttft.Percentiles[0], ttft.Percentiles[1]
			break
		}
	}
	return out
}
