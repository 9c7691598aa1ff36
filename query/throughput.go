package query

import (
	"context"

	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// ThroughputRow is a row of [Throughput].
type ThroughputRow struct {
	Group
	// Seconds is the row's period, clipped to its targets' first and last attempt.
	Seconds                                          float64
	PromptTokensPerSecond, GenerationTokensPerSecond *float64
	PeakGenerationTokensPerSecond                    *float64
	// These two are per second of work: the speed that one request saw. Prefill counts no cached tokens.
	PrefillTokensPerSecond, DecodeTokensPerSecond *float64

	charted
}

// Throughput gives tokens per second.
func Throughput(ctx context.Context, db store.DB, r Request) (*Report[ThroughputRow], error) {
	return view(ctx, db, r, func(s *scope) (*Report[ThroughputRow], error) {
		g, err := s.tabulate(needs{
			fields: store.Fields(store.UncachedTokens, store.GenerationTokens, store.PrefillMs, store.DecodeMs),
			peak:   store.GenerationTokens,
		})
		if err != nil {
			return nil, err
		}
		type R = ThroughputRow
		report := groupedReport(g, "Throughput in tokens per second", newThroughputRow,
			floatColumn("seconds", "", render.Rate, func(r *R) *float64 { return &r.Seconds }),
			floatColumn("prompt_tokens_per_second", "Prompt\nmean", render.Rate, func(r *R) *float64 { return r.PromptTokensPerSecond }),
			floatColumn("generation_tokens_per_second", "Generated\nmean", render.Rate, func(r *R) *float64 { return r.GenerationTokensPerSecond }),
			floatColumn("peak_generation_tokens_per_second", "Generated\npeak", render.Rate, func(r *R) *float64 { return r.PeakGenerationTokensPerSecond }),
			floatColumn("prefill_tokens_per_second", "Prefill\nspeed", render.Rate, func(r *R) *float64 { return r.PrefillTokensPerSecond }),
			floatColumn("decode_tokens_per_second", "Decode\nspeed", render.Rate, func(r *R) *float64 { return r.DecodeTokensPerSecond }),
		)
		addBars(report, r, "decode_tokens_per_second", "Generated\nmean")
		return report, nil
	})
}

func newThroughputRow(r *row) ThroughputRow {
	generated := r.per(r.Count(store.GenerationTokens), 1)
	return ThroughputRow{
		Group: r.Group, charted: r.charted(generated), Seconds: r.seconds(),
		PromptTokensPerSecond: r.per(r.PromptTokens(), 1), GenerationTokensPerSecond: generated,
		PeakGenerationTokensPerSecond: r.peakPer(store.GenerationTokens, 1),
		PrefillTokensPerSecond:        scaled(r.Ratio(tally.PrefillTokensPerMs), 1000),
		DecodeTokensPerSecond:         scaled(r.Ratio(tally.DecodeTokensPerMs), 1000),
	}
}

// peakPer returns the highest count of the report's peak field for each of so many seconds.
func (r *row) peakPer(field store.Field, seconds float64) *float64 {
	if !r.Known.Has(field) || r.seconds() == 0 {
		return nil
	}
	return new(tally.PeakPerSecond(r.flows) * seconds)
}
