package query

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

func openingSection(opening []Opening) page.Section {
	type R = Opening
	return page.Section{
		Title: "Opening balance",
		Notes: []string{"This is what a server had counted before its first reading. When it was served is unknown, so it is in no window."},
		Table: render.SheetOf(opening, nil, []render.ColumnOf[R]{
			render.TextColumn("", "Target", func(r *R) string { return r.Target }).AsKey(),
			render.TextColumn("", "Model", func(r *R) string { return r.Model }).AsKey(),
			render.TextColumn("", "First read", func(r *R) string { return r.Time.Format(notes.MinuteLayout) }),
			render.CountColumn("", "Prompt tokens", func(r *R) *int64 { return r.PromptTokens }),
			render.CountColumn("", "Generated tokens", func(r *R) *int64 { return r.GenerationTokens }),
			render.CountColumn("", "Requests", func(r *R) *int64 { return r.Requests }),
		}),
	}
}

// latencySheet puts the first token's and the further tokens' row of each source side by side.
func latencySheet(rows []LatencyRow) *render.Sheet {
	type pair struct {
		LatencyRow
		first, further [2]render.Cell
	}
	var pairs []pair
	for _, r := range rows {
		if last := len(pairs) - 1; last < 0 || pairs[last].Group != r.Group || pairs[last].Source != r.Source {
			pairs = append(pairs, pair{LatencyRow: r})
		}
		cells := [2]render.Cell{r.Percentiles[0].cell(), r.Percentiles[1].cell()}
		if p := &pairs[len(pairs)-1]; r.Metric == "ttft" {
			p.first = cells
		} else {
			p.further = cells
		}
	}
	return render.SheetOf(pairs, nil, []render.ColumnOf[pair]{
		render.TextColumn("", "Target", func(p *pair) string { return p.Target }).AsKey(),
		render.TextColumn("", "Model", func(p *pair) string { return p.Model }).AsKey(),
		render.TextColumn("", "Measured on", func(p *pair) string { return describeSource(p.Source) }),
		render.CountColumn("", "Samples", func(p *pair) *int64 { return &p.Count }),
		render.CountColumn("", "Failed", func(p *pair) *int64 { return p.Failures }),
		render.NewColumn("", "First token p50\u00a0ms", render.Millis, func(p *pair) render.Cell { return p.first[0] }),
		render.NewColumn("", "First token p95\u00a0ms", render.Millis, func(p *pair) render.Cell { return p.first[1] }),
		render.NewColumn("", "Per token p50\u00a0ms", render.Millis, func(p *pair) render.Cell { return p.further[0] }),
		render.NewColumn("", "Per token p95\u00a0ms", render.Millis, func(p *pair) render.Cell { return p.further[1] }),
	})
}

// explainLatency words the latency report's footnotes for the page.
func explainLatency(rows []LatencyRow) (notes []string) {
	add := func(holds func(LatencyRow) bool, note string) {
		if slices.ContainsFunc(rows, holds) {
			notes = append(notes, note)
		}
	}
	add(func(r LatencyRow) bool { return r.Source == store.FromServer },
		"Real traffic is every request that a server timed, probes included; its percentiles are estimated from the server's buckets.")
	add(func(r LatencyRow) bool { return r.Source != store.FromServer },
		"Probes are requests that tokrec sent and timed itself. Failed ones are in no percentile.")
	add(func(r LatencyRow) bool { return r.Percentiles[0].Below || r.Percentiles[1].Above },
		"< and > give the bound of the server's first or last bucket, which is all that is known. The charts draw that bound.")
	add(func(r LatencyRow) bool { return r.Percentiles[1].Few },
		"* A 95th percentile of fewer than 20 samples is rough, in the table or as a point of a chart.")
	return notes
}

// eventSection lists the servers' events; of many, the longest and then the
// latest. It leaves out their details, whose addresses are not for mailing.
func eventSection(events []EventRow, servers []SummaryRow) page.Section {
	const mostEvents = 10
	events = slices.DeleteFunc(events, func(e EventRow) bool {
		return e.Kind == store.Opening || !slices.ContainsFunc(servers, func(r SummaryRow) bool { return r.Target == e.Target })
	})
	length := func(e EventRow) time.Duration { return max(e.Until.Sub(e.Time), 0) }
	section := page.Section{Title: "Restarts and outages"}
	if len(events) > mostEvents {
		section.Notes = []string{fmt.Sprintf("%d of %s: the longest outages, then the latest restarts. `tokrec query events` lists them all.",
			mostEvents, plain.Count(len(events), "event"))}
		slices.SortStableFunc(events, func(a, b EventRow) int { return cmp.Or(cmp.Compare(length(b), length(a)), b.Time.Compare(a.Time)) })
		events = events[:mostEvents]
		slices.SortStableFunc(events, func(a, b EventRow) int { return a.Time.Compare(b.Time) })
	}
	section.Table = render.SheetOf(events, nil, []render.ColumnOf[EventRow]{
		render.TextColumn("", "Target", func(e *EventRow) string { return e.Target }).AsKey(),
		render.TextColumn("", "Time", func(e *EventRow) string { return e.Time.Format("Mon " + notes.MinuteLayout) }).AsKey(),
		render.TextColumn("", "What happened", func(e *EventRow) string {
			if length(*e) == 0 {
				return describeEvent(e.Kind)
			}
			return describeEvent(e.Kind) + " for " + plain.Duration(length(*e))
		}),
	})
	return section
}

func describeEvent(kind store.EventKind) string {
	switch kind {
	case store.Restart:
		return "restarted"
	case store.Switched:
		return "another server answered in its place"
	case store.Gap:
		return "no reading was taken"
	case store.EventKind(store.Timeout):
		return "timed out"
	case store.EventKind(store.Unauthorized):
		return "refused the key"
	case store.EventKind(store.NoMetrics):
		return "gave no metrics"
	case store.EventKind(store.BadResponse):
		return "gave bad answers"
	}
	return string(kind)
}
