package probe

import (
	"context"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/testutil/llamatest"
)

func startLlama(t *testing.T, o llamatest.Options) (*llamatest.Server, Server) {
	t.Helper()
	llama := llamatest.Start(t, o)
	return llama, Server{BaseURL: llama.URL, HTTP: llama.HTTP, Engine: "llama.cpp", CountersOmitWork: true, Router: o.RouterModels != nil, Now: time.Now}
}

func checkCounters(t *testing.T, llama *llamatest.Server, cost Cost) {
	t.Helper()
	prompt := llama.Metric("prompt_tokens_total")
	generation := llama.Metric("tokens_predicted_total")
	if int64(prompt) != cost.ComputedTokens || int64(generation) != cost.GenerationTokens {
		t.Errorf("the server counted %v and %v tokens; the cost is %+v", prompt, generation, cost)
	}
}

func TestLlamaCostEqualsTheCounters(t *testing.T) {
	llama, s := startLlama(t, llamatest.Options{})
	var total Cost
	for i := range 20 {
		r := Request{Prompt: "the same each time", API: API(i % 2), NoStream: i%3 == 0, MaxTokens: 16}
		if i < 10 {
			r.Prompt = RandomWords(16)
			r.Fresh = true
		}
		got := Run(t.Context(), s, r)
		if got.Err != nil || orZero(got.GenerationTokens) != 16 || (got.TPOTMs == nil) != r.NoStream || got.DecodeTokensPerSecond == nil {
			t.Fatalf("%+v gave %+v", r, got)
		}
		if r.Fresh && got.Cost.ComputedTokens != *got.PromptTokens {
			t.Errorf("a fresh prompt came from the cache: %+v", got.Cost)
		}
		if u := got.Cost.Usage; u.PromptTokens != *got.PromptTokens || u.PromptTokens-u.CachedTokens != got.Cost.ComputedTokens {
			t.Errorf("a prompt of %d tokens cost %+v", *got.PromptTokens, got.Cost)
		}
		total.Add(got.Cost)
	}
	checkCounters(t, llama, total)
	for name, ms := range map[string]int64{"prompt_seconds_total": total.PrefillMs, "tokens_predicted_seconds_total": total.DecodeMs} {
		if counted := math.Round(1000 * llama.Metric(name)); int64(counted) != ms {
			t.Errorf("%s is %v ms; the cost is %d", name, counted, ms)
		}
	}
}

func TestLlamaStreamsBackToBackOnAClientThatKeepsConnections(t *testing.T) {
	_, s := startLlama(t, llamatest.Options{})
	s.HTTP = &http.Client{Transport: &http.Transport{}}
	defer s.HTTP.CloseIdleConnections()
	for i := range 200 {
		if err := Run(t.Context(), s, Request{Prompt: "A", MaxTokens: 2}).Err; err != nil {
			t.Fatalf("probe %d: %v", i, err)
		}
	}
}

func TestLlamaDroppedStreamCostsItsPrompt(t *testing.T) {
	llama, s := startLlama(t, llamatest.Options{Slow: true})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	got := Run(ctx, s, Request{Prompt: "ABC", MaxTokens: 4000, OnText: func(string) { cancel() }})
	checkFailed(t, got, "interrupted")
	if counted := llama.Metric("prompt_tokens_total"); got.Cost.ComputedTokens != 23 || counted != 23 {
		t.Errorf("the server counted %v prompt tokens; the cost is %+v", counted, got.Cost)
	}
}

func TestLlamaRouterLoadsNothing(t *testing.T) {
	llama, s := startLlama(t, llamatest.Options{RouterModels: []string{"alpha", "beta"}})
	request := Request{Model: "alpha", Prompt: "A", MaxTokens: 2}
	checkFailed(t, Run(t.Context(), s, request), "not loaded")
	Slots(t.Context(), s, "alpha")
	askCapacity(t.Context(), s, "alpha")

	llama.ChatModel("beta", "A", 1)
	first, err := FirstModel(t.Context(), s)
	if first != "beta" {
		t.Fatalf("the first loaded model is %q, %v; want beta", first, err)
	}
	request.Model = first
	if err := Run(t.Context(), s, request).Err; err != nil {
		t.Error(err)
	}
}

func TestLlamaStallHoldsUpTheStream(t *testing.T) {
	llama, s := startLlama(t, llamatest.Options{Slow: true, Args: []string{"--parallel", "4", "--ctx-size", "8192"}})
	got, err := Stall(t.Context(), s, StallOptions{Probes: 2, ProbeEvery: 100 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%d tokens in %.0f ms; longest gap %.0f ms, usual gap %.1f ms; %d restarts; the stream ended at %.0f ms", orZero(got.PromptTokens),
		got.PrefillMs, orZero(got.MaxGapMs), orZero(got.MedianGapOutsideMs), got.StreamRestarts, got.ChunksMs[len(got.ChunksMs)-1])
	if tokens := orZero(got.PromptTokens); tokens < 2048*45/100 || tokens > 2048*60/100 {
		t.Errorf("the prompt took %d tokens of a context of 2,048", tokens)
	}
	// The prompt is one batch, so the stream waits for all of it on any machine.
	if orZero(got.MaxGapMs) < got.PrefillMs/2 || got.MedianGapOutsideMs == nil {
		t.Errorf("the stream was not held up: %v", got.ChunksMs)
	}
	if first := got.Probes[0]; first.TTFTMs == nil {
		t.Errorf("the first short request: %+v", first)
	}
	checkCounters(t, llama, got.Cost)
}

func TestLlamaStallWithSecondLongPrompt(t *testing.T) {
	llama, s := startLlama(t, llamatest.Options{Args: []string{"--parallel", "4", "--ctx-size", "8192"}})
	got, err := Stall(t.Context(), s, StallOptions{Probes: 3, SecondLong: true})
	if err != nil || got.SecondLongMs == nil || orZero(got.PromptTokens) > 2048*40/100 {
		t.Fatalf("got %+v, %v", got, err)
	}
	checkCounters(t, llama, got.Cost)
}

func TestLlamaStallRefusesOneSlot(t *testing.T) {
	llama, s := startLlama(t, llamatest.Options{Args: []string{"--parallel", "1"}})
	if _, err := Stall(t.Context(), s, StallOptions{}); err == nil || !strings.Contains(err.Error(), "one slot") {
		t.Errorf("got %v", err)
	}
	checkCounters(t, llama, Cost{})
}
