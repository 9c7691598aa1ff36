package htmlreport

import (
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/latency"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// headlineFigures are those of the summary's total. One that no server reports is left out.
func (b *builder) headlineFigures() []page.Figure {
	total := &b.models.Total
	var cached string
	if tokens := total.Count(store.CachedTokens); tokens != nil && *tokens > 0 {
		cached = render.Percent(float64(*tokens)/float64(*total.PromptTokens())) + " from cache"
	}
	generated := total.Count(store.GenerationTokens)
	requests := total.Count(store.Requests)
	requestRate := describeRate(total.Per(requests, 60), " a minute")
	if slices.ContainsFunc(readRows(b.models), func(r *aggregate.Row) bool { return r.Count(store.Requests) == nil }) {
		requestRate = "on some servers"
	}
	coverage := render.CoverageColumn((*aggregate.Row).Coverage).Cell(total)

	figures := []page.Figure{
		countFigure(total, "Prompt tokens", total.PromptTokens(), cached),
		countFigure(total, "Generated tokens", generated, describeRate(total.Per(generated, 1), " a second")),
		countFigure(total, "Requests", requests, requestRate),
		costFigure(total),
		firstTokenFigure(total),
		{Label: "Coverage", Value: render.Percent(coverage.Float), Detail: plain.Count(total.Restarts, "restart"), Flagged: coverage.Flagged},
	}
	return slices.DeleteFunc(figures, func(f page.Figure) bool { return f.Value == "" })
}

func countFigure(total *aggregate.Row, label string, count *int64, detail string) page.Figure {
	switch {
	case count == nil:
		return page.Figure{}
	case *count == 0 && total.CoveredMs == 0:
		return page.Figure{Label: label, Value: "–", Detail: "not observed"}
	case *count < 1_000_000:
		return page.Figure{Label: label, Value: plain.Int(*count), Detail: detail}
	}
	return page.Figure{Label: label, Value: page.Short(float64(*count)), Detail: detail}
}

func costFigure(total *aggregate.Row) page.Figure {
	if total.Cost() == nil {
		return page.Figure{}
	}
	amount := render.Cell{Known: true, Text: total.Cost().String()}
	figure := page.Figure{Label: "Cost", Value: human(render.Money, amount), Unit: total.Currency(), Detail: "not final"}
	if total.IsFinal() {
		figure.Detail = "final"
	}
	return figure
}

func firstTokenFigure(total *aggregate.Row) page.Figure {
	stats := latency.FirstToken(total, percents())
	if stats.Count == 0 {
		return page.Figure{}
	}
	label := "Time to first token"
	if stats.Metric == latency.Prefill {
		label = "Prefill time"
	}
	return page.Figure{
		Label: label, Value: human(render.Millis, stats.Percentiles[0].Cell()), Unit: "ms",
		Detail: "median of " + describeSource(stats.Source) + "; p95\u00a0" + human(render.Millis, stats.Percentiles[1].Cell()) + "\u00a0ms",
	}
}

func describeRate(value *float64, unit string) string {
	if value == nil {
		return ""
	}
	return plain.Number(*value) + unit
}

func human(kind render.Kind, cell render.Cell) string {
	return render.Human(kind, cell, render.Style{}) + cell.After
}

// describeSource is for a reader who has never run tokrec.
func describeSource(source string) string {
	switch source {
	case store.FromServer:
		return "real traffic"
	case store.FromTick:
		return "probes"
	}
	return source + " probes"
}
