package requestlog

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/store"
)

// maxUsages bounds a tally's memory. Further models are counted as Several.
const maxUsages = 1000

// Tally adds up request records by model, in memory that does not grow with their number.
type Tally struct {
	// Usages are in the order of their first requests.
	Usages []*Usage
	// Started lists the models for which a new process started.
	Started []string
	// Rewound says that a task had a number that its process has long passed, as in old lines.
	// Without counters, such tasks are left out.
	Rewound bool
}

// Usage is the sum of one model's requests.
type Usage struct {
	Model     string
	ModelFile string
	// Superseded says that a later process has started in place of those that served these requests.
	Superseded bool

	Counted      Tokens
	MaybeCounted Tokens
	// WasOpen is the part of those two that is from requests which were open at the last read.
	WasOpen Tokens
	// NotUnderstood is the number of requests whose token counts were not understood.
	NotUnderstood int64

	counts         store.Interval
	largestContext int64
	prefill        latencies
	decode         time.Duration
	perStep        latencies
	whole          latencies
}

// Add counts one request.
func (t *Tally) Add(r Request) {
	u := t.usageOf(r.Model, r.ModelFile, false)
	u.Counted = u.Counted.Plus(r.Counted)
	u.MaybeCounted = u.MaybeCounted.Plus(r.MaybeCounted)
	if r.WasOpen {
		u.WasOpen = u.WasOpen.Plus(r.Counted).Plus(r.MaybeCounted)
	}
	u.counts.Add(store.UncachedTokens, r.UncachedTokens)
	u.counts.Add(store.GenerationTokens, r.GenerationTokens)
	u.counts.Add(store.EstimatedTokens, r.EstimatedTokens)
	if !r.CachedUnknown {
		u.counts.Add(store.CachedTokens, r.CachedTokens)
	}
	if r.NotUnderstood {
		u.NotUnderstood++
	}
	u.largestContext = max(u.largestContext, r.ContextTokens)
	if r.Timed {
		u.decode += r.Decode
		u.counts.Add(store.UntimedUncachedTokens, r.UncachedTokens-r.PrefillTokens)
	} else {
		u.counts.Add(store.UntimedUncachedTokens, r.UncachedTokens)
		u.counts.Add(store.UntimedCachedTokens, r.CachedTokens)
		u.counts.Add(store.UntimedGenerationTokens, r.GenerationTokens)
	}
	if r.Continuation {
		return
	}

	for _, count := range [...]struct {
		field store.Field
		holds bool
	}{
		{store.Requests, true}, {store.Aborted, r.Outcome == Cancelled}, {store.Failed, r.Outcome == Failed},
		{store.OverContext, r.OverContext}, {store.TokenlessRequests, r.Tokenless}, {store.UntimedRequests, !r.Timed},
	} {
		if count.holds {
			u.counts.Add(count.field, 1)
		}
	}
	if r.Timed {
		u.prefill.add(requestBoundsNs, r.Prefill)
		u.whole.add(requestBoundsNs, r.Prefill+r.Decode)
	}
	// The first token comes from the prefill, so n tokens take n-1 steps.
	if r.Timed && r.GenerationTokens > 1 {
		u.perStep.add(tokenBoundsNs, r.Decode/time.Duration(r.GenerationTokens-1))
	}
}

// Merge adds the requests of another tally.
func (t *Tally) Merge(other *Tally) {
	for _, u := range other.Usages {
		t.usageOf(u.Model, u.ModelFile, u.Superseded).merge(u)
	}
}

// Start notes that a new process serves a model, so that the model's requests
// so far are kept apart from those to come.
func (t *Tally) Start(model string) {
	if !slices.Contains(t.Started, model) && len(t.Started) < maxUsages {
		t.Started = append(t.Started, model)
	}
	isCurrent := func(u *Usage) bool { return u.Model == model && !u.Superseded }
	for _, u := range t.Usages {
		if isCurrent(u) {
			t.usageOf(model, u.ModelFile, true).merge(u)
		}
	}
	t.Usages = slices.DeleteFunc(t.Usages, isCurrent)
}

func (t *Tally) usageOf(model, modelFile string, superseded bool) *Usage {
	for _, u := range t.Usages {
		if u.Model == model && u.ModelFile == modelFile && u.Superseded == superseded {
			return u
		}
	}
	if len(t.Usages) >= maxUsages && (model != Several || modelFile != "") {
		return t.usageOf(Several, "", superseded)
	}
	u := &Usage{Model: model, ModelFile: modelFile, Superseded: superseded}
	t.Usages = append(t.Usages, u)
	return u
}

func (u *Usage) merge(other *Usage) {
	u.Counted = u.Counted.Plus(other.Counted)
	u.MaybeCounted = u.MaybeCounted.Plus(other.MaybeCounted)
	u.WasOpen = u.WasOpen.Plus(other.WasOpen)
	u.NotUnderstood += other.NotUnderstood
	for field := range other.counts.Known.All() {
		u.counts.Add(field, other.counts.Values[field])
	}
	u.largestContext = max(u.largestContext, other.largestContext)
	u.decode += other.decode
	u.prefill.merge(&other.prefill)
	u.perStep.merge(&other.perStep)
	u.whole.merge(&other.whole)
}

// HasFinishedRequests reports whether some request was neither cancelled nor failed.
func (u *Usage) HasFinishedRequests() bool {
	return u.counts.Values[store.Requests] > u.counts.Values[store.Aborted]+u.counts.Values[store.Failed]
}

// RequestFields returns the fields that say something of single requests.
func RequestFields() store.FieldSet {
	return store.Fields(store.Requests, store.Aborted, store.Failed, store.OverContext, store.TokenlessRequests, store.ContextTokens)
}

// TimeFields returns the fields of work time, and those that say what it does not cover.
func TimeFields() store.FieldSet {
	return store.Fields(store.PrefillMs, store.DecodeMs,
		store.UntimedUncachedTokens, store.UntimedCachedTokens, store.UntimedGenerationTokens, store.UntimedRequests)
}

// Fields returns the fields that request records fill.
func Fields() store.FieldSet {
	return RequestFields() | TimeFields() | store.Fields(store.UncachedTokens, store.CachedTokens, store.GenerationTokens, store.EstimatedTokens)
}

// EmptyRowFields returns the fields that are zero in a row with no requests. Those
// of probes are among them, so that probed and unprobed rows share a block.
func EmptyRowFields() store.FieldSet {
	fields := Fields() | store.Fields(store.Restarts)
	for field := range store.CountFields().All() {
		if ofProbes, ok := field.OfProbes(); ok {
			fields |= store.Fields(ofProbes)
		}
	}
	return fields
}

// AddTo adds the usage to an interval. Cached tokens and work time stay
// unknown if no request showed them.
func (u *Usage) AddTo(interval *store.Interval) {
	fields := u.counts.Known&^TimeFields() | RequestFields()
	if u.prefill.sum > 0 || u.decode > 0 || interval.Known.Has(store.PrefillMs) {
		fields |= TimeFields()
	}
	for field := range fields.All() {
		interval.Add(field, u.counts.Values[field])
	}
	interval.Values[store.PrefillMs] += roundedMs(u.prefill.sum)
	interval.Values[store.DecodeMs] += roundedMs(u.decode)
	interval.Values[store.ContextTokens] = max(interval.Values[store.ContextTokens], u.largestContext)
	u.whole.addTo(histogramOf(interval, store.EndToEnd))
	u.prefill.addTo(histogramOf(interval, store.Prefill))
	u.perStep.addTo(histogramOf(interval, store.PerOutputToken))
}

// LostEvent returns the event of records that are gone, with all of its figures unknown.
func LostEvent(fromMs, untilMs int64, detail string) store.Event {
	return store.Event{
		Kind: store.Lost, FromMs: fromMs, UntilMs: untilMs, Detail: detail,
		PromptTokens: store.Unknown, CachedTokens: store.Unknown, GenerationTokens: store.Unknown, Requests: store.Unknown,
	}
}

func roundedMs(d time.Duration) int64 { return d.Round(time.Millisecond).Milliseconds() }
