package query

import (
	"context"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// RequestsRow is a row of [Requests].
type RequestsRow struct {
	Group
	// Requests are those that finished, for whatever reason.
	Requests                                 *int64
	RequestsPerMinute, PeakRequestsPerMinute *float64
	FinishedLength, Aborted, Failed          *int64
	MeanPromptTokens, MeanGenerationTokens   *float64
	// MaxContextTokens is the largest prompt and output of one request, and OverContext the
	// requests that were refused or cut short for lack of context. Only request records give them.
	MaxContextTokens, OverContext *int64

	charted
}

// Requests gives request rates, sizes and finish reasons.
func Requests(ctx context.Context, db store.DB, r Request) (*Report[RequestsRow], error) {
	return view(ctx, db, r, func(s *scope) (*Report[RequestsRow], error) {
		table, err := s.aggregate(aggregate.Spec{
			Fields: store.Fields(store.GenerationTokens, store.Requests, store.FinishedLength, store.Aborted, store.Failed,
				store.ContextTokens, store.OverContext),
			Peak: store.Requests,
		})
		if err != nil {
			return nil, err
		}
		type R = RequestsRow
		report := groupedReport(s, table, "Requests", newRequestsRow,
			render.CountColumn("requests", "Requests", func(r *R) *int64 { return r.Requests }),
			render.FloatColumn("requests_per_minute", "Mean\n/min", render.Rate, func(r *R) *float64 { return r.RequestsPerMinute }),
			render.FloatColumn("peak_requests_per_minute", "Peak\n/min", render.Rate, func(r *R) *float64 { return r.PeakRequestsPerMinute }),
			render.CountColumn("finished_length", "Hit\nlimit", func(r *R) *int64 { return r.FinishedLength }).WithBreak(),
			render.CountColumn("aborted", "Aborted", func(r *R) *int64 { return r.Aborted }),
			render.CountColumn("failed", "Failed", func(r *R) *int64 { return r.Failed }),
			render.FloatColumn("mean_prompt_tokens", "Mean\nprompt", render.Rate, func(r *R) *float64 { return r.MeanPromptTokens }),
			render.FloatColumn("mean_generation_tokens", "Mean\nreply", render.Rate, func(r *R) *float64 { return r.MeanGenerationTokens }),
			render.CountColumn("max_context_tokens", "Largest\ncontext", func(r *R) *int64 { return r.MaxContextTokens }),
			render.CountColumn("over_context", "Too\nlong", func(r *R) *int64 { return r.OverContext }),
		)
		addBars(report, r, "peak_requests_per_minute", "Requests\n/min")
		if len(report.Rows) > 0 && (report.Total.Requests == nil || table.Total.Lacking.Has(store.Requests)) {
			report.addNotes(notes.Verbatim(problem.Unreported, nil,
				"llama.cpp counts no requests: append its output to a file, and name that file as its `log` in the config"))
		}
		return report, nil
	})
}

func newRequestsRow(group Group, r *aggregate.Row) RequestsRow {
	perMinute := r.Per(r.Count(store.Requests), 60)
	return RequestsRow{
		Group: group, charted: chartOf(r, perMinute),
		Requests: r.Count(store.Requests), RequestsPerMinute: perMinute, PeakRequestsPerMinute: r.PeakPer(store.Requests, 60),
		FinishedLength: r.Count(store.FinishedLength), Aborted: r.Count(store.Aborted), Failed: r.Count(store.Failed),
		MeanPromptTokens: r.Ratio(tally.PromptPerRequest), MeanGenerationTokens: r.Ratio(tally.GeneratedPerRequest),
		MaxContextTokens: r.LargestContext(), OverContext: r.Count(store.OverContext),
	}
}
