package incident

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tokrec/tokrec/store"
)

// This file simulates a server request by request: a first-come queue, a limited
// number of slots, one prompt computed at a time, and decoding that slows with
// the batch and with the prompts beside it. It knows nothing of the detector.

const (
	weekStartMs = 1_799_971_200_000 // a midnight in UTC
	tickSeconds = 300
	daySeconds  = 24 * 3600
	weekTicks   = 7 * daySeconds / tickSeconds
)

// engine says which of the simulated figures a server shows.
type engine struct {
	name    string
	fields  store.FieldSet
	metrics []store.Metric
	slots   int
}

func engines() []engine {
	common := store.Fields(store.UncachedTokens, store.GenerationTokens, store.Running, store.Waiting)
	cached := store.Fields(store.CachedTokens)
	requests := store.Fields(store.Requests)
	workTime := store.Fields(store.PrefillMs, store.DecodeMs)
	streaming := []store.Metric{store.TimeToFirstToken, store.InterToken, store.EndToEnd, store.Queue}
	return []engine{
		{"vLLM", common | cached | requests | workTime, streaming, 12},
		{"SGLang", common | cached | requests, streaming, 12},
		{"TGI", common | requests, []store.Metric{store.EndToEnd, store.Queue}, 12},
		{"llama.cpp with a log", common | cached | requests | workTime, []store.Metric{store.Prefill, store.PerOutputToken, store.EndToEnd}, 4},
		{"llama.cpp with no log", common | cached | workTime, nil, 4},
	}
}

// plant is a fault that is put into a week. Times are seconds from the week's start.
type plant struct {
	cause       Cause
	from, until float64
	// size is the load in capacities for MoreTraffic, the share of hits kept for CacheMisses, and otherwise a factor.
	size float64
}

// week is one server's simulated week.
type week struct {
	engine    engine
	rng       *rand.Rand
	hasProbes bool
	plants    []plant

	// The server's speed, in seconds.
	secondsPerPromptToken, secondsPerToken float64
	// The workload: medians of tokens, the mean share of a prompt that is cached, and the peak's share of the capacity.
	promptTokens, outputTokens, cachedShare, peakLoad float64

	slotsFreeAt  []float64
	prefillEndAt float64
	// recentPrefill is the seconds of prefill in about the last minute, as of prefillEndAt.
	recentPrefill float64

	intervals []store.Interval
	probes    []store.Probe
}

func newWeek(seed uint64, e engine, hasProbes bool) *week {
	w := &week{engine: e, rng: rand.New(rand.NewPCG(seed, 13)), hasProbes: hasProbes, slotsFreeAt: make([]float64, e.slots)}
	w.secondsPerPromptToken = w.between(0.1, 0.4) / 1000
	w.secondsPerToken = w.between(20, 45) / 1000
	w.promptTokens = w.between(2000, 6000)
	w.outputTokens = w.between(200, 400)
	w.cachedShare = w.between(0.75, 0.9)
	w.peakLoad = w.between(0.2, 0.4)
	return w
}

func (w *week) between(low, high float64) float64 { return low + (high-low)*w.rng.Float64() }

func (w *week) logNormal(sigma float64) float64 { return math.Exp(sigma * w.rng.NormFloat64()) }

// plantEachCause puts one fault of each cause on a day of its own after the
// first, at any time of day, for 30 minutes to 4 hours.
func (w *week) plantEachCause() {
	sizes := []plant{
		{cause: MoreTraffic, size: w.between(1.1, 2)},
		{cause: LongerPrompts, size: w.between(5, 12)},
		{cause: CacheMisses, size: w.between(0, 0.1)},
		{cause: SlowerServer, size: w.between(3.5, 10)},
	}
	for i, day := range w.rng.Perm(6)[:len(sizes)] {
		p := sizes[i]
		length := w.between(0.5, 4) * 3600
		p.from = float64((1+day)*daySeconds) + w.between(0, daySeconds-length-3600)
		p.until = p.from + length
		w.plants = append(w.plants, p)
	}
}

// planted returns the size of the fault of a cause at a time, or else otherwise.
func (w *week) planted(cause Cause, at, otherwise float64) float64 {
	for _, p := range w.plants {
		if p.cause == cause && at >= p.from && at < p.until {
			return p.size
		}
	}
	return otherwise
}

// capacity is about the most requests a second that the server can finish.
func (w *week) capacity() float64 {
	const meanOverMedian, slowdownWhenFull = 1.4, 1.8
	return float64(w.engine.slots) / (w.outputTokens * meanOverMedian * w.secondsPerToken * slowdownWhenFull)
}

// run plays the week: an office's days with quiet nights and two quiet days, and a few bursts a day.
func (w *week) run() {
	// Above this share of the capacity requests do queue for seconds, which is an incident and no false one.
	const highestOrdinaryLoad = 0.6
	w.makeIntervals()
	firstQuietDay := w.rng.IntN(7)
	var dayFactor, burstUntil, burstFactor float64
	for minute := range weekTicks * tickSeconds / 60 {
		start := float64(60 * minute)
		if minute%1440 == 0 {
			dayFactor = w.logNormal(0.15)
			if (minute/1440-firstQuietDay+7)%7 < 2 {
				dayFactor *= 0.4
			}
		}
		if start >= burstUntil {
			burstFactor = 1
			if w.rng.Float64() < 6.0/1440 {
				burstFactor = w.between(1.3, 2)
				burstUntil = start + w.between(3, 20)*60
			}
		}
		if w.hasProbes && 60*minute%tickSeconds == 0 {
			w.probe(start)
		}
		hoursFromPeak := math.Mod(start, daySeconds)/3600 - 14
		load := w.peakLoad * (0.08 + dayFactor*math.Exp(-hoursFromPeak*hoursFromPeak/18)) * burstFactor
		load = min(load, highestOrdinaryLoad)
		perSecond := w.capacity() * w.planted(MoreTraffic, start, load)
		for at := start + w.rng.ExpFloat64()/perSecond; at < start+60; at += w.rng.ExpFloat64() / perSecond {
			w.request(at)
		}
	}
}

func (w *week) makeIntervals() {
	boundsNs := []int64{1e9} // the detector reads only a histogram's sum and count
	w.intervals = make([]store.Interval, weekTicks)
	histograms := make([]store.Histogram, weekTicks*len(w.engine.metrics))
	counts := make([]int64, 2*len(histograms))
	for i := range histograms {
		histograms[i] = store.Histogram{Metric: w.engine.metrics[i%len(w.engine.metrics)], BoundsNs: boundsNs, Counts: counts[2*i : 2*i+2]}
	}
	for i := range w.intervals {
		interval := &w.intervals[i]
		interval.Model = "m"
		interval.StartMs = weekStartMs + int64(i)*tickSeconds*1000
		interval.EndMs = interval.StartMs + tickSeconds*1000
		interval.Known = w.engine.fields
		interval.Histograms = histograms[i*len(w.engine.metrics) : (i+1)*len(w.engine.metrics)]
	}
}

// timing is when a request left the queue, gave its first token and ended.
type timing struct{ started, firstToken, ended float64 }

// serve runs a request that arrives after all earlier ones. Its client gives up after two minutes in the queue.
func (w *week) serve(at, computedTokens, outputTokens float64) (t timing, served bool) {
	const patienceSeconds, overheadSeconds = 120, 0.03
	slot := slices.Index(w.slotsFreeAt, slices.Min(w.slotsFreeAt))
	gotSlot := max(at, w.slotsFreeAt[slot])
	t.started = max(gotSlot, w.prefillEndAt)
	if t.started-at > patienceSeconds {
		w.addToGauge(store.Waiting, at, at+patienceSeconds)
		return t, false
	}
	var busySlots float64
	for _, freeAt := range w.slotsFreeAt {
		if freeAt > t.started {
			busySlots++
		}
	}
	slowness := w.planted(SlowerServer, t.started, 1) * w.logNormal(0.1)
	t.firstToken = t.started + slowness*(overheadSeconds+computedTokens*w.secondsPerPromptToken)
	w.recentPrefill *= math.Exp((w.prefillEndAt - t.firstToken) / 60)
	crowding := (1 + 0.8*busySlots/float64(len(w.slotsFreeAt))) / (1 - min(w.recentPrefill/60, 0.6))
	t.ended = t.firstToken + slowness*crowding*w.secondsPerToken*(outputTokens-1)
	w.recentPrefill += t.firstToken - t.started
	w.prefillEndAt = t.firstToken
	w.slotsFreeAt[slot] = t.ended

	w.addToGauge(store.Waiting, at, gotSlot)
	w.addToGauge(store.Running, gotSlot, t.ended)
	w.observe(store.TimeToFirstToken, t.firstToken, t.firstToken-at, 1)
	w.observe(store.InterToken, t.ended, t.ended-t.firstToken, outputTokens-1)
	w.observe(store.Queue, t.ended, t.started-at, 1)
	w.observe(store.EndToEnd, t.ended, t.ended-at, 1)
	w.observe(store.Prefill, t.ended, t.firstToken-t.started, 1)
	w.observe(store.PerOutputToken, t.ended, (t.ended-t.firstToken)/(outputTokens-1), 1)
	return t, true
}

func (w *week) request(at float64) {
	prompt := min(w.promptTokens*w.logNormal(0.8)*w.planted(LongerPrompts, at, 1), 128_000)
	output := 2 + math.Floor(min(w.outputTokens*w.logNormal(0.8), 4000))
	// One request in twenty begins a conversation, and finds nothing in the cache.
	var cached float64
	if w.rng.Float64() > 0.05 {
		missed := (1 - w.cachedShare/0.95) * w.between(0, 2)
		cached = prompt * (1 - missed) * w.planted(CacheMisses, at, 1)
	}
	t, served := w.serve(at, prompt-cached, output)
	if !served {
		return
	}
	if w.engine.fields.Has(store.CachedTokens) {
		w.count(store.CachedTokens, t.firstToken, cached)
		prompt -= cached
	}
	w.count(store.UncachedTokens, t.firstToken, prompt)
	w.count(store.GenerationTokens, t.ended, output)
	w.count(store.Requests, t.ended, 1)
	w.count(store.PrefillMs, t.ended, 1000*(t.firstToken-t.started))
	w.count(store.DecodeMs, t.ended, 1000*(t.ended-t.firstToken))
}

func (w *week) probe(at float64) {
	const promptTokens, outputTokens, timeoutSeconds = 30, 16, 30
	probe := store.Probe{AtMs: weekStartMs + int64(1000*at), Source: store.FromTick, Model: "m", Error: "timeout"}
	if t, served := w.serve(at, promptTokens, outputTokens); served && t.ended-at < timeoutSeconds {
		probe.Error = ""
		probe.TTFTUs = int64(1e6 * (t.firstToken - at))
		probe.TPOTUs = int64(1e6 * (t.ended - t.firstToken) / (outputTokens - 1))
	}
	w.probes = append(w.probes, probe)
}

func (w *week) count(field store.Field, at, n float64) {
	if tick := int(at / tickSeconds); tick < weekTicks && w.engine.fields.Has(field) {
		w.intervals[tick].Add(field, int64(n))
	}
}

// addToGauge counts a request at each reading between two times.
func (w *week) addToGauge(field store.Field, from, until float64) {
	for tick := int(from / tickSeconds); tick < min(int(until/tickSeconds), weekTicks); tick++ {
		w.intervals[tick].Add(field, 1)
	}
}

func (w *week) observe(metric store.Metric, at, sumSeconds, count float64) {
	tick := int(at / tickSeconds)
	if nth := slices.Index(w.engine.metrics, metric); nth >= 0 && tick < weekTicks {
		histogram := &w.intervals[tick].Histograms[nth]
		histogram.SumMs += int64(math.Ceil(1000 * sumSeconds))
		histogram.Counts[0] += int64(count)
	}
}
