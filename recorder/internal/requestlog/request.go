package requestlog

import "time"

// Several is the model of requests that a log cannot tie to one model.
const Several = "(several)"

// Outcome is how a request ended.
type Outcome uint8

// The outcomes.
const (
	Finished Outcome = iota
	Cancelled
	Failed
)

// Request is the record of one request that has ended.
type Request struct {
	// Model is empty in the log of a single llama-server, which names only the model's file.
	Model     string
	ModelFile string
	Outcome   Outcome
	// Continuation marks further output of a request that has another record,
	// such as its second choice. It adds tokens but no request.
	Continuation bool

	UncachedTokens   int64
	CachedTokens     int64
	GenerationTokens int64
	// EstimatedTokens are those of the tokens above whose kind or number is not certain.
	EstimatedTokens int64
	// CachedUnknown says that UncachedTokens is the whole prompt, whatever a cache served of it.
	CachedUnknown bool
	// NotUnderstood marks a request whose token counts are in a form that was not understood.
	NotUnderstood bool
	// Tokenless marks a request that ran, but whose tokens, or whose output, nothing records.
	Tokenless bool
	// ContextTokens are its whole prompt and its output.
	ContextTokens int64
	// OverContext says that it was refused or cut short for lack of context.
	OverContext bool

	// Timed says that Prefill and Decode are known. Neither includes time in a queue.
	Timed   bool
	Prefill time.Duration
	Decode  time.Duration
	// PrefillTokens were computed in that time. They differ from UncachedTokens if the counters have given the prompt.
	PrefillTokens int64

	// Counted is what the request added to llama.cpp's counters. MaybeCounted is
	// the most that it can have added beyond that, which depends on the build.
	Counted      Tokens
	MaybeCounted Tokens
	// WasOpen says that the last read of the log showed the request's start but not its end.
	WasOpen bool
}

// MarkEstimated makes all of the request's tokens estimated.
func (r *Request) MarkEstimated() {
	r.EstimatedTokens = r.UncachedTokens + r.CachedTokens + r.GenerationTokens
}

// Tokens are amounts as llama.cpp's counters see them: the prompt tokens that
// were computed, for each choice, and the tokens that were generated.
type Tokens struct {
	Prompt     int64 `json:"prompt,omitempty"`
	Generation int64 `json:"generation,omitempty"`
}

// Plus returns the sum of t and other.
func (t Tokens) Plus(other Tokens) Tokens {
	return Tokens{t.Prompt + other.Prompt, t.Generation + other.Generation}
}

// Minus returns t less other.
func (t Tokens) Minus(other Tokens) Tokens {
	return Tokens{t.Prompt - other.Prompt, t.Generation - other.Generation}
}

// Sum returns prompt and generated tokens together.
func (t Tokens) Sum() int64 { return t.Prompt + t.Generation }

func (t Tokens) atLeast(floor Tokens) Tokens {
	return Tokens{max(t.Prompt, floor.Prompt), max(t.Generation, floor.Generation)}
}

func (t Tokens) atMost(ceiling Tokens) Tokens {
	return Tokens{min(t.Prompt, ceiling.Prompt), min(t.Generation, ceiling.Generation)}
}
