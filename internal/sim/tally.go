package sim

import "time"

// Finish is why a request ended.
type Finish int

// The finish reasons.
const (
	FinishStop Finish = iota
	FinishLength
	FinishAbort
)

func (f Finish) String() string { return [...]string{"stop", "length", "abort"}[f] }

// Request is one request that a server has served. Cached is part of Prompt.
type Request struct {
	Prompt, Cached, Generation int64
	Finish                     Finish
	Queue, Prefill, Decode     time.Duration
	Preemptions                int64
	Streamed                   bool
}

// Counters are counts as the ledger defines them for an engine. Prompt includes
// Cached, except on old llama.cpp, which counts only computed tokens. Cached is
// 0 where the engine does not report it. Old llama.cpp and TGI lose the output
// of an aborted request, and TGI does not count it among Requests.
type Counters struct{ Prompt, Cached, Generation, Requests int64 }

// Plus returns the sum of c and d.
func (c Counters) Plus(d Counters) Counters {
	return Counters{c.Prompt + d.Prompt, c.Cached + d.Cached, c.Generation + d.Generation, c.Requests + d.Requests}
}

type histogram struct {
	bounds []float64
	counts []int64 // not cumulative; the last is +Inf
	count  int64
	sum    float64
}

func newHistogram(bounds []float64) histogram {
	return histogram{bounds: bounds, counts: make([]int64, len(bounds)+1)}
}

func (h *histogram) observe(value float64, times int64) {
	i := 0
	for i < len(h.bounds) && value > h.bounds[i] {
		i++
	}
	h.counts[i] += times
	h.count += times
	h.sum += value * float64(times)
}

// tally is what one set of labels has counted. A request passes through begin,
// generate and end; the engines differ in the stage at which a counter moves.
type tally struct {
	Counters
	engine                                 Engine
	reportsCached                          bool
	labels                                 string
	finished                               [FinishAbort + 1]int64
	preemptions                            int64
	steps                                  int64 // tokens generated, also by requests that have not ended
	ttft, itl, e2e, queue, prefill, decode histogram
	promptSize, generationSize             histogram
}

func newTally(e Engine, labels string) *tally {
	ttft, itl, e2e := e.latencyBounds()
	sizes := []float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000}
	return &tally{
		engine: e, labels: labels, reportsCached: e.Families().Cached != "",
		ttft: newHistogram(ttft), itl: newHistogram(itl), e2e: newHistogram(e2e),
		queue: newHistogram(e2e), prefill: newHistogram(e2e), decode: newHistogram(e2e),
		promptSize: newHistogram(sizes), generationSize: newHistogram(sizes),
	}
}

// begin counts what an engine counts at the first token.
func (t *tally) begin(r *Request) {
	t.ttft.observe((r.Queue + r.Prefill).Seconds(), 1)
	if t.engine != SGLang {
		t.addPrompt(r)
	}
}

func (t *tally) addPrompt(r *Request) {
	computedOrAll := r.Prompt
	if t.engine == LlamaCppOld {
		computedOrAll -= r.Cached
	}
	t.Prompt += computedOrAll
	if t.reportsCached {
		t.Cached += r.Cached
	}
	t.promptSize.observe(float64(r.Prompt), 1)
}

func (t *tally) generate(tokens int64) {
	t.steps += tokens
	if t.engine.isVLLM() {
		t.Generation += tokens
	}
}

// end counts what an engine counts when a request ends.
func (t *tally) end(r *Request) {
	t.finished[r.Finish]++
	t.preemptions += r.Preemptions
	t.prefill.observe(r.Prefill.Seconds(), 1)
	aborted := r.Finish == FinishAbort
	if aborted && t.engine == TGI {
		return
	}
	t.Requests++
	if aborted && t.engine == LlamaCppOld {
		return
	}
	if t.engine == SGLang {
		t.addPrompt(r)
	}
	if !t.engine.isVLLM() {
		t.Generation += r.Generation
	}
	t.generationSize.observe(float64(r.Generation), 1)
	t.queue.observe(r.Queue.Seconds(), 1)
	t.decode.observe(r.Decode.Seconds(), 1)
	t.e2e.observe((r.Queue + r.Prefill + r.Decode).Seconds(), 1)
	if gaps := r.Generation - 1; gaps > 0 {
		// One gap in 32 waits for another request's prefill; the mean is kept.
		mean := r.Decode.Seconds() / float64(gaps)
		stalls := gaps / 32
		t.itl.observe(4*mean, stalls)
		t.itl.observe(mean*float64(gaps-4*stalls)/float64(gaps-stalls), gaps-stalls)
	}
}
