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

// shownMetrics are the time to the first token, the prefill time that stands in
// for it, and the two names of the time for each further token.
func shownMetrics() []string {
	return []string{latency.TTFT, latency.Prefill, latency.ITL, latency.TPOT}
}

// sourceLatency is what one source measured of one model.
type sourceLatency struct {
	*aggregate.Key
	source         string
	first, further latency.Stats
}

// firstMeasured returns the stats of the first of two metrics that has samples.
func firstMeasured(row *aggregate.Row, source, metric, otherMetric string) latency.Stats {
	stats := latency.Of(row, source, metric, percents())
	if other := latency.Of(row, source, otherMetric, percents()); stats.Count == 0 && other.Count > 0 {
		return other
	}
	return stats
}

func latencyOf(row *aggregate.Row, source string) sourceLatency {
	return sourceLatency{
		Key: row.Key, source: source,
		first:   firstMeasured(row, source, latency.TTFT, latency.Prefill),
		further: firstMeasured(row, source, latency.ITL, latency.TPOT),
	}
}

func (l *sourceLatency) isEmpty() bool {
	return l.first.Count+l.further.Count == 0 && (l.first.Failures == nil || *l.first.Failures == 0)
}

// latencySection has charts only if there are periods.
func (b *builder) latencySection(p *periods) page.Section {
	var rows []sourceLatency
	for _, row := range b.models.Rows {
		for _, source := range latency.Sources(row.Probes) {
			if l := latencyOf(row, source); !l.isEmpty() {
				rows = append(rows, l)
			}
		}
	}
	section := page.Section{Title: "Latency", Table: latencySheet(rows)}
	explained := slices.Clone(rows)
	if p != nil {
		// Probes of different sizes do not compare, so only one kind is drawn.
		probes := store.FromManual
		if slices.ContainsFunc(rows, func(l sourceLatency) bool { return l.source == store.FromTick }) {
			probes = store.FromTick
		}
		for _, source := range []string{store.FromServer, probes} {
			var byPeriod []sourceLatency
			for _, row := range p.totals {
				byPeriod = append(byPeriod, latencyOf(row, source))
			}
			section.Charts = append(section.Charts, latencyCharts(source, byPeriod, rows)...)
			explained = append(explained, slices.DeleteFunc(byPeriod, func(l sourceLatency) bool { return l.isEmpty() })...)
		}
	}
	section.Notes = explainLatency(explained)
	return section
}

// latencyCharts takes the window's rows by model too, to say whose latencies are drawn.
func latencyCharts(source string, byPeriod, byModel []sourceLatency) []page.Chart {
	chart := func(title string, get func(*sourceLatency) latency.Stats, metrics ...string) page.Chart {
		isDrawn := func(l *sourceLatency) bool { return get(l).Count > 0 && slices.Contains(metrics, get(l).Metric) }
		var targets []string
		for _, l := range byModel {
			if l.source == source && isDrawn(&l) {
				targets = append(targets, l.Target)
			}
		}
		series := []page.Series{{Name: "Median"}, {Name: "95th percentile"}}
		for nth := range series {
			series[nth].Cells = make([]render.Cell, len(byPeriod))
			for period, l := range byPeriod {
				if isDrawn(&l) {
					series[nth].Cells[period] = get(&l).Percentiles[nth].Cell()
				}
			}
		}
		caption := "Of " + describeSource(source) + " on " + plain.List(slices.Compact(targets)) + "."
		return page.Chart{Title: title, Caption: caption, Kind: render.Millis, Series: series}
	}
	first := func(l *sourceLatency) latency.Stats { return l.first }
	further := func(l *sourceLatency) latency.Stats { return l.further }
	// A chart draws one metric, since a line that changed between two would show a change that never was.
	has := func(get func(*sourceLatency) latency.Stats, metric string) bool {
		return slices.ContainsFunc(byPeriod, func(l sourceLatency) bool { return get(&l).Count > 0 && get(&l).Metric == metric })
	}
	firstChart := chart("Time to first token", first, latency.TTFT)
	if !has(first, latency.TTFT) {
		firstChart = chart("Prefill time", first, latency.Prefill)
	}
	furtherMetric := latency.ITL
	if !has(further, latency.ITL) {
		furtherMetric = latency.TPOT
	}
	return []page.Chart{firstChart, chart("Time per further token", further, furtherMetric)}
}

// latencySheet puts the first token's and the further tokens' times of each source side by side.
func latencySheet(rows []sourceLatency) *render.Sheet {
	type R = sourceLatency
	return render.SheetOf(rows, nil, []render.ColumnOf[R]{
		render.TextColumn("", "Target", func(r *R) string { return r.Target }).AsKey(),
		render.TextColumn("", "Model", func(r *R) string { return r.Model }).AsKey(),
		render.TextColumn("", "Measured on", func(r *R) string {
			if r.first.Metric == latency.Prefill {
				return describeSource(r.source) + ", without the queue"
			}
			return describeSource(r.source)
		}),
		render.CountColumn("", "Samples", func(r *R) *int64 { return &r.first.Count }),
		render.CountColumn("", "Failed", func(r *R) *int64 { return r.first.Failures }),
		render.NewColumn("", "First token p50\u00a0ms", render.Millis, func(r *R) render.Cell { return r.first.Percentiles[0].Cell() }),
		render.NewColumn("", "First token p95\u00a0ms", render.Millis, func(r *R) render.Cell { return r.first.Percentiles[1].Cell() }),
		render.NewColumn("", "Per token p50\u00a0ms", render.Millis, func(r *R) render.Cell { return r.further.Percentiles[0].Cell() }),
		render.NewColumn("", "Per token p95\u00a0ms", render.Millis, func(r *R) render.Cell { return r.further.Percentiles[1].Cell() }),
	})
}

// explainLatency words the latency report's footnotes for the page.
func explainLatency(rows []sourceLatency) (texts []string) {
	var percentiles []latency.Percentile
	for _, r := range rows {
		percentiles = append(append(percentiles, r.first.Percentiles...), r.further.Percentiles...)
	}
	if slices.ContainsFunc(rows, func(r sourceLatency) bool { return r.source == store.FromServer }) {
		texts = append(texts, "Real traffic's percentiles are estimated from buckets. A server's own histograms include probes.")
	}
	if slices.ContainsFunc(rows, func(r sourceLatency) bool { return r.source != store.FromServer }) {
		texts = append(texts, "Probes are requests that tokrec sent and timed itself. Failed ones are in no percentile.")
	}
	if slices.ContainsFunc(percentiles, latency.Percentile.IsBound) {
		texts = append(texts, "< and > give the bound of the server's first or last bucket, which is all that is known. The charts draw that bound.")
	}
	if slices.ContainsFunc(percentiles, func(p latency.Percentile) bool { return p.Few }) {
		texts = append(texts, "* A 95th percentile of fewer than 20 samples is rough, in the table or as a point of a chart.")
	}
	return texts
}
