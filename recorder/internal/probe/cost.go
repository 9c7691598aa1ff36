package probe

// Cost is what requests added to a server's counters, going by the counts that
// the server returned. Where it returned none, each chunk of a finished reply
// counts as a token. An engine may lack a counter for some of the fields.
type Cost struct {
	Requests         int64
	FinishedLength   int64 // requests that ran to their token limit
	ComputedTokens   int64 // prompt tokens that no cache served
	CachedTokens     int64
	GenerationTokens int64
	PrefillMs        int64
	DecodeMs         int64
	// Usage is the same requests as a log counts them, whatever the counters omit.
	Usage Usage
}

// Usage is the whole of what requests used. PromptTokens includes CachedTokens.
type Usage struct {
	Requests, PromptTokens, CachedTokens, GenerationTokens int64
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
	c.Usage.Requests += other.Usage.Requests
	c.Usage.PromptTokens += other.Usage.PromptTokens
	c.Usage.CachedTokens += other.Usage.CachedTokens
	c.Usage.GenerationTokens += other.Usage.GenerationTokens
}

func orZero[N int64 | float64](value *N) N {
	if value == nil {
		return 0
	}
	return *value
}

func (a *answer) cost(succeeded bool) Cost {
	finished := succeeded || a.finishReason != ""
	if a.timings == nil && a.usage == nil && !succeeded {
		return Cost{}
	}
	whole := a.wholeUsage()
	var c Cost
	switch {
	case a.timings != nil:
		c = a.timings.cost(finished || !a.server.CountersOmitWork)
	case a.api == Embeddings && a.server.quirks().HasTimings && a.server.CountersOmitWork:
		c = Cost{Requests: 1} // an older llama.cpp only logs it
	default:
		c = a.costFromUsage(whole, finished)
	}
	c.Usage = whole
	if a.finishReason == "length" {
		c.FinishedLength = 1
	}
	return c
}

func (a *answer) wholeUsage() Usage {
	prompt, generation := a.tokens()
	u := Usage{Requests: 1, PromptTokens: orZero(prompt), GenerationTokens: orZero(generation)}
	switch {
	case a.timings != nil: // older builds do not name the cached tokens
		u.CachedTokens = max(0, u.PromptTokens-a.timings.PromptN)
	case a.usage != nil:
		u.CachedTokens = min(a.usage.Details.CachedTokens, u.PromptTokens)
	}
	return u
}

// cost follows llama.cpp, which cuts times down to whole milliseconds and logs a request however it ends.
func (t *timings) cost(outputCounts bool) Cost {
	c := Cost{Requests: 1, ComputedTokens: t.PromptN, CachedTokens: t.CacheN, PrefillMs: int64(t.PromptMs)}
	if outputCounts {
		c.GenerationTokens = t.PredictedN
		c.DecodeMs = int64(t.PredictedMs)
	}
	return c
}

// costFromUsage estimates the time of work from what the client saw.
func (a *answer) costFromUsage(u Usage, finished bool) Cost {
	c := Cost{ComputedTokens: u.PromptTokens - u.CachedTokens, CachedTokens: u.CachedTokens, GenerationTokens: u.GenerationTokens}
	if !finished { // engines add requests and their times when they finish
		return c
	}
	c.Requests = 1
	switch {
	case a.textChunks > 0:
		c.PrefillMs = a.firstText.Sub(a.sent).Milliseconds()
		c.DecodeMs = a.lastText.Sub(a.firstText).Milliseconds()
	case c.GenerationTokens > 1:
		c.DecodeMs = a.ended.Sub(a.sent).Milliseconds()
	default:
		c.PrefillMs = a.ended.Sub(a.sent).Milliseconds()
	}
	return c
}
