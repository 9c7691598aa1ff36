package probe

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestStallFigures(t *testing.T) {
	got := StallResult{
		PrefillMs: 4000, SecondLongSentMs: new(2000.0), SecondLongMs: new(3000.0),
		Probes: []ShortRequest{{SentMs: 2000}, {SentMs: 4500}, {SentMs: 6000}},
	}
	want := got
	want.Probes = []ShortRequest{{SentMs: 2000, During: true}, {SentMs: 4500, During: true}, {SentMs: 6000}}
	want.MaxGapMs = new(2500.0)
	want.GapsOver1s = 2
	want.TotalGapMs = 4510
	want.MedianGapOutsideMs = new(20.0)
	want.StreamRestarts = 1
	want.ChunksMs = []float64{-10, 1500, 4000, 5100, 5130}
	got.summarise([][]float64{{-20, -10, 1500, 4000}, {4600, 5100, 5130}})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestStallPromptFitsTheContext(t *testing.T) {
	s := speeds{tokensPerByte: 0.25, tpotMs: 20}
	for _, c := range []struct {
		options               StallOptions
		context, words, limit int // limit is in tokens, for a prompt that is cut
	}{
		{StallOptions{}, 0, 90_000, 0},
		{StallOptions{}, 1 << 20, 90_000, 0},
		{StallOptions{Words: 100}, 10_000, 100, 0},
		{StallOptions{}, 10_000, 0, 6000},
		{StallOptions{Words: 50_000, SecondLong: true}, 10_000, 0, 4000},
	} {
		p := planStall(c.options, c.context, s)
		words := countWords(p.prompt)
		tokens := len(p.prompt) / 4
		if (c.limit == 0 && words != c.words) || (c.limit > 0 && (tokens > c.limit || tokens < c.limit*9/10)) {
			t.Errorf("%+v: %d words, %d tokens", c, words, tokens)
		}
		if c.options.SecondLong && countWords(p.secondPrompt) != words/2 {
			t.Errorf("%+v: the second prompt has %d words, the first %d", c, countWords(p.secondPrompt), words)
		}
	}
}

// unstalled serves a context of 10,000 words, and streams that nothing holds
// up. answerLong answers the long prompt once a third stream has been served.
func unstalled(t *testing.T, answerLong string) (Server, *atomic.Int64) {
	var answered, streams atomic.Int64
	thirdStream := make(chan struct{})
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		var request requestBody
		if json.NewDecoder(r.Body).Decode(&request) != nil {
			fmt.Fprint(w, `{"data":[{"id":"m","max_model_len":10000}]}`)
			return
		}
		reply := strings.Repeat(word, request.MaxTokens) + strings.Replace(ending(request.MaxTokens),
			`"prompt_tokens":10`, fmt.Sprint(`"prompt_tokens":`, countWords(request.Messages[0].Content)), 1)
		if request.MaxTokens == 1 {
			<-thirdStream
			if answerLong != "" {
				fmt.Fprint(w, answerLong)
				return
			}
		}
		if request.MaxTokens > sampleTokens && streams.Add(1) == 3 {
			close(thirdStream)
		}
		answered.Add(1)
		fmt.Fprint(w, reply)
	}), &answered
}

func TestStallRestartsAStreamThatRunsOut(t *testing.T) {
	s, answered := unstalled(t, "")
	got, err := Stall(t.Context(), s, StallOptions{Model: "m", Probes: 2, SecondLong: true})
	if err != nil {
		t.Fatal(err)
	}
	if got.StreamRestarts < 2 || got.Cost.Requests != answered.Load() || got.SecondLongMs == nil || got.Probes[1].TTFTMs == nil {
		t.Errorf("%d restarts, cost %+v of %d requests, probes %+v", got.StreamRestarts, got.Cost, answered.Load(), got.Probes)
	}
	if got.Words < 3000 || got.Words > 4000 || orZero(got.PromptTokens) != int64(got.Words) {
		t.Errorf("%d words, %d tokens, of a context of 10,000", got.Words, orZero(got.PromptTokens))
	}
}

func TestFailedStallHasItsCost(t *testing.T) {
	s, answered := unstalled(t, "error: out of memory\n\n")
	got, err := Stall(t.Context(), s, StallOptions{Model: "m"})
	if err == nil || !strings.Contains(err.Error(), "the long prompt failed") || got.Cost.Requests != answered.Load() {
		t.Errorf("error %v, cost %+v of %d requests", err, got.Cost, answered.Load())
	}
}

func TestStallRefusesAbsurdOptions(t *testing.T) {
	for _, o := range []StallOptions{{Words: -1}, {Words: 1 << 30}, {Probes: -1}, {Probes: 1 << 30}} {
		if _, err := Stall(t.Context(), Server{}, o); err == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
}
