package incident

import "github.com/tokrec/tokrec/store"

// mean is a sum and the number of values in it.
type mean struct{ sum, count float64 }

func (m *mean) add(other mean) {
	m.sum += other.sum
	m.count += other.count
}

func (m *mean) observe(value float64) { m.add(mean{value, 1}) }

// value is NaN with no values, and so fails every comparison.
func (m mean) value() float64 { return m.sum / m.count }

// sample is what a model did in one interval, or in several added up.
type sample struct {
	lengthMs float64
	// known holds the fields that the server reported.
	known store.FieldSet
	// These counts leave probes out.
	requests, failed, uncachedTokens, cachedTokens, generatedTokens, prefillMs, decodeMs float64
	// These are the parts of those counts that a mean must leave out; see [store.UntimedRequests].
	untimedRequests, untimedPromptTokens, untimedGeneratedTokens float64
	// The gauges, over the readings. kvCache is 0 to 1.
	running, waiting, kvCache mean
	// The server's histograms, in ms.
	ttft, itl, e2e, queue, prefill, tpot mean
	// The tick probes: times in ms, and 1 for a failure or else 0.
	probeTTFT, probeTPOT, probeFailures mean
}

func (s *sample) add(other *sample) {
	s.lengthMs += other.lengthMs
	s.known |= other.known
	s.requests += other.requests
	s.failed += other.failed
	s.uncachedTokens += other.uncachedTokens
	s.cachedTokens += other.cachedTokens
	s.generatedTokens += other.generatedTokens
	s.prefillMs += other.prefillMs
	s.decodeMs += other.decodeMs
	s.untimedRequests += other.untimedRequests
	s.untimedPromptTokens += other.untimedPromptTokens
	s.untimedGeneratedTokens += other.untimedGeneratedTokens
	s.running.add(other.running)
	s.waiting.add(other.waiting)
	s.kvCache.add(other.kvCache)
	s.ttft.add(other.ttft)
	s.itl.add(other.itl)
	s.e2e.add(other.e2e)
	s.queue.add(other.queue)
	s.prefill.add(other.prefill)
	s.tpot.add(other.tpot)
	s.probeTTFT.add(other.probeTTFT)
	s.probeTPOT.add(other.probeTPOT)
	s.probeFailures.add(other.probeFailures)
}

// set makes s the sample of an interval.
func (s *sample) set(interval *store.Interval) {
	count := func(f store.Field) float64 { return float64(interval.Values[f]) }
	*s = sample{
		lengthMs: float64(interval.EndMs - interval.StartMs), known: interval.Known,
		requests: count(store.Requests), failed: count(store.Failed), prefillMs: count(store.PrefillMs), decodeMs: count(store.DecodeMs),
		uncachedTokens: count(store.UncachedTokens), cachedTokens: count(store.CachedTokens), generatedTokens: count(store.GenerationTokens),
		untimedRequests: count(store.UntimedRequests), untimedGeneratedTokens: count(store.UntimedGenerationTokens),
		untimedPromptTokens: count(store.UntimedUncachedTokens) + count(store.UntimedCachedTokens),
	}
	if interval.Known.Has(store.Running) {
		s.running.observe(count(store.Running))
	}
	if interval.Known.Has(store.Waiting) {
		s.waiting.observe(count(store.Waiting))
	}
	if interval.Known.Has(store.KVCacheBasisPoints) {
		s.kvCache.observe(count(store.KVCacheBasisPoints) / 10_000)
	}
	if s.promptTokens()+s.generatedTokens == 0 {
		return // the histograms hold only probes
	}
	for i := range interval.Histograms {
		h := &interval.Histograms[i]
		// A sum of 0 is one that the server did not give, except in a queue, where often no request waits.
		hasSum := h.SumMs > 0 || h.SumMs == 0 && h.Metric == store.Queue
		if latency := s.latency(h.Metric); latency != nil && hasSum {
			latency.add(mean{float64(h.SumMs), float64(h.Count())})
		}
	}
}

func (s *sample) latency(metric store.Metric) *mean {
	switch metric {
	case store.TimeToFirstToken:
		return &s.ttft
	case store.InterToken:
		return &s.itl
	case store.EndToEnd:
		return &s.e2e
	case store.Queue:
		return &s.queue
	case store.Prefill:
		return &s.prefill
	case store.PerOutputToken:
		return &s.tpot
	}
	return nil
}

func (s *sample) addProbe(probe *store.Probe) {
	if probe.Error != "" {
		s.probeFailures.observe(1)
		return
	}
	s.probeFailures.observe(0)
	if probe.TTFTUs != store.Unknown {
		s.probeTTFT.observe(float64(probe.TTFTUs) / 1000)
	}
	if probe.TPOTUs != store.Unknown {
		s.probeTPOT.observe(float64(probe.TPOTUs) / 1000)
	}
}

func (s *sample) promptTokens() float64 { return s.uncachedTokens + s.cachedTokens }

// perToken is real traffic's time for each generated token, by the best measure that the server has.
func (s *sample) perToken() mean {
	timedTokens := s.generatedTokens - s.untimedGeneratedTokens
	switch {
	case s.itl.count > 0:
		return s.itl
	case timedTokens <= 0:
		return mean{}
	case s.decodeMs > 0:
		return mean{s.decodeMs, timedTokens}
	case s.tpot.count > 0:
		return mean{s.tpot.value() * timedTokens, timedTokens}
	case s.ttft.count == 0 && s.e2e.sum > s.queue.sum && s.queue.count > 0:
		// TGI times only the queue and the whole request, so this includes prefill.
		return mean{s.e2e.sum - s.queue.sum, s.generatedTokens}
	}
	return mean{}
}

// prefillPerGeneratedToken stands in for each request's prefill time on a server
// that times prefill but counts no requests, as llama.cpp with no log does.
func (s *sample) prefillPerGeneratedToken() mean {
	return onlyIf(!s.known.Has(store.Requests) && s.prefillMs > 0, mean{s.prefillMs, s.generatedTokens})
}
