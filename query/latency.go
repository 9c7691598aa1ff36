package query

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// LatencyRow is a row of [Latency].
type LatencyRow struct {
	Group
	// Source is "tick", "manual" or a label for probes, and "server" for real traffic.
	Source string
	// Metric is "ttft", "tpot", "e2e" or "max_gap" for probes, and "ttft", "itl", "e2e" or "queue" for the server.
	Metric string
	// Count is of the successes.
	Count         int64
	Failures      *int64
	MeanMs, MaxMs *float64
	Percentiles   []Percentile

	charted
}

// Latency gives percentiles of probes and of real traffic.
func Latency(ctx context.Context, db store.DB, r Request) (*Report[LatencyRow], error) {
	return view(ctx, db, r, (*scope).latency)
}

func (s *scope) latency() (*Report[LatencyRow], error) {
	spec := aggregate.Spec{Probes: true}
	for _, m := range serverMetrics() {
		if wildcard.MatchAny(s.request.Sources, store.FromServer) && wildcard.MatchAny(s.request.Metrics, m.name) {
			spec.Metrics = append(spec.Metrics, m.metric)
		}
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
	addBars(report, s.request, "max_ms", percentileName(percents[len(percents)/2]))
	report.addNotes(latencyNotes(report.Rows)...)
	switch {
	case len(report.Rows) > 0:
	case len(table.Rows) == 0:
		report.addNotes(notes.ForNoRows(&s.Scope))
	case len(s.request.Sources)+len(s.request.Metrics) > 0:
		report.addNotes(notes.New(notes.NoRows, nil, "no latencies of that source and metric in this window; leave out --source and --metric to see which there are"))
	default:
		report.addNotes(notes.New(notes.NoRows, nil, "no latencies in this window. Take some with `tokrec probe`, or at every tick with `tokrec record --probe`"))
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
	var sources []string
	for _, p := range r.Probes {
		sources = appendNew(sources, p.Source)
	}
	slices.Sort(sources)
	percents := request.percents()
	for _, source := range sources {
		for _, metric := range probeMetrics() {
			rows = append(rows, probeLatency(r.Probes, source, metric, percents))
		}
	}
	for _, metric := range serverMetrics() {
		rows = append(rows, serverLatency(&r.Sum, metric, percents))
	}
	rows = slices.DeleteFunc(rows, func(l LatencyRow) bool {
		isEmpty := l.Count == 0 && (l.Failures == nil || *l.Failures == 0)
		return isEmpty || !wildcard.MatchAny(request.Sources, l.Source) || !wildcard.MatchAny(request.Metrics, l.Metric)
	})
	slices.SortStableFunc(rows, func(a, b LatencyRow) int { return cmp.Compare(a.Source, b.Source) })
	for i := range rows {
		l := &rows[i]
		l.Group = group
		l.charted = chartOf(r, l.Percentiles[len(percents)/2].Ms)
		l.chart.scale = l.Source + "\x00" + l.Metric
	}
	return rows
}

func percentileName(percent float64) string { return "p" + strconv.FormatFloat(percent, 'f', -1, 64) }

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
		name := percentileName(percent)
		columns = append(columns, render.NewColumn(name+"_ms", name, render.Millis, func(r *R) render.Cell { return r.Percentiles[i].cell() }))
	}
	return append(columns,
		render.FloatColumn("max_ms", "Max", render.Millis, func(r *R) *float64 { return r.MaxMs }),
		render.NewColumn("bounded", "", render.Words, func(r *R) render.Cell {
			var names []string
			for _, p := range r.Percentiles {
				if p.Below || p.Above {
					names = append(names, percentileName(p.Percent)+"_ms")
				}
			}
			return render.Cell{Known: true, Text: strings.Join(names, " ")}
		}),
	)
}

func latencyNotes(rows []LatencyRow) []notes.Note {
	percentiles := percentilesOf(rows)
	all := fewSamplesNotes(percentiles)
	if slices.ContainsFunc(percentiles, func(p Percentile) bool { return p.Below || p.Above }) {
		all = append(all, notes.New(notes.Method, nil, "< and > give the bound of the server's first or last bucket, which is all that is known"))
	}
	if slices.ContainsFunc(rows, func(r LatencyRow) bool { return r.Source != store.FromServer && *r.Failures > 0 }) {
		all = append(all, notes.New(notes.FailedProbes, nil, "failed probes are in no percentile; `tokrec query probes` says why they failed"))
	}
	if slices.ContainsFunc(rows, func(r LatencyRow) bool { return r.Source == store.FromServer }) {
		all = append(all, notes.New(notes.Method, nil, "source server is real traffic, probes included, estimated from the server's buckets"))
	}
	return all
}

func percentilesOf(rows []LatencyRow) (percentiles []Percentile) {
	for _, r := range rows {
		percentiles = append(percentiles, r.Percentiles...)
	}
	return percentiles
}
