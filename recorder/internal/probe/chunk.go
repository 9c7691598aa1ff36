package probe

import (
	"cmp"
	"encoding/json"
)

// chunk is one event of a stream, or a whole answer.
type chunk struct {
	Object  string
	Error   json.RawMessage
	Choices []struct {
		Text           string
		Delta, Message replyText
		FinishReason   string `json:"finish_reason"`
	}
	Data    []struct{} // embeddings
	Usage   *usage
	Timings *timings
}

func (c chunk) text() string {
	if len(c.Choices) == 0 {
		return ""
	}
	choice := c.Choices[0]
	return choice.Text + choice.Delta.String() + choice.Message.String()
}

// tokensSoFar returns the running total of generated tokens, or 0 if the chunk has none.
func (c chunk) tokensSoFar() int64 {
	switch {
	case !c.Usage.isZero():
		return orZero(c.Usage.CompletionTokens)
	case c.Timings != nil:
		return c.Timings.PredictedN
	}
	return 0
}

type replyText struct {
	Role             string
	Content          string
	Reasoning        string
	ReasoningContent string `json:"reasoning_content"`
}

// String returns the reasoning and the content. Some vLLM versions send the same reasoning under both names.
func (t replyText) String() string { return cmp.Or(t.Reasoning, t.ReasoningContent) + t.Content }

// maxCount bounds the tokens and milliseconds that one request can claim.
const maxCount = 1 << 32

// usage is the OpenAI-style count of a request's tokens.
type usage struct {
	PromptTokens     *int64 `json:"prompt_tokens"`
	CompletionTokens *int64 `json:"completion_tokens"`
	Details          struct {
		CachedTokens int64 `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	OutputDetails struct {
		ReasoningTokens int64 `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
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
	return u == nil || inRange(orZero(u.PromptTokens), orZero(u.CompletionTokens), u.Details.CachedTokens, u.OutputDetails.ReasoningTokens)
}

func (u *usage) isZero() bool {
	return u == nil || orZero(u.PromptTokens) == 0 && orZero(u.CompletionTokens) == 0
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
