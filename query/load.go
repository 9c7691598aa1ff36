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

// LoadRow is a row of [Load]. Running, waiting and the KV cache are over the
// row's readings, each of one server at one moment.
type LoadRow struct {
	Group
	RunningMean, WaitingMean *float64
	RunningMax, WaitingMax   *int64
	// KVCacheMax is 0 to 1.
	KVCacheMax  *float64
	Preemptions *int64
	// The mean times of a request's phases.
	QueueMeanMs, PrefillMeanMs, DecodeMeanMs *float64

	charted
}

// Load says how busy the servers were.
func Load(ctx context.Context, db store.DB, r Request) (*Report[LoadRow], error) {
	return view(ctx, db, r, (*scope).load)
}

func (s *scope) load() (*Report[LoadRow], error) {
	table, err := s.aggregate(aggregate.Spec{
		Fields: store.Fields(store.Running, store.Waiting, store.KVCacheBasisPoints, store.Preemptions,
			store.Requests, store.PrefillMs, store.DecodeMs),
		Metrics: []store.Metric{store.Queue},
	})
	if err != nil {
		return nil, err
	}
	type R = LoadRow
	report := groupedReport(s, table, "Load", newLoadRow,
		render.FloatColumn("running_mean", "Running\nmean", render.Rate, func(r *R) *float64 { return r.RunningMean }),
		render.CountColumn("running_max", "max", func(r *R) *int64 { return r.RunningMax }),
		render.FloatColumn("waiting_mean", "Waiting\nmean", render.Rate, func(r *R) *float64 { return r.WaitingMean }),
		render.CountColumn("waiting_max", "max", func(r *R) *int64 { return r.WaitingMax }),
		render.FloatColumn("kv_cache_max", "KV cache\nmax", render.Share, func(r *R) *float64 { return r.KVCacheMax }),
		render.CountColumn("preemptions", "Pre-\nempted", func(r *R) *int64 { return r.Preemptions }).WithBreak(),
		render.FloatColumn("queue_mean_ms", "Queue\nms", render.Millis, func(r *R) *float64 { return r.QueueMeanMs }),
		render.FloatColumn("prefill_mean_ms", "Prefill\nms", render.Millis, func(r *R) *float64 { return r.PrefillMeanMs }),
		render.FloatColumn("decode_mean_ms", "Decode\nms", render.Millis, func(r *R) *float64 { return r.DecodeMeanMs }),
	)
	addBars(report, s.request, "kv_cache_max", "Running\nand waiting")
	switch {
	case table.Total.Targets > 0 && report.Total.RunningMean == nil:
		report.addNotes(notes.New(problem.Unreported, nil, "no reading in this window shows running requests"))
	case table.Total.Targets > 1:
		report.addNotes(notes.New(notes.Method, nil, "running and waiting are requests on one target, with all its replicas; several targets are averaged, not added up"))
	}
	return report, nil
}

func newLoadRow(group Group, r *aggregate.Row) LoadRow {
	out := LoadRow{
		Group: group, Preemptions: r.Count(store.Preemptions),
		PrefillMeanMs: r.Ratio(tally.PrefillMsPerRequest), DecodeMeanMs: r.Ratio(tally.DecodeMsPerRequest),
	}
	out.RunningMean, out.RunningMax = r.Gauge(store.Running)
	out.WaitingMean, out.WaitingMax = r.Gauge(store.Waiting)
	if _, basisPoints := r.Gauge(store.KVCacheBasisPoints); basisPoints != nil {
		out.KVCacheMax = knownPer(*basisPoints, 10_000)
	}
	_, _, out.QueueMeanMs = r.Latencies(store.Queue)
	out.charted = chartOf(r, out.RunningMean)
	if out.WaitingMean != nil {
		out.chart.length += *out.WaitingMean
	}
	return out
}
