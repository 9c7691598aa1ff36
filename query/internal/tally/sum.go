// Package tally adds intervals up, spreading each evenly over its time.
package tally

import (
	"math/bits"
	"slices"

	"github.com/tokrec/tokrec/store"
)

// Share returns the part of an interval's count that falls in [fromMs, untilMs).
// It is the difference of a running total in whole numbers, so the parts of any
// split add up exactly. An interval of no length lies wholly at its end.
func Share(count int64, i *store.Interval, fromMs, untilMs int64) int64 {
	if fromMs <= i.StartMs && i.EndMs < untilMs {
		return count
	}
	return before(count, i, untilMs) - before(count, i, fromMs)
}

func before(count int64, i *store.Interval, timeMs int64) int64 {
	switch {
	case timeMs <= i.StartMs || count <= 0:
		return 0
	case timeMs >= i.EndMs:
		return count
	}
	high, low := bits.Mul64(uint64(count), uint64(timeMs-i.StartMs))
	quotient, _ := bits.Div64(high, low, uint64(i.EndMs-i.StartMs))
	return int64(quotient)
}

// Ratio names a quotient that is taken only over the intervals that have both its parts.
type Ratio int

// The ratios.
const (
	PrefillTokensPerMs Ratio = iota
	DecodeTokensPerMs
	UncachedPerRequest
	CachedPerRequest
	GeneratedPerRequest
	PrefillMsPerRequest
	DecodeMsPerRequest
	ratioCount
)

func (r Ratio) fields() (numerator, denominator store.Field) {
	switch r {
	case PrefillTokensPerMs:
		return store.UncachedTokens, store.PrefillMs
	case DecodeTokensPerMs:
		return store.GenerationTokens, store.DecodeMs
	case UncachedPerRequest:
		return store.UncachedTokens, store.Requests
	case CachedPerRequest:
		return store.CachedTokens, store.Requests
	case GeneratedPerRequest:
		return store.GenerationTokens, store.Requests
	case PrefillMsPerRequest:
		return store.PrefillMs, store.Requests
	}
	return store.DecodeMs, store.Requests
}

type quotient struct{ numerator, denominator int64 }

func (q *quotient) add(other quotient) {
	q.numerator += other.numerator
	q.denominator += other.denominator
}

func (q quotient) value() *float64 {
	if q.denominator == 0 {
		return nil
	}
	return new(float64(q.numerator) / float64(q.denominator))
}

const gaugeCount = store.KVCacheBasisPoints - store.Running + 1

// Sum is what some intervals, or parts of them, add up to.
type Sum struct {
	// Known are the fields that some interval has, and Lacking those that some interval with tokens has not.
	Known, Lacking store.FieldSet
	Counts         [store.Preemptions + 1]int64
	ProbeTokens    int64
	Restarts       int64
	// Histograms has one entry for each metric and set of bounds.
	Histograms []store.Histogram

	ratios     [ratioCount]quotient
	gaugeMeans [gaugeCount]quotient
	gaugeMaxes [gaugeCount]int64
}

// Part is the counts of an interval that fall in a stretch.
type Part [store.Preemptions + 1]int64

// Tokens returns the prompt and generation tokens.
func (p *Part) Tokens() int64 {
	return p[store.UncachedTokens] + p[store.CachedTokens] + p[store.GenerationTokens]
}

// Add adds the part of an interval that falls in [fromMs, untilMs), and returns that part.
func (s *Sum) Add(i *store.Interval, fromMs, untilMs int64, includeProbes bool) (part Part) {
	for f := store.UncachedTokens; f <= store.Preemptions; f++ {
		if !i.Known.Has(f) {
			continue
		}
		part[f] = Share(i.Values[f], i, fromMs, untilMs)
		if ofProbes, ok := f.OfProbes(); ok && i.Values[ofProbes] != 0 {
			probed := Share(i.Values[ofProbes], i, fromMs, untilMs)
			if f <= store.GenerationTokens {
				s.ProbeTokens += probed
			}
			if includeProbes {
				part[f] += probed
			}
		}
		s.Counts[f] += part[f]
	}
	s.Known |= i.Known
	if part.Tokens() > 0 {
		s.Lacking |= ^i.Known
	}
	for r := range ratioCount {
		// A prompt with no cached part known is whole all the same.
		if numerator, denominator := r.fields(); i.Known.Has(denominator) && (i.Known.Has(numerator) || r == CachedPerRequest && i.Known.Has(store.UncachedTokens)) {
			s.ratios[r].add(quotient{part[numerator], part[denominator]})
		}
	}
	for _, h := range i.Histograms {
		s.addHistogram(h, func(count int64) int64 { return Share(count, i, fromMs, untilMs) })
	}
	if fromMs <= i.EndMs && i.EndMs < untilMs {
		s.addReading(i)
	}
	return part
}

func (s *Sum) addReading(i *store.Interval) {
	s.Restarts += i.Values[store.Restarts]
	for g := range gaugeCount {
		if i.Known.Has(store.Running + g) {
			s.gaugeMeans[g].add(quotient{i.Values[store.Running+g], i.Readings})
			s.gaugeMaxes[g] = max(s.gaugeMaxes[g], i.Values[store.RunningMax+g])
		}
	}
}

func (s *Sum) addHistogram(h store.Histogram, share func(int64) int64) {
	at := slices.IndexFunc(s.Histograms, func(own store.Histogram) bool {
		return own.Metric == h.Metric && slices.Equal(own.BoundsNs, h.BoundsNs)
	})
	if at < 0 {
		at = len(s.Histograms)
		s.Histograms = append(s.Histograms, store.Histogram{Metric: h.Metric, BoundsNs: h.BoundsNs, Counts: make([]int64, len(h.Counts))})
	}
	var taken int64
	for bucket, count := range h.Counts {
		count = share(count)
		s.Histograms[at].Counts[bucket] += count
		taken += count
	}
	// The sum follows the samples, not the time, so that a cut leaves the mean as it was.
	if taken > 0 {
		s.Histograms[at].SumMs += int64(float64(h.SumMs)*float64(taken)/float64(h.Count()) + 0.5)
	}
}

// Merge adds another sum.
func (s *Sum) Merge(other *Sum) {
	s.Known, s.Lacking = s.Known|other.Known, s.Lacking|other.Lacking
	s.ProbeTokens += other.ProbeTokens
	s.Restarts += other.Restarts
	for f, count := range other.Counts {
		s.Counts[f] += count
	}
	for r, q := range other.ratios {
		s.ratios[r].add(q)
	}
	for g, q := range other.gaugeMeans {
		s.gaugeMeans[g].add(q)
		s.gaugeMaxes[g] = max(s.gaugeMaxes[g], other.gaugeMaxes[g])
	}
	for _, h := range other.Histograms {
		s.addHistogram(h, func(count int64) int64 { return count })
	}
}

// Count returns a field's sum, or nil if it is unknown.
func (s *Sum) Count(f store.Field) *int64 {
	if !s.Known.Has(f) {
		return nil
	}
	return new(s.Counts[f])
}

// PromptTokens returns the whole prompt, or nil if it is unknown.
func (s *Sum) PromptTokens() *int64 {
	if !s.Known.Has(store.UncachedTokens) {
		return nil
	}
	return new(s.Counts[store.UncachedTokens] + s.Counts[store.CachedTokens])
}

// Tokens returns the prompt and generation tokens that are known.
func (s *Sum) Tokens() int64 { return (*Part)(&s.Counts).Tokens() }

// Ratio returns a ratio, or nil if no interval gives one.
func (s *Sum) Ratio(r Ratio) *float64 { return s.ratios[r].value() }

// Gauge returns the mean and the highest of a gauge's readings, or nils if there are none.
func (s *Sum) Gauge(f store.Field) (mean *float64, highest *int64) {
	if mean = s.gaugeMeans[f-store.Running].value(); mean == nil {
		return nil, nil
	}
	return mean, new(s.gaugeMaxes[f-store.Running])
}

// Latencies returns the histograms of a metric, with their number of samples and those samples' mean.
func (s *Sum) Latencies(metric store.Metric) (histograms []store.Histogram, count int64, meanMs *float64) {
	var mean quotient
	for _, h := range s.Histograms {
		if h.Metric == metric {
			histograms = append(histograms, h)
			mean.add(quotient{h.SumMs, h.Count()})
		}
	}
	return histograms, mean.denominator, mean.value()
}
