package query

import (
	"context"

	"github.com/tokrec/tokrec/internal/plain"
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
	g, err := s.tabulate(needs{
		fields:  store.Fields(store.UncachedTokens, store.GenerationTokens, store.Requests, store.DecodeMs),
		metrics: []store.Metric{store.TimeToFirstToken}, probes: true,
	})
	if err != nil {
		return nil, err
	}
	type R = SummaryRow
	report := groupedReport(g, "Summary", newSummaryRow,
		countColumn("prompt_tokens", "Prompt\ntokens", func(r *R) *int64 { return r.PromptTokens }),
		countColumn("generation_tokens", "Generated\ntokens", func(r *R) *int64 { return r.GenerationTokens }),
		countColumn("requests", "Requests", func(r *R) *int64 { return r.Requests }),
		newColumn("", "Activity", render.Sparkline, func(r *R) render.Cell {
			return render.Cell{Known: r.activity != nil, Levels: r.activity}
		}),
		// People want to know how far to trust the counts beside the counts.
		forPeople(coverageColumn(func(r *R) *float64 { return r.Coverage })),
		floatColumn("generation_tokens_per_second", "Generated\ntokens/s", render.Rate, func(r *R) *float64 { return r.GenerationTokensPerSecond }).breaking(),
		floatColumn("decode_tokens_per_second", "Decode\ntokens/s", render.Rate, func(r *R) *float64 { return r.DecodeTokensPerSecond }),
		floatColumn("requests_per_minute", "Requests\n/min", render.Rate, func(r *R) *float64 { return r.RequestsPerMinute }),
		newColumn("ttft_p50_ms", "TTFT\np50 ms", render.Millis, func(r *R) render.Cell { return r.TTFTP50.cell() }),
		newColumn("ttft_p95_ms", "TTFT\np95 ms", render.Millis, func(r *R) render.Cell { return r.TTFTP95.cell() }),
		textColumn("ttft_source", "TTFT\nsource", func(r *R) string { return r.TTFTSource }),
		countColumn("restarts", "Restarts", func(r *R) *int64 { return &r.Restarts }),
		forPrograms(coverageColumn(func(r *R) *float64 { return r.Coverage })),
	)
	addBars(report, s.Request, "requests", "Tokens")
	report.Opening, report.hasOpening = g.facts.opening, true
	report.Notes = append(g.openingNotes(), report.Notes...)
	var percentiles []Percentile
	for _, r := range report.Rows {
		percentiles = append(percentiles, r.TTFTP50, r.TTFTP95)
	}
	report.Notes = append(report.Notes, fewSamplesNotes(percentiles)...)
	if failed := countFailures(g.total.probes); failed > 0 {
		report.Notes = append(report.Notes, plain.Count(failed, "probe")+" failed; `tokrec query probes` says why.")
	}
	if s.Activity && !s.hasPeriods() && g.total.Tokens() > 0 {
		err = g.addActivity(report)
	}
	return report, err
}

func newSummaryRow(r *row) SummaryRow {
	out := SummaryRow{
		Group: r.Group, charted: r.charted(new(float64(r.Tokens()))),
		PromptTokens: r.PromptTokens(), GenerationTokens: r.Count(store.GenerationTokens), Requests: r.Count(store.Requests),
		GenerationTokensPerSecond: r.per(r.Count(store.GenerationTokens), 1),
		DecodeTokensPerSecond:     scaled(r.Ratio(tally.DecodeTokensPerMs), 1000),
		RequestsPerMinute:         r.per(r.Count(store.Requests), 60),
		Restarts:                  r.Restarts, Coverage: r.coverage(),
	}
	percentiles := []float64{50, 95}
	for _, source := range []string{store.FromTick, store.FromServer, store.FromManual} {
		var ttft LatencyRow
		if source == store.FromServer {
			ttft = serverLatency(&r.Sum, serverMetrics()[0], percentiles)
		} else {
			ttft = probeLatency(r.probes, source, probeMetrics()[0], percentiles)
		}
		if ttft.Percentiles[0].Ms != nil {
			out.TTFTSource, out.TTFTP50, out.TTFTP95 = source, ttft.Percentiles[0], ttft.Percentiles[1]
			break
		}
	}
	return out
}
