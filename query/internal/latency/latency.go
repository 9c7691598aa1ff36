// Package latency works out a row's latencies, from its probes and from the server's histograms.
package latency

import (
	"cmp"
	"slices"

	"github.com/montanaflynn/stats"

	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/quantile"
	"github.com/tokrec/tokrec/store"
)

// The metrics that other packages ask for by name.
const (
	TTFT    = "ttft"
	Prefill = "prefill"
	ITL     = "itl"
	TPOT    = "tpot"
)

// Stats are the figures of one metric from one source, as in query.LatencyRow.
type Stats struct {
	Source, Metric string
	Count          int64
	Failures       *int64
	MeanMs, MaxMs  *float64
	Percentiles    []Percentile
}

// probeMetrics and serverMetrics are in the order in which reports list them.
var probeMetrics = [...]struct {
	name string
	us   func(*store.Probe) int64
}{
	{TTFT, func(p *store.Probe) int64 { return p.TTFTUs }},
	{TPOT, func(p *store.Probe) int64 { return p.TPOTUs }},
	{"e2e", func(p *store.Probe) int64 { return p.EndToEndUs }},
	{"max_gap", func(p *store.Probe) int64 { return p.MaxGapUs }},
}

var serverMetrics = [...]struct {
	name      string
	histogram store.Metric
}{
	{TTFT, store.TimeToFirstToken},
	{Prefill, store.Prefill},
	{ITL, store.InterToken},
	{TPOT, store.PerOutputToken},
	{"e2e", store.EndToEnd},
	{"queue", store.Queue},
}

// Histograms returns the histograms behind the server's metrics that match a pattern, or all for no pattern.
func Histograms(patterns ...string) (histograms []store.Metric) {
	for _, metric := range serverMetrics {
		if wildcard.MatchAny(patterns, metric.name) {
			histograms = append(histograms, metric.histogram)
		}
	}
	return histograms
}

// All returns the stats of each source and metric that has samples or failures, in the order of [Sources].
func All(row *aggregate.Row, percents []float64) (all []Stats) {
	for _, source := range Sources(row.Probes) {
		if source == store.FromServer {
			for _, metric := range serverMetrics {
				all = append(all, ofHistogram(row, metric.name, metric.histogram, percents))
			}
			continue
		}
		for _, metric := range probeMetrics {
			all = append(all, ofProbes(row.Probes, source, metric.name, metric.us, percents))
		}
	}
	return slices.DeleteFunc(all, func(s Stats) bool { return s.Count == 0 && (s.Failures == nil || *s.Failures == 0) })
}

// Sources returns the labels of the runs of `tokrec probe` in the order in which they
// were first made, so that "before" stands above "after"; then the server and the ticks.
func Sources(probes []*store.Probe) (sources []string) {
	firstMs := map[string]int64{}
	for _, probe := range probes {
		if probe.Source == store.FromTick {
			continue
		}
		earliestMs, seen := firstMs[probe.Source]
		if !seen {
			sources = append(sources, probe.Source)
		}
		if !seen || probe.AtMs < earliestMs {
			firstMs[probe.Source] = probe.AtMs
		}
	}
	slices.SortStableFunc(sources, func(a, b string) int { return cmp.Compare(firstMs[a], firstMs[b]) })
	return append(sources, store.FromServer, store.FromTick)
}

// Of returns the stats of one source and metric. They have no samples if the source has no such metric.
func Of(row *aggregate.Row, source, metric string, percents []float64) Stats {
	for _, m := range serverMetrics {
		if source == store.FromServer && m.name == metric {
			return ofHistogram(row, metric, m.histogram, percents)
		}
	}
	for _, m := range probeMetrics {
		if m.name == metric {
			return ofProbes(row.Probes, source, metric, m.us, percents)
		}
	}
	return ofProbes(nil, source, metric, nil, percents)
}

// OfTraffic is [Of] for the server, but has no samples where the server served nothing but probes.
func OfTraffic(row *aggregate.Row, metric string, percents []float64) Stats {
	if row.Tokens() == 0 {
		row = &aggregate.Row{}
	}
	return Of(row, store.FromServer, metric, percents)
}

// FirstToken returns the wait for the first token that best says what users met: real
// traffic's, else its prefill time, else that of tick probes, else that of manual ones.
func FirstToken(row *aggregate.Row, percents []float64) Stats {
	for _, metric := range []string{TTFT, Prefill} {
		if found := OfTraffic(row, metric, percents); found.Count > 0 {
			return found
		}
	}
	if found := Of(row, store.FromTick, TTFT, percents); found.Count > 0 {
		return found
	}
	return Of(row, store.FromManual, TTFT, percents)
}

// ofProbes interpolates linearly at rank (n-1)p, over the successes.
func ofProbes(probes []*store.Probe, source, metric string, us func(*store.Probe) int64, percents []float64) Stats {
	out := Stats{Source: source, Metric: metric, Failures: new(int64)}
	var samplesMs stats.Float64Data
	for _, p := range probes {
		switch {
		case p.Source != source:
		case p.Error != "":
			*out.Failures++
		case us(p) != store.Unknown:
			samplesMs = append(samplesMs, float64(us(p))/1000)
		}
	}
	slices.Sort(samplesMs)
	out.Count = int64(len(samplesMs))
	out.MeanMs = nilIfNoSamples(samplesMs.Mean())
	out.MaxMs = nilIfNoSamples(samplesMs.Max())
	for _, percent := range percents {
		p := newPercentile(percent, out.Count)
		p.Ms = nilIfNoSamples(samplesMs.Percentile(percent))
		out.Percentiles = append(out.Percentiles, p)
	}
	return out
}

// nilIfNoSamples takes a result of the stats package, which fails only for no samples.
func nilIfNoSamples(value float64, err error) *float64 {
	if err != nil {
		return nil
	}
	return &value
}

func ofHistogram(row *aggregate.Row, metric string, histogram store.Metric, percents []float64) Stats {
	histograms, count, meanMs := row.Latencies(histogram)
	out := Stats{Source: store.FromServer, Metric: metric, Count: count, MeanMs: meanMs}
	for _, percent := range percents {
		p := newPercentile(percent, count)
		if ms, side, ok := quantile.Estimate(histograms, percent/100); ok {
			p.Ms = &ms
			p.Below = side == quantile.Below
			p.Above = side == quantile.Above
		}
		out.Percentiles = append(out.Percentiles, p)
	}
	return out
}
