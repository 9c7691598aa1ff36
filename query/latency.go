package query

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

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
	n := needs{probes: true}
	for _, m := range serverMetrics() {
		if passes(s.Sources, store.FromServer) && passes(s.Metrics, m.name) {
			n.metrics = append(n.metrics, m.metric)
		}
	}
	g, err := s.tabulate(n)
	if err != nil {
		return nil, err
	}
	report := newReport(s, "Latency in ms", latencyColumns(s.Request))
	for _, r := range g.sortedRows() {
		if report.Rows = append(report.Rows, latencyRows(s.Request, r)...); len(report.Rows) > maxRows {
			return nil, errTooManyRows()
		}
	}
	percents := s.percents()
	addBars(report, s.Request, "max_ms", percentileName(percents[len(percents)/2]))
	report.Notes = latencyNotes(report.Rows)
	switch {
	case len(report.Rows) > 0:
	case len(g.rows) == 0:
		report.Notes = []string{s.adviceForNoRows()}
	case len(s.Sources)+len(s.Metrics) > 0:
		report.Notes = []string{"No latencies of that source and metric in this window; leave out --source and --metric to see which there are."}
	default:
		report.Notes = []string{"No latencies in this window. Take some with `tokrec probe`, or at every tick with `tokrec record --probe`."}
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
func latencyRows(request Request, r *row) (rows []LatencyRow) {
	var sources []string
	for _, p := range r.probes {
		sources = appendNew(sources, p.Source)
	}
	slices.Sort(sources)
	percents := request.percents()
	for _, source := range sources {
		for _, metric := range probeMetrics() {
			rows = append(rows, probeLatency(r.probes, source, metric, percents))
		}
	}
	for _, metric := range serverMetrics() {
		rows = append(rows, serverLatency(&r.Sum, metric, percents))
	}
	rows = slices.DeleteFunc(rows, func(l LatencyRow) bool {
		isEmpty := l.Count == 0 && (l.Failures == nil || *l.Failures == 0)
		return isEmpty || !passes(request.Sources, l.Source) || !passes(request.Metrics, l.Metric)
	})
	slices.SortStableFunc(rows, func(a, b LatencyRow) int { return cmp.Compare(a.Source, b.Source) })
	for i := range rows {
		l := &rows[i]
		l.Group, l.charted = r.Group, r.charted(l.Percentiles[len(percents)/2].Ms)
		l.chart.scale = l.Source + "\x00" + l.Metric
	}
	return rows
}

func percentileName(percent float64) string { return "p" + strconv.FormatFloat(percent, 'f', -1, 64) }

func latencyColumns(request Request) []column[LatencyRow] {
	type R = LatencyRow
	columns := append(groupColumns[R](request),
		textColumn("source", "Source", func(r *R) string { return r.Source }).key(),
		textColumn("metric", "Metric", func(r *R) string { return r.Metric }).key(),
		countColumn("count", "Count", func(r *R) *int64 { return &r.Count }),
		countColumn("failures", "Failed", func(r *R) *int64 { return r.Failures }),
		floatColumn("mean_ms", "Mean", render.Millis, func(r *R) *float64 { return r.MeanMs }),
	)
	for i, percent := range request.percents() {
		name := percentileName(percent)
		columns = append(columns, newColumn(name+"_ms", name, render.Millis, func(r *R) render.Cell { return r.Percentiles[i].cell() }))
	}
	return append(columns,
		floatColumn("max_ms", "Max", render.Millis, func(r *R) *float64 { return r.MaxMs }),
		newColumn("bounded", "", render.Words, func(r *R) render.Cell {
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

func latencyNotes(rows []LatencyRow) (notes []string) {
	for _, r := range rows {
		for _, p := range r.Percentiles {
			if p.Below || p.Above {
				notes = appendNew(notes, "< and > give the bound of the server's first or last bucket, which is all that is known.")
			}
		}
		if r.Source == store.FromServer {
			notes = appendNew(notes, "Source server is real traffic, probes included, estimated from the server's buckets.")
		} else if *r.Failures > 0 {
			notes = appendNew(notes, "Failed probes are in no percentile; `tokrec query probes` says why they failed.")
		}
	}
	slices.Sort(notes)
	return append(fewSamplesNotes(percentilesOf(rows)), notes...)
}

func percentilesOf(rows []LatencyRow) (percentiles []Percentile) {
	for _, r := range rows {
		percentiles = append(percentiles, r.Percentiles...)
	}
	return percentiles
}
