package query

import (
	"context"

	"github.com/tokrec/tokrec/query/internal/aggregate"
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
	// DraftAcceptance is the share of speculative decoding's draft tokens that were kept.
	DraftAcceptance *float64

	charted
}

// Throughput gives tokens per second.
func Throughput(ctx context.Context, db store.DB, r Request) (*Report[ThroughputRow], error) {
	return view(ctx, db, r, func(s *scope) (*Report[ThroughputRow], error) {
		table, err := s.aggregate(aggregate.Spec{
			Fields: store.Fields(store.UncachedTokens, store.GenerationTokens, store.PrefillMs, store.DecodeMs,
				store.DraftTokens, store.AcceptedDraftTokens),
			Peak: store.GenerationTokens,
		})
		if err != nil {
			return nil, err
		}
		type R = ThroughputRow
		report := groupedReport(s, table, "Throughput in tokens per second", newThroughputRow,
			render.FloatColumn("seconds", "", render.Rate, func(r *R) *float64 { return &r.Seconds }),
			render.FloatColumn("prompt_tokens_per_second", "Prompt\nmean", render.Rate, func(r *R) *float64 { return r.PromptTokensPerSecond }),
			render.FloatColumn("generation_tokens_per_second", "Generated\nmean", render.Rate, func(r *R) *float64 { return r.GenerationTokensPerSecond }),
			render.FloatColumn("peak_generation_tokens_per_second", "Generated\npeak", render.Rate, func(r *R) *float64 { return r.PeakGenerationTokensPerSecond }),
			render.FloatColumn("prefill_tokens_per_second", "Prefill\nspeed", render.Rate, func(r *R) *float64 { return r.PrefillTokensPerSecond }),
			render.FloatColumn("decode_tokens_per_second", "Decode\nspeed", render.Rate, func(r *R) *float64 { return r.DecodeTokensPerSecond }),
			render.FloatColumn("draft_acceptance", "Drafts\nkept", render.Share, func(r *R) *float64 { return r.DraftAcceptance }),
		)
		addBars(report, r, "decode_tokens_per_second", "Generated\nmean")
		return report, nil
	})
}

func newThroughputRow(group Group, r *aggregate.Row) ThroughputRow {
	generated := r.Per(r.Count(store.GenerationTokens), 1)
	return ThroughputRow{
		Group: group, charted: chartOf(r, generated), Seconds: r.Seconds(),
		PromptTokensPerSecond: r.Per(r.PromptTokens(), 1), GenerationTokensPerSecond: generated,
		PeakGenerationTokensPerSecond: r.PeakPer(store.GenerationTokens, 1),
		PrefillTokensPerSecond:        r.Ratio(tally.PrefillTokensPerSecond),
		DecodeTokensPerSecond:         r.Ratio(tally.DecodeTokensPerSecond),
		DraftAcceptance:               r.Ratio(tally.AcceptedPerDraftToken),
	}
}
