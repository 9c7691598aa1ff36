package probe

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"time"
)

// answer gathers what a server sent, and when. It keeps no text.
type answer struct {
	api    API
	server Server
	onText func(string)

	sent, firstText, lastText, ended time.Time
	maxGap                           time.Duration
	hasOutput                        bool
	finishReason                     string
	// usage and timings are the last ones, since running totals may come on every chunk.
	usage   *usage
	timings *timings

	// textChunks counts the chunks of a stream that had text.
	textChunks int64
	// silentChunks counts those before the first text that stand for a token with no text.
	silentChunks int64
	// tokensAtFirstText and tokensAtLastText are the running totals on those chunks, or 0 if they had none.
	tokensAtFirstText, tokensAtLastText int64
	streamedReasoning                   bool
}

func (a *answer) readWhole(body io.Reader) error {
	data, err := readAtMost(body, maxBodyBytes)
	if err != nil {
		return err
	}
	a.ended = a.server.Now()
	c, err := a.take(data)
	if err != nil {
		return err
	}
	a.show(c.text())
	return a.checkOutput()
}

func (a *answer) readStream(body io.Reader) error {
	for e, err := range events(body) {
		if err != nil {
			return err
		}
		a.ended = a.server.Now()
		if e.isError {
			return a.server.newError(http.StatusOK, e.data)
		}
		if e.isDone() {
			return a.checkOutput()
		}
		c, err := a.take(e.data)
		if err != nil {
			return err
		}
		a.timeChunk(c, a.ended)
		a.show(c.text())
	}
	// Not every server sends [DONE], but each says why the reply finished.
	if a.hasOutput && a.finishReason == "" {
		return errCutShort
	}
	return a.checkOutput()
}

// take parses one chunk, and keeps its counts and its reason for finishing.
func (a *answer) take(data []byte) (chunk, error) {
	var c chunk
	err := json.Unmarshal(data, &c)
	if c.Object == "error" || (len(c.Error) > 0 && string(c.Error) != "null") {
		return c, a.server.newError(http.StatusOK, data)
	}
	if err != nil {
		return c, errNotJSON
	}
	if !c.Usage.possible() || !c.Timings.possible() {
		return c, errBadCounts
	}
	// Some servers and gateways fill usage with zeros when they have not counted.
	if !c.Usage.isZero() {
		a.usage = c.Usage
	}
	a.timings = cmp.Or(c.Timings, a.timings)
	if a.api == Embeddings {
		a.hasOutput = len(c.Data) > 0
	} else if len(c.Choices) > 0 {
		a.hasOutput = true
		a.finishReason = cmp.Or(c.Choices[0].FinishReason, a.finishReason)
	}
	return c, nil
}

// timeChunk notes when a chunk of a stream came, and how many tokens there were by then.
func (a *answer) timeChunk(c chunk, at time.Time) {
	if len(c.Choices) == 0 {
		return
	}
	delta := c.Choices[0].Delta
	if c.text() == "" {
		if a.textChunks == 0 && delta.Role == "" {
			a.silentChunks++
		}
		return
	}
	if a.textChunks == 0 {
		a.firstText = at
		a.tokensAtFirstText = c.tokensSoFar()
	} else {
		a.maxGap = max(a.maxGap, at.Sub(a.lastText))
	}
	a.lastText = at
	a.tokensAtLastText = c.tokensSoFar()
	a.textChunks++
	a.streamedReasoning = a.streamedReasoning || delta.Reasoning != "" || delta.ReasoningContent != ""
}

// streamedSteps returns how many tokens were generated between the first text
// and the last. Hidden reasoning and other tokens with no text come before the
// first text, so their time is in the TTFT.
func (a *answer) streamedSteps(generated int64) int64 {
	if a.tokensAtFirstText > 0 && a.tokensAtLastText > a.tokensAtFirstText {
		return a.tokensAtLastText - a.tokensAtFirstText
	}
	hidden := a.silentChunks
	if a.usage != nil && !a.streamedReasoning {
		hidden = max(hidden, a.usage.OutputDetails.ReasoningTokens)
	}
	return max(generated-hidden, min(a.textChunks, generated)) - 1
}

func (a *answer) show(text string) {
	if text != "" && a.onText != nil {
		a.onText(text)
	}
}

func (a *answer) checkOutput() error {
	switch {
	case !a.hasOutput:
		return errNoCompletion
	case a.finishReason == "abort" || a.finishReason == "error":
		return errAborted
	}
	return nil
}

func (a *answer) result(err error) Result {
	r := Result{API: a.api, Cost: a.cost(err == nil), Err: err}
	if err != nil {
		return r
	}
	r.E2EMs = new(milliseconds(a.ended.Sub(a.sent)))
	r.PromptTokens, r.GenerationTokens = a.tokens()
	if a.textChunks > 0 {
		r.TTFTMs = new(milliseconds(a.firstText.Sub(a.sent)))
	}
	// A reply that came in one piece says nothing about the time between tokens.
	if a.textChunks > 1 {
		r.MaxGapMs = new(milliseconds(a.maxGap))
		if steps := a.streamedSteps(*r.GenerationTokens); steps > 0 {
			r.TPOTMs = new(milliseconds(a.lastText.Sub(a.firstText)) / float64(steps))
		}
	}
	if t := a.timings; t != nil {
		r.PrefillTokensPerSecond = perSecond(t.PromptN, t.PromptMs)
		// The first token comes out of the prefill, so n tokens take n-1 steps.
		r.DecodeTokensPerSecond = perSecond(t.PredictedN-1, t.PredictedMs)
	}
	return r
}

// tokens prefers usage to llama.cpp's timings, and those to counting chunks.
func (a *answer) tokens() (prompt, generation *int64) {
	if a.textChunks > 0 {
		generation = new(a.textChunks)
	}
	if t := a.timings; t != nil {
		prompt = new(t.PromptN + t.CacheN)
		generation = new(t.PredictedN)
	}
	if u := a.usage; u != nil {
		prompt = cmp.Or(u.PromptTokens, prompt)
		if orZero(u.CompletionTokens) > 0 || generation == nil {
			generation = u.CompletionTokens
		}
	}
	return prompt, generation
}

func perSecond(tokens int64, ms float64) *float64 {
	const resolutionMs = 0.001
	if tokens < 1 || ms < resolutionMs {
		return nil
	}
	return new(float64(tokens) * 1000 / ms)
}
