package query

import (
	"context"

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
	g, err := s.tabulate(needs{
		fields: store.Fields(store.Running, store.Waiting, store.KVCacheBasisPoints, store.Preemptions,
			store.Requests, store.PrefillMs, store.DecodeMs),
		metrics: []store.Metric{store.Queue},
	})
	if err != nil {
		return nil, err
	}
	type R = LoadRow
	report := groupedReport(g, "Load", newLoadRow,
		floatColumn("running_mean", "Running\nmean", render.Rate, func(r *R) *float64 { return r.RunningMean }),
		countColumn("running_max", "max", func(r *R) *int64 { return r.RunningMax }),
		floatColumn("waiting_mean", "Waiting\nmean", render.Rate, func(r *R) *float64 { return r.WaitingMean }),
		countColumn("waiting_max", "max", func(r *R) *int64 { return r.WaitingMax }),
		floatColumn("kv_cache_max", "KV cache\nmax", render.Share, func(r *R) *float64 { return r.KVCacheMax }),
		countColumn("preemptions", "Pre-\nempted", func(r *R) *int64 { return r.Preemptions }).breaking(),
		floatColumn("queue_mean_ms", "Queue\nms", render.Millis, func(r *R) *float64 { return r.QueueMeanMs }),
		floatColumn("prefill_mean_ms", "Prefill\nms", render.Millis, func(r *R) *float64 { return r.PrefillMeanMs }),
		floatColumn("decode_mean_ms", "Decode\nms", render.Millis, func(r *R) *float64 { return r.DecodeMeanMs }),
	)
	addBars(report, s.Request, "kv_cache_max", "Running\nand waiting")
	switch {
	case g.total.targets > 0 && report.Total.RunningMean == nil:
		report.Notes = append(report.Notes, "No reading in this window shows running requests.")
	case g.total.targets > 1:
		report.Notes = append(report.Notes, "Running and waiting are requests on one server; several servers are averaged, not added up.")
	}
	return report, nil
}

func newLoadRow(r *row) LoadRow {
	out := LoadRow{
		Group: r.Group, Preemptions: r.Count(store.Preemptions),
		PrefillMeanMs: r.Ratio(tally.PrefillMsPerRequest), DecodeMeanMs: r.Ratio(tally.DecodeMsPerRequest),
	}
	out.RunningMean, out.RunningMax = r.Gauge(store.Running)
	out.WaitingMean, out.WaitingMax = r.Gauge(store.Waiting)
	if _, basisPoints := r.Gauge(store.KVCacheBasisPoints); basisPoints != nil {
		out.KVCacheMax = knownPer(*basisPoints, 10_000)
	}
	_, _, out.QueueMeanMs = r.Latencies(store.Queue)
	if out.charted = r.charted(out.RunningMean); out.WaitingMean != nil {
		out.chart.length += *out.WaitingMean
	}
	return out
}
