package query

import (
	"math"
	"slices"
	"strings"

	"github.com/montanaflynn/stats"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/quantile"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// Percentile is a latency that a share of the samples do not exceed.
type Percentile struct {
	// Percent is above 0 and up to 100.
	Percent float64
	Ms      *float64
	// Below and Above say that Ms is only a bound: the value fell in a histogram's first or last bucket.
	Below, Above bool
	// Few says that too few samples lie past the percentile to rely on it.
	Few bool
}

func newPercentile(percent float64, samples int64) Percentile {
	return Percentile{Percent: percent, Few: samples > 0 && samples < samplesNeeded(percent)}
}

// samplesNeeded is the least count that puts one sample on the far side of a percentile.
func samplesNeeded(percent float64) int64 {
	if percent == 100 {
		return 1
	}
	const slack, most = 1e-6, 1e18 // 100 - 99.9 is not quite 0.1
	return int64(min(math.Ceil(100/min(percent, 100-percent)-slack), most))
}

// fewSamplesNotes has one note, if any of the percentiles is marked, that says what those need.
func fewSamplesNotes(percentiles []Percentile) []notes.Note {
	var percents []float64
	for _, p := range percentiles {
		if p.Few && p.Ms != nil && !slices.Contains(percents, p.Percent) {
			percents = append(percents, p.Percent)
		}
	}
	if percents == nil {
		return nil
	}
	slices.Sort(percents)
	needs := make([]string, len(percents))
	for i, percent := range percents {
		needs[i] = percentileName(percent) + " needs " + plain.Int(samplesNeeded(percent))
	}
	return []notes.Note{notes.New(notes.FewSamples, nil, "* Too few samples to rely on: "+strings.Join(needs, ", "))}
}

func (p Percentile) cell() render.Cell {
	cell := render.FloatCell(p.Ms)
	if p.Below {
		cell.Before = "<"
	} else if p.Above {
		cell.Before = ">"
	}
	if p.Few && cell.Known {
		cell.After = "*"
	}
	return cell
}

type probeMetric struct {
	name string
	us   func(*store.Probe) int64
}

// probeMetrics lists TTFT first.
func probeMetrics() []probeMetric {
	return []probeMetric{
		{"ttft", func(p *store.Probe) int64 { return p.TTFTUs }},
		{"tpot", func(p *store.Probe) int64 { return p.TPOTUs }},
		{"e2e", func(p *store.Probe) int64 { return p.EndToEndUs }},
		{"max_gap", func(p *store.Probe) int64 { return p.MaxGapUs }},
	}
}

type serverMetric struct {
	name   string
	metric store.Metric
}

// serverMetrics lists TTFT first.
func serverMetrics() []serverMetric {
	return []serverMetric{{"ttft", store.TimeToFirstToken}, {"itl", store.InterToken}, {"e2e", store.EndToEnd}, {"queue", store.Queue}}
}

// probeLatency interpolates linearly at rank (n-1)p, over the successes.
func probeLatency(probes []*store.Probe, source string, metric probeMetric, percents []float64) LatencyRow {
	out := LatencyRow{Source: source, Metric: metric.name, Failures: new(int64)}
	var samplesMs stats.Float64Data
	for _, p := range probes {
		switch {
		case p.Source != source:
		case p.Error != "":
			*out.Failures++
		case metric.us(p) != store.Unknown:
			samplesMs = append(samplesMs, float64(metric.us(p))/1000)
		}
	}
	slices.Sort(samplesMs)
	out.Count = int64(len(samplesMs))
	// stats fails only for no samples, of which all is unknown.
	orNil := func(value float64, err error) *float64 {
		if err != nil {
			return nil
		}
		return &value
	}
	out.MeanMs, out.MaxMs = orNil(samplesMs.Mean()), orNil(samplesMs.Max())
	for _, percent := range percents {
		p := newPercentile(percent, out.Count)
		p.Ms = orNil(samplesMs.Percentile(percent))
		out.Percentiles = append(out.Percentiles, p)
	}
	return out
}

func serverLatency(sum *tally.Sum, metric serverMetric, percents []float64) LatencyRow {
	out := LatencyRow{Source: store.FromServer, Metric: metric.name}
	var histograms []store.Histogram
	histograms, out.Count, out.MeanMs = sum.Latencies(metric.metric)
	for _, percent := range percents {
		p := newPercentile(percent, out.Count)
		if ms, side, ok := quantile.Estimate(histograms, percent/100); ok {
			p.Ms, p.Below, p.Above = &ms, side == quantile.Below, side == quantile.Above
		}
		out.Percentiles = append(out.Percentiles, p)
	}
	return out
}

func countFailures(probes []*store.Probe) (failures int) {
	for _, p := range probes {
		if p.Error != "" {
			failures++
		}
	}
	return failures
}
