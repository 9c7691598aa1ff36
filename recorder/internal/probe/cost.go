package probe

// maxCount bounds the tokens and milliseconds that one request can claim.
const maxCount = 1 << 32

// Cost is what requests added to a server's counters, going by the counts that
// the server returned. It is zero where it returned none. An engine may lack a
// counter for some of the fields.
type Cost struct {
	Requests         int64
	FinishedLength   int64 // requests that ran to their token limit
	ComputedTokens   int64 // prompt tokens that no cache served
	CachedTokens     int64
	GenerationTokens int64
	PrefillMs        int64
	DecodeMs         int64
}

// Add adds other to c.
func (c *Cost) Add(other Cost) {
	c.Requests += other.Requests
	c.FinishedLength += other.FinishedLength
	c.ComputedTokens += other.ComputedTokens
	c.CachedTokens += other.CachedTokens
	c.GenerationTokens += other.GenerationTokens
	c.PrefillMs += other.PrefillMs
	c.DecodeMs += other.DecodeMs
}

type usage struct {
	PromptTokens     *int64 `json:"prompt_tokens"`
	CompletionTokens *int64 `json:"completion_tokens"`
	Details          struct {
		CachedTokens int64 `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

// timings are llama.cpp's own account of a request.
type timings struct {
	CacheN      int64   `json:"cache_n"`
	PromptN     int64   `json:"prompt_n"`
	PromptMs    float64 `json:"prompt_ms"`
	PredictedN  int64   `json:"predicted_n"`
	PredictedMs float64 `json:"predicted_ms"`
}

func (u *usage) possible() bool {
	return u == nil || inRange(orZero(u.PromptTokens), orZero(u.CompletionTokens), u.Details.CachedTokens)
}

func (t *timings) possible() bool {
	return t == nil || (inRange(t.CacheN, t.PromptN, t.PredictedN) && inRange(t.PromptMs, t.PredictedMs))
}

func inRange[N int64 | float64](values ...N) bool {
	for _, v := range values {
		if v < 0 || v > maxCount {
			return false
		}
	}
	return true
}

func orZero[N int64 | float64](value *N) N {
	if value == nil {
		return 0
	}
	return *value
}

func (a *answer) cost(succeeded bool) Cost {
	finished := succeeded || a.finishReason != ""
	var c Cost
	switch {
	case a.timings != nil:
		c = a.timings.cost(finished)
	case a.usage == nil:
		return Cost{}
	case a.engine == llamaCpp && a.api == Embeddings:
		// Its log shows the request, but only the builds that count cached tokens
		// count an embedding's, and the answer does not tell the build.
		c = Cost{Requests: 1}
	default:
		c = a.costFromUsage(finished)
	}
	if a.finishReason == "length" {
		c.FinishedLength = 1
	}
	return c
}

// cost follows llama.cpp, which cuts times down to whole milliseconds, logs a
// request however it ends, and may not count the output of one that broke off.
func (t *timings) cost(finished bool) Cost {
	c := Cost{Requests: 1, ComputedTokens: t.PromptN, CachedTokens: t.CacheN, PrefillMs: int64(t.PromptMs)}
	if finished {
		c.GenerationTokens, c.DecodeMs = t.PredictedN, int64(t.PredictedMs)
	}
	return c
}

// costFromUsage estimates the time of work from what the client saw.
func (a *answer) costFromUsage(finished bool) Cost {
	prompt := orZero(a.usage.PromptTokens)
	cached := min(a.usage.Details.CachedTokens, prompt)
	c := Cost{ComputedTokens: prompt - cached, CachedTokens: cached, GenerationTokens: orZero(a.usage.CompletionTokens)}
	if !finished { // engines add requests and their times when they finish
		return c
	}
	c.Requests = 1
	switch {
	case a.textChunks > 0:
		c.PrefillMs, c.DecodeMs = a.firstText.Sub(a.sent).Milliseconds(), a.lastText.Sub(a.firstText).Milliseconds()
	case c.GenerationTokens > 1:
		c.DecodeMs = a.ended.Sub(a.sent).Milliseconds()
	default:
		c.PrefillMs = a.ended.Sub(a.sent).Milliseconds()
	}
	return c
}
