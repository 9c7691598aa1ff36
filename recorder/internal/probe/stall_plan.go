package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

const (
	defaultStallWords = 90_000
	maxStallWords     = 4_000_000
	minContextTokens  = 512

	sampleWords  = 128 // of the request that measures the tokenizer and the speeds
	sampleTokens = 16
	shortWords   = 8  // of the stream's prompt, and of each short request
	leadChunks   = 16 // of the stream, before the long prompt is sent
)

// stallPlan sizes a stall's requests for one server.
type stallPlan struct {
	prompt       string
	secondPrompt string // "" for none
	secondAfter  time.Duration
	streamTokens int
}

// plan measures the server with one small request, since words are not tokens.
func (st *stall) plan(ctx context.Context) (stallPlan, error) {
	limits := askCapacity(ctx, st.server, st.options.Model)
	if limits.slots == 1 {
		return stallPlan{}, errors.New("the server has one slot, so every request waits for the one before it; start it with --parallel 4")
	}
	words := sampleWords
	if tokens := limits.contextTokens; tokens > 0 {
		if tokens < minContextTokens {
			return stallPlan{}, fmt.Errorf("a context of %s is too small for a long prompt; start the server with %d or more",
				plain.Count(tokens, "token"), minContextTokens)
		}
		words = min(words, tokens/16)
	}
	sample := RandomWords(words)
	measured := st.run(ctx, Request{Prompt: sample, MaxTokens: sampleTokens, IgnoreEOS: true})
	if measured.Err != nil {
		return stallPlan{}, fmt.Errorf("a first short request failed: %w", measured.Err)
	}
	if measured.TTFTMs == nil {
		return stallPlan{}, errNoStreamText
	}
	// No tokenizer makes more than a token of each byte.
	tokens := cmp.Or(orZero(measured.PromptTokens), int64(len(sample)))
	return planStall(st.options, limits.contextTokens, speeds{
		tokensPerByte:    float64(tokens) / float64(len(sample)),
		prefillMsPerByte: *measured.TTFTMs / float64(len(sample)),
		tpotMs:           orZero(measured.TPOTMs),
	}), nil
}

// speeds are what the sample request showed.
type speeds struct {
	tokensPerByte    float64 // too high by the chat template's share, which is the safe side
	prefillMsPerByte float64
	tpotMs           float64
}

func planStall(o StallOptions, contextTokens int, s speeds) stallPlan {
	p := stallPlan{prompt: RandomWords(cmp.Or(o.Words, defaultStallWords))}
	if contextTokens > 0 {
		const margin = 0.95 // for words that take more tokens than the sample's
		share := 0.6
		if o.SecondLong {
			share = 0.4
		}
		if limit := margin * share * float64(contextTokens) / s.tokensPerByte; limit < float64(len(p.prompt)) {
			p.prompt = p.prompt[:max(1, strings.LastIndexByte(p.prompt[:int(limit)], ' '))]
		}
	}
	if o.SecondLong {
		p.secondPrompt = RandomWords(max(1, countWords(p.prompt)/2))
		p.secondAfter = time.Duration(s.prefillMsPerByte * float64(len(p.prompt)) / 2 * float64(time.Millisecond))
	}

	// The stream is read to its end, so it gets the tokens that it needs and few
	// more: it runs freely while the prompts are sent and tokenized, and then
	// gains a token with each batch of their prefill.
	const smallBatchTokens, spareTokens, fastestTPOTMs = 256, 48, 0.1
	promptBytes := float64(len(p.prompt) + len(p.secondPrompt))
	arrivalMs := 50 + promptBytes/1000
	p.streamTokens = leadChunks + spareTokens +
		int(arrivalMs/max(s.tpotMs, fastestTPOTMs)+promptBytes*s.tokensPerByte/smallBatchTokens)
	if contextTokens > 0 {
		p.streamTokens = min(p.streamTokens, contextTokens/8)
	}
	return p
}

func countWords(text string) int { return strings.Count(text, " ") + 1 }
