package probe

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"time"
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

type replyText struct {
	Content          string
	Reasoning        string
	ReasoningContent string `json:"reasoning_content"`
}

// Some vLLM versions send the same reasoning under both names.
func (t replyText) String() string { return cmp.Or(t.Reasoning, t.ReasoningContent) + t.Content }

// answer gathers what a server sent, and when. It keeps no text.
type answer struct {
	api    API
	engine string
	onText func(string)
	now    func() time.Time

	sent, firstText, lastText, ended time.Time
	textChunks                       int64 // of a stream
	maxGap                           time.Duration
	hasOutput                        bool
	finishReason                     string
	usage                            *usage   // the last, since running totals may come on every chunk
	timings                          *timings // likewise
}

func (a *answer) readWhole(body io.Reader) error {
	data, err := readAtMost(body, maxBodyBytes)
	if err != nil {
		return err
	}
	a.ended = a.now()
	text, err := a.take(data)
	if err != nil {
		return err
	}
	a.show(text)
	return a.checkOutput()
}

func (a *answer) readStream(body io.Reader) error {
	for e, err := range events(body) {
		if err != nil {
			return err
		}
		a.ended = a.now()
		if e.isError {
			return newServerError(http.StatusOK, e.data)
		}
		if e.isDone() {
			return a.checkOutput()
		}
		text, err := a.take(e.data)
		if err != nil {
			return err
		}
		if text != "" {
			a.timeText(a.ended)
			a.show(text)
		}
	}
	// Not every server sends [DONE], but each says why the reply finished.
	if a.hasOutput && a.finishReason == "" {
		return errCutShort
	}
	return a.checkOutput()
}

// take reads one chunk and returns its text.
func (a *answer) take(data []byte) (string, error) {
	var c chunk
	err := json.Unmarshal(data, &c)
	if c.Object == "error" || (len(c.Error) > 0 && string(c.Error) != "null") {
		return "", newServerError(http.StatusOK, data)
	}
	if err != nil {
		return "", errNotJSON
	}
	if !c.Usage.possible() || !c.Timings.possible() {
		return "", errBadCounts
	}
	a.usage, a.timings = cmp.Or(c.Usage, a.usage), cmp.Or(c.Timings, a.timings)
	if a.api == Embeddings {
		a.hasOutput = len(c.Data) > 0
		return "", nil
	}
	if len(c.Choices) == 0 {
		return "", nil
	}
	choice := c.Choices[0]
	a.hasOutput = true
	a.finishReason = cmp.Or(choice.FinishReason, a.finishReason)
	return choice.Text + choice.Delta.String() + choice.Message.String(), nil
}

func (a *answer) timeText(at time.Time) {
	if a.textChunks == 0 {
		a.firstText = at
	} else {
		a.maxGap = max(a.maxGap, at.Sub(a.lastText))
	}
	a.lastText = at
	a.textChunks++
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
		if tokens := *r.GenerationTokens; tokens > 1 {
			r.TPOTMs = new(milliseconds(a.lastText.Sub(a.firstText)) / float64(tokens-1))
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
		prompt, generation = new(t.PromptN+t.CacheN), new(t.PredictedN)
	}
	if u := a.usage; u != nil {
		prompt, generation = cmp.Or(u.PromptTokens, prompt), cmp.Or(u.CompletionTokens, generation)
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

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
