package tally

import (
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store"
)

// Ratio names a quotient whose two halves come from the same requests. It is taken
// only over the intervals that have both, and leaves out the requests that were not timed.
type Ratio int

// The ratios.
const (
	PrefillTokensPerSecond Ratio = iota
	DecodeTokensPerSecond
	PromptPerRequest
	GeneratedPerRequest
	PrefillMsPerRequest
	DecodeMsPerRequest
	AcceptedPerDraftToken
	// timedPromptShare corrects PrefillTokensPerSecond where a server tells how long its
	// untimed prompts were, but not how much of them was cached.
	timedPromptShare
	ratioCount
)

type quotient struct{ numerator, denominator int64 }

func (q *quotient) add(other quotient) {
	q.numerator += other.numerator
	q.denominator += other.denominator
}

func (q quotient) value() *float64 {
	if q.denominator <= 0 || q.numerator < 0 {
		return nil
	}
	return new(float64(q.numerator) / float64(q.denominator))
}

const gaugeCount = store.KVCacheBasisPoints - store.Running + 1

// statistics are the figures of a [Sum] that say how a server behaved, not how much it served.
type statistics struct {
	ratios     [ratioCount]quotient
	gaugeMeans [gaugeCount]quotient
	gaugeMaxes [gaugeCount]int64
	// largestContext is 0 if no request record gives one.
	largestContext int64
	// histograms has one entry for each metric and set of bounds.
	// Those with an unknown sum are kept apart, and left out of means.
	histograms []store.Histogram
}

// add adds the part of an interval that falls in a range. part is that part's counts.
func (s *statistics) add(i *store.Interval, within timerange.Range, part *Counts) {
	s.addRatios(i.Known, part)
	for _, h := range i.Histograms {
		s.histogramLike(h).AddPart(h, func(count int64) int64 { return Share(count, i, within.FromMs, within.UntilMs) })
	}
	s.largestContext = max(s.largestContext, i.Values[store.ContextTokensMax])
	if !within.Contains(i.EndMs) {
		return
	}
	for gauge := range gaugeCount {
		if i.Known.Has(store.Running + gauge) {
			s.gaugeMeans[gauge].add(quotient{i.Values[store.Running+gauge], i.Readings})
			s.gaugeMaxes[gauge] = max(s.gaugeMaxes[gauge], i.Values[store.RunningMax+gauge])
		}
	}
}

func (s *statistics) addRatios(known store.FieldSet, part *Counts) {
	add := func(ratio Ratio, top, bottom store.Field, q quotient) {
		if known.Has(top) && known.Has(bottom) {
			s.ratios[ratio].add(q)
		}
	}
	uncached := part.Of(store.UncachedTokens)
	prompt := uncached + part.Of(store.CachedTokens)
	timedPrompt := prompt - part.Of(store.UntimedUncachedTokens) - part.Of(store.UntimedCachedTokens)
	timedGenerated := part.Of(store.GenerationTokens) - part.Of(store.UntimedGenerationTokens)
	timedRequests := part.Of(store.Requests) - part.Of(store.UntimedRequests)
	addPrefill := func(computed, timedPrompt int64) {
		add(PrefillTokensPerSecond, store.UncachedTokens, store.PrefillMs, quotient{computed, part.Of(store.PrefillMs)})
		add(timedPromptShare, store.UncachedTokens, store.PrefillMs, quotient{timedPrompt, prompt})
	}
	switch {
	case known.Has(store.UntimedCachedTokens):
		addPrefill(uncached-part.Of(store.UntimedUncachedTokens), prompt)
	case known.Has(store.UntimedUncachedTokens) && !known.Has(store.CachedTokens):
		// These are whole prompts, so it is unknown how many tokens were computed.
	default:
		addPrefill(uncached, timedPrompt)
	}
	add(DecodeTokensPerSecond, store.GenerationTokens, store.DecodeMs, quotient{timedGenerated, part.Of(store.DecodeMs)})
	add(PromptPerRequest, store.UncachedTokens, store.Requests, quotient{timedPrompt, timedRequests})
	add(GeneratedPerRequest, store.GenerationTokens, store.Requests, quotient{timedGenerated, timedRequests})
	add(PrefillMsPerRequest, store.PrefillMs, store.Requests, quotient{part.Of(store.PrefillMs), timedRequests})
	add(DecodeMsPerRequest, store.DecodeMs, store.Requests, quotient{part.Of(store.DecodeMs), timedRequests})
	add(AcceptedPerDraftToken, store.AcceptedDraftTokens, store.DraftTokens, quotient{part.Of(store.AcceptedDraftTokens), part.Of(store.DraftTokens)})
}

// histogramLike returns the histogram that another is added to. Those with
// no sum are kept apart, so that the others still give a mean.
func (s *statistics) histogramLike(h store.Histogram) *store.Histogram {
	at := slices.IndexFunc(s.histograms, func(own store.Histogram) bool {
		return own.HasBucketsOf(h) && (own.SumMs == store.Unknown) == (h.SumMs == store.Unknown)
	})
	if at < 0 {
		at = len(s.histograms)
		s.histograms = append(s.histograms, h.Empty())
	}
	return &s.histograms[at]
}

func (s *statistics) merge(other *statistics) {
	s.largestContext = max(s.largestContext, other.largestContext)
	for ratio, q := range other.ratios {
		s.ratios[ratio].add(q)
	}
	for gauge, q := range other.gaugeMeans {
		s.gaugeMeans[gauge].add(q)
		s.gaugeMaxes[gauge] = max(s.gaugeMaxes[gauge], other.gaugeMaxes[gauge])
	}
	for _, h := range other.histograms {
		s.histogramLike(h).Add(h)
	}
}

// Ratio returns a ratio, or nil if no interval gives one.
func (s *Sum) Ratio(r Ratio) *float64 {
	if s.statistics == nil {
		return nil
	}
	value := s.statistics.ratios[r].value()
	const msPerSecond = 1000
	switch {
	case value == nil:
		return nil
	case r == DecodeTokensPerSecond:
		return new(*value * msPerSecond)
	case r != PrefillTokensPerSecond:
		return value
	}
	share := s.statistics.ratios[timedPromptShare].value()
	if share == nil {
		return nil // the timed prompts were all counted before these intervals
	}
	return new(*value * *share * msPerSecond)
}

// Gauge returns the mean and the highest of a gauge's readings, or nils if there are none.
func (s *Sum) Gauge(f store.Field) (mean *float64, highest *int64) {
	gauge := f - store.Running
	if s.statistics == nil || s.statistics.gaugeMeans[gauge].denominator == 0 {
		return nil, nil
	}
	return s.statistics.gaugeMeans[gauge].value(), new(s.statistics.gaugeMaxes[gauge])
}

// LargestContext returns the most prompt and output tokens of one request, or nil if no record gives any.
func (s *Sum) LargestContext() *int64 {
	if s.statistics == nil || s.statistics.largestContext == 0 {
		return nil
	}
	return new(s.statistics.largestContext)
}

// Latencies returns the histograms of a metric, with their number of samples and those samples' mean.
func (s *Sum) Latencies(metric store.Metric) (histograms []store.Histogram, count int64, meanMs *float64) {
	if s.statistics == nil {
		return nil, 0, nil
	}
	var mean quotient
	for _, h := range s.statistics.histograms {
		if h.Metric != metric {
			continue
		}
		histograms = append(histograms, h)
		count += h.Count()
		if h.SumMs != store.Unknown {
			mean.add(quotient{h.SumMs, h.Count()})
		}
	}
	return histograms, count, mean.value()
}
