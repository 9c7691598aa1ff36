package query

import (
	"context"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/latency"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// LatencyRow is a row of [Latency].
type LatencyRow struct {
	Group
	// Source is "tick", "manual" or a label for probes, and "server" for real traffic.
	Source string
	// Metric is "ttft", "tpot", "e2e" or "max_gap" for probes, and
	// "ttft", "prefill", "itl", "tpot", "e2e" or "queue" for the server.
	Metric string
	// Count is of the successes.
	Count         int64
	Failures      *int64
	MeanMs, MaxMs *float64
	Percentiles   []Percentile

	charted
}

// Percentile is a latency, Ms, that a Percent of the samples do not exceed. Below and Above
// say that it is only a histogram's bound, and Few that too few samples lie past it to rely on it.
type Percentile = latency.Percentile

// Latency gives percentiles of probes and of real traffic. Labelled probes come
// first, in the order in which they were made.
func Latency(ctx context.Context, db store.DB, r Request) (*Report[LatencyRow], error) {
	return view(ctx, db, r, (*scope).latency)
}

func (s *scope) latency() (*Report[LatencyRow], error) {
	spec := aggregate.Spec{Probes: true}
	if wildcard.MatchAny(s.request.Sources, store.FromServer) {
		spec.Metrics = latency.Histograms(s.request.Metrics...)
	}
	table, err := s.aggregate(spec)
	if err != nil {
		return nil, err
	}
	report := newReport(s, "Latency in ms", latencyColumns(s.request))
	for _, r := range table.Rows {
		report.Rows = append(report.Rows, latencyRows(s.request, s.groupOf(r), r)...)
		if len(report.Rows) > aggregate.MaxRows {
			return nil, aggregate.TooManyRows()
		}
	}
	percents := s.request.percents()
	addBars(report, s.request, "max_ms", latency.Name(percents[len(percents)/2]))
	report.addNotes(latencyNotes(report.Rows)...)
	switch {
	case len(report.Rows) > 0:
	case len(table.Rows) == 0:
		report.addNotes(notes.ForNoRows(&s.Scope))
	case len(s.request.Sources)+len(s.request.Metrics) > 0:
		report.addNotes(notes.New(problem.NoRows, nil, "no latencies of that source and metric in this window; leave out --source and --metric to see which there are"))
	default:
		report.addNotes(notes.New(problem.NoRows, nil, "no latencies in this window. Take some with `tokrec probe`, or at every tick with `tokrec record --probe`"))
	}
	return report, nil
}

func (r Request) percents() []float64 {
	if len(r.Percentiles) == 0 {
		return []float64{50, 95, 99}
	}
	return r.Percentiles
}

// latencyRows gives a row for each source and metric that has samples or failures.
func latencyRows(request Request, group Group, r *aggregate.Row) (rows []LatencyRow) {
	percents := request.percents()
	for _, stats := range latency.All(r, percents) {
		if !wildcard.MatchAny(request.Sources, stats.Source) || !wildcard.MatchAny(request.Metrics, stats.Metric) {
			continue
		}
		row := LatencyRow{
			Group: group, Source: stats.Source, Metric: stats.Metric,
			Count: stats.Count, Failures: stats.Failures, MeanMs: stats.MeanMs, MaxMs: stats.MaxMs, Percentiles: stats.Percentiles,
			charted: chartOf(r, stats.Percentiles[len(percents)/2].Ms),
		}
		row.chart.scale = row.Source + "\x00" + row.Metric
		rows = append(rows, row)
	}
	return rows
}

func latencyColumns(request Request) []render.ColumnOf[LatencyRow] {
	type R = LatencyRow
	columns := append(groupColumns[R](request),
		render.TextColumn("source", "Source", func(r *R) string { return r.Source }).AsKey(),
		render.TextColumn("metric", "Metric", func(r *R) string { return r.Metric }).AsKey(),
		render.CountColumn("count", "Count", func(r *R) *int64 { return &r.Count }),
		render.CountColumn("failures", "Failed", func(r *R) *int64 { return r.Failures }),
		render.FloatColumn("mean_ms", "Mean", render.Millis, func(r *R) *float64 { return r.MeanMs }),
	)
	for i, percent := range request.percents() {
		name := latency.Name(percent)
		columns = append(columns, render.NewColumn(name+"_ms", name, render.Millis, func(r *R) render.Cell { return r.Percentiles[i].Cell() }))
	}
	return append(columns,
		render.FloatColumn("max_ms", "Max", render.Millis, func(r *R) *float64 { return r.MaxMs }),
		render.NewColumn("bounded", "", render.List, func(r *R) render.Cell {
			var names []string
			for _, p := range r.Percentiles {
				if p.IsBound() {
					names = append(names, latency.Name(p.Percent)+"_ms")
				}
			}
			return render.Cell{Known: true, Items: names, Text: strings.Join(names, " ")}
		}),
	)
}

func latencyNotes(rows []LatencyRow) []notes.Note {
	all := latency.MarkNotes(percentilesOf(rows))
	if slices.ContainsFunc(rows, func(r LatencyRow) bool { return r.Source != store.FromServer && *r.Failures > 0 }) {
		all = append(all, notes.New(notes.FailedProbes, nil, "failed probes are in no percentile; `tokrec query probes` says why they failed"))
	}
	if slices.ContainsFunc(rows, func(r LatencyRow) bool { return r.Source == store.FromServer }) {
		all = append(all, notes.New(notes.Method, nil, "source server is real traffic, estimated from buckets. A server's own histograms include probes"))
	}
	if slices.ContainsFunc(rows, func(r LatencyRow) bool { return r.Metric == latency.Prefill }) {
		all = append(all, notes.New(notes.Method, nil, "times from request records leave out the wait in the queue"))
	}
	return all
}

func percentilesOf(rows []LatencyRow) (percentiles []latency.Percentile) {
	for _, r := range rows {
		percentiles = append(percentiles, r.Percentiles...)
	}
	return percentiles
}
