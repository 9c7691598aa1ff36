package llamalog

import (
	"time"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
)

// task is what the log has shown so far of one request in one slot.
type task struct {
	taskKey
	// Model is set only in Ollama's log.
	Model   string             `json:"model,omitempty"`
	Outcome requestlog.Outcome `json:"outcome,omitempty"`
	// Continuation says that the request and its prompt are counted by another
	// record: this is a further choice, or was reported when the server seemed to be gone.
	Continuation bool `json:"continuation,omitempty"`
	// Child says that another task started this one.
	Child bool `json:"child,omitempty"`
	// Answered says that Ollama has sent some reply since the task began.
	Answered bool `json:"answered,omitempty"`
	// PromptCounted says that the computed part of the prompt was booked from the counters.
	PromptCounted bool `json:"prompt_counted,omitempty"`
	// wasOpen says that the task comes from the state that the last read left.
	wasOpen bool
	// firstLine is the number of the line that began it, within this read.
	firstLine int64

	// PromptTokens is the size of the whole prompt, or 0 at a verbosity that hides it.
	PromptTokens int64 `json:"prompt_tokens,omitempty"`
	// Started says that work on the prompt is known to have begun, at CacheHit.
	Started  bool  `json:"started,omitempty"`
	CacheHit int64 `json:"cache_hit,omitempty"`
	// Generates says that the task is no embedding.
	Generates bool `json:"generates,omitempty"`
	// Drafted says that it used speculative decoding.
	Drafted bool `json:"drafted,omitempty"`
	// Discarded are the tokens that context shifts took out of the slot.
	Discarded int64 `json:"discarded,omitempty"`
	// OverContext says that the context was too small for it.
	OverContext bool `json:"over_context,omitempty"`

	Prefill phase `json:"prefill,omitzero"`
	Decode  phase `json:"decode,omitzero"`

	// SlotTokens are the tokens that the slot held when it was released.
	Released   bool  `json:"released,omitempty"`
	SlotTokens int64 `json:"slot_tokens,omitempty"`
}

// phase is one timing line.
type phase struct {
	Known  bool          `json:"known"`
	Tokens int64         `json:"tokens"`
	Time   time.Duration `json:"time_ns"`
}

func (t *task) hasEnded() bool { return t.Decode.Known || t.Outcome != requestlog.Finished }

// noteProgress parses a message from between a task's launch and its end.
func (t *task) noteProgress(message []byte) (used bool) {
	switch {
	case hasPrefix(message, "n_decoded ="), hasPrefix(message, "n_gen ="):
		t.Generates = true
	case hasPrefix(message, "prompt processing"):
	case hasPrefix(message, "draft acceptance"):
		t.Drafted = true
	case hasPrefix(message, "slot context shift"):
		discarded, _ := numberAfter(message, "n_discard = ")
		t.Discarded += discarded
	case t.Started: // each later batch repeats the line below, with the tokens done so far
		return false
	default:
		hit, ok := numberAfter(message, "rm [") // "memory_seq_rm [157, end)", or "kv cache rm [157, end)"
		if !ok {
			return false
		}
		// After an image that number is a position, so the tokens are taken where they are given.
		if tokens, ok := numberAfter(message, "n_tokens = "); ok {
			hit = tokens
		}
		t.CacheHit = hit
	}
	t.Started = true
	return true
}

// request returns the record of a task that has ended. hasCounters says that
// tokens which the log does not give can be had from the server's counters.
func (t *task) request(hasCounters bool) requestlog.Request {
	var r requestlog.Request
	switch {
	case t.Prefill.Known && t.Decode.Known:
		r = t.timedRequest()
	case !t.Released:
		r = t.killedRequest()
	case t.Outcome != requestlog.Finished:
		r = t.brokenOffRequest()
	case !t.Generates:
		r = t.promptOnly(t.promptOr(t.SlotTokens)) // an embedding
		r.CachedUnknown = !t.Started
	case hasCounters:
		r = requestlog.Request{NotUnderstood: true}
	default:
		r = t.brokenOffRequest()
		r.NotUnderstood = true
	}

	r.ContextTokens = r.UncachedTokens + r.CachedTokens + r.GenerationTokens
	r.OverContext = t.OverContext
	// A further choice repeats its parent's prompt. A question to /v1/systemone goes on from a part of
	// its parent's, and is left to the cross-check, as is a task that was in prefill at a counted reading.
	hasOwnPrompt := t.Child && (t.PromptTokens > 0 || !t.Generates && t.Outcome == requestlog.Finished)
	if t.PromptCounted || hasOwnPrompt {
		r.UncachedTokens = 0
		r.Counted.Prompt = 0
		r.MaybeCounted.Prompt = 0
	}
	if t.Continuation {
		// With no cross-check, only a request of its own can tell of that prompt.
		r.Tokenless = hasOwnPrompt && !hasCounters
		r.Continuation = !r.Tokenless
		r.UncachedTokens = 0
		r.CachedTokens = 0
		r.PrefillTokens = 0
	}
	r.EstimatedTokens = min(r.EstimatedTokens, r.UncachedTokens+r.CachedTokens)
	r.WasOpen = t.wasOpen
	return r
}

// sequenceTokens returns the prompt and the output together, less the last
// token, which is sampled but never put into the slot.
func (t *task) sequenceTokens() int64 { return t.SlotTokens + t.Discarded }

func (t *task) promptOr(fallback int64) int64 {
	if t.PromptTokens > 0 {
		return t.PromptTokens
	}
	return fallback
}

// timedRequest is the record of a task that ran to its end.
func (t *task) timedRequest() requestlog.Request {
	computed := t.Prefill.Tokens
	prompt := t.promptOr(t.sequenceTokens() - t.Decode.Tokens + 1)
	r := requestlog.Request{
		UncachedTokens:   computed,
		CachedTokens:     max(0, prompt-computed),
		GenerationTokens: t.Decode.Tokens,
		Timed:            true,
		Prefill:          t.Prefill.Time,
		PrefillTokens:    computed,
		Decode:           t.Decode.Time,
		Counted:          requestlog.Tokens{Prompt: computed, Generation: t.Decode.Tokens},
	}
	switch {
	case t.PromptTokens > 0:
	case !t.Released || prompt < computed: // the computed part is all that is known of the prompt
		r.EstimatedTokens = computed
	case t.Drafted: // the slot can hold accepted drafts from past a stop string
		r.EstimatedTokens = r.CachedTokens
	}
	return r
}

// killedRequest is the record of a task whose process ended first. Its output is not known.
func (t *task) killedRequest() requestlog.Request {
	r := t.promptOnly(t.promptOr(t.Prefill.Tokens))
	r.Outcome = requestlog.Failed
	r.Tokenless = true
	return r
}

// brokenOffRequest is the record of a task that was released without timings.
func (t *task) brokenOffRequest() requestlog.Request {
	sequence := t.sequenceTokens()
	var r requestlog.Request
	switch {
	case !t.Started: // the slot still holds the request before
	case t.PromptTokens == 0: // only the sum of prompt and output is known
		r = t.promptOnly(sequence)
		r.EstimatedTokens = sequence
		r.MaybeCounted.Generation = sequence
	case sequence < t.PromptTokens:
		r = t.promptOnly(sequence)
	default:
		r = t.promptOnly(t.PromptTokens)
		r.GenerationTokens = sequence - t.PromptTokens + 1
		r.MaybeCounted.Generation = r.GenerationTokens
	}
	r.Outcome = t.Outcome
	return r
}

// promptOnly is a record of prompt tokens that, depending on the build, the counters may or may not hold.
func (t *task) promptOnly(prompt int64) requestlog.Request {
	cached := min(t.CacheHit, prompt)
	return requestlog.Request{
		UncachedTokens: prompt - cached,
		CachedTokens:   cached,
		MaybeCounted:   requestlog.Tokens{Prompt: prompt - cached},
	}
}
