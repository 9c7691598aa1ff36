package query

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// Opening is what a server had counted before its first reading. It is in no window.
type Opening struct {
	Target, Model                                          string
	Time                                                   time.Time
	PromptTokens, CachedTokens, GenerationTokens, Requests *int64
}

// addOpening gives a report the opening balances taken in its window, and puts their notes first.
func (r *Report[Row]) addOpening(table *aggregate.Table) {
	r.hasOpening = true
	for _, part := range table.Targets {
		for _, e := range part.LeftOut {
			if e.Kind == store.Opening {
				r.Opening = append(r.Opening, Opening{
					Target: part.Target.Name, Model: e.Model, Time: table.Scope.Time(e.FromMs),
					PromptTokens: known(e.PromptTokens), CachedTokens: known(e.CachedTokens),
					GenerationTokens: known(e.GenerationTokens), Requests: known(e.Requests),
				})
			}
		}
	}
	r.setNotes(slices.Concat(notes.ForOpening(table), r.notes))
}

func openingSheet(all []Opening) *render.Sheet {
	return render.SheetOf(all, nil, []render.ColumnOf[Opening]{
		render.TextColumn("target", "Target", func(o *Opening) string { return o.Target }).AsKey(),
		render.TextColumn("model", "Model", func(o *Opening) string { return o.Model }).AsKey(),
		render.TimeColumn("time", "", func(o *Opening) time.Time { return o.Time }),
		minuteColumn("First read", func(o *Opening) time.Time { return o.Time }),
		render.CountColumn("prompt_tokens", "Prompt tokens", func(o *Opening) *int64 { return o.PromptTokens }),
		render.CountColumn("cached_tokens", "", func(o *Opening) *int64 { return o.CachedTokens }),
		render.CountColumn("generation_tokens", "Generated tokens", func(o *Opening) *int64 { return o.GenerationTokens }),
		render.CountColumn("requests", "Requests", func(o *Opening) *int64 { return o.Requests }),
	})
}
