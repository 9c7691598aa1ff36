package probe

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// replay answers every request with a saved response of llama-server.
func replay(t *testing.T, name string) Server {
	t.Helper()
	saved, err := os.ReadFile(filepath.Join("testdata", name+".http"))
	if err != nil {
		t.Fatal(err)
	}
	head, body, _ := strings.Cut(strings.ReplaceAll(string(saved), "\r\n", "\n"), "\n\n")
	status, err := strconv.Atoi(strings.Fields(head)[1])
	if err != nil {
		t.Fatal(err)
	}
	_, contentType, _ := strings.Cut(head, "Content-Type: ")
	contentType, _, _ = strings.Cut(contentType, "\n")
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	})
	s.Engine = "llama.cpp"
	s.CountersOmitWork = true
	return s
}

func TestCapturedAnswers(t *testing.T) {
	for name, want := range map[string]struct {
		prompt, generation int64
		hasTTFT            bool
	}{
		"b5649-chat-stream-include-usage":        {29, 3, true},
		"b7423-chat-stream-include-usage":        {29, 3, true},
		"b9222-chat-stream-include-usage":        {29, 3, true},
		"b9222-chat-stream-no-usage":             {22, 2, true},
		"b9222-chat-stream-reasoning":            {30, 3, true},
		"b9222-chat-stream-return-progress":      {60, 1, true},
		"b9222-chat-stream-timings-per-token":    {22, 2, true},
		"b9222-completions-stream-include-usage": {3, 2, true},
		"b9222-chat-stream-immediate-eos":        {22, 1, false},
		"b9222-chat-stream-incomplete-utf8":      {22, 6, false},
	} {
		got := Run(t.Context(), replay(t, name), Request{})
		prompt := orZero(got.PromptTokens)
		generation := orZero(got.GenerationTokens)
		if got.Err != nil || prompt != want.prompt || generation != want.generation || (got.TTFTMs != nil) != want.hasTTFT {
			t.Errorf("%s: %d and %d tokens, TTFT %v, error %v; want %+v", name, prompt, generation, got.TTFTMs, got.Err, want)
		}
		if (got.DecodeTokensPerSecond != nil) != (generation > 1) {
			t.Errorf("%s: decode speed %v from %d tokens", name, got.DecodeTokensPerSecond, generation)
		}
	}
}

func TestCapturedTimings(t *testing.T) {
	var text string
	got := Run(t.Context(), replay(t, "b9222-chat-nonstream-cached"), Request{NoStream: true, OnText: func(s string) { text += s }})
	want := Cost{Requests: 1, FinishedLength: 1, ComputedTokens: 1, CachedTokens: 525, GenerationTokens: 10, PrefillMs: 1, DecodeMs: 5}
	want.Usage = Usage{Requests: 1, PromptTokens: 526, CachedTokens: 525, GenerationTokens: 10}
	if got.Cost != want || got.TTFTMs != nil || got.TPOTMs != nil || text != " wo wq fg zv wl ye gn lj gp fk" {
		t.Errorf("got %+v with %q", got, text)
	}
	// 1 token in 1.052 ms, and 9 steps in 5.965 ms.
	if speeds := fmt.Sprintf("%.1f %.1f", orZero(got.PrefillTokensPerSecond), orZero(got.DecodeTokensPerSecond)); speeds != "950.6 1508.8" {
		t.Errorf("speeds are %s", speeds)
	}
}

func TestCapturedEmbedding(t *testing.T) {
	got := Run(t.Context(), replay(t, "b9222-embeddings"), Request{API: Embeddings})
	if got.Err != nil || orZero(got.PromptTokens) != 101 || got.GenerationTokens != nil || got.Cost != (Cost{Requests: 1, Usage: Usage{Requests: 1, PromptTokens: 101}}) {
		t.Errorf("got %+v", got)
	}
}

func TestCapturedFailures(t *testing.T) {
	for name, reason := range map[string]string{
		"b9222-chat-stream-context-overflow": "HTTP 400 Bad Request: the context is too small",
		"b6441-chat-stream-context-overflow": "in its answer: the context is too small",
		"b9222-chat-stream-mid-stream-error": "in its answer: the context is too small",
		"b9222-loading-chat":                 "still loading",
		"b9222-router-chat-not-loaded":       "not loaded",
	} {
		got := Run(t.Context(), replay(t, name), Request{})
		checkFailed(t, got, reason)
		if got.Cost != (Cost{}) {
			t.Errorf("%s returned no counts but cost %+v", name, got.Cost)
		}
	}
}

func TestFirstModel(t *testing.T) {
	for name, want := range map[string]string{
		"b9222-v1-models":                  "tiny.gguf",
		"b9222-router-models-one-loaded":   "alpha",
		"b9222-router-models-none-loaded":  "",
		"b9222-router-models-one-sleeping": "",
		"b9222-loading-chat":               "",
	} {
		s := replay(t, name)
		s.Router = strings.Contains(name, "router")
		if got, err := FirstModel(t.Context(), s); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v, want %q", name, got, err, want)
		}
	}
}

func TestSlots(t *testing.T) {
	if busy, total, ok := Slots(t.Context(), replay(t, "b9222-slots-during-generation"), ""); busy != 1 || total != 2 || !ok {
		t.Errorf("got %d of %d, %v; want 1 of 2", busy, total, ok)
	}
	if _, _, ok := Slots(t.Context(), replay(t, "b9222-slots-disabled-501"), ""); ok {
		t.Error("a server without /slots gave slots")
	}
}

func TestWaitHealthy(t *testing.T) {
	var calls atomic.Int64
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) < 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	if err := WaitHealthy(t.Context(), s); err != nil || calls.Load() != 3 {
		t.Errorf("got %v after %d calls", err, calls.Load())
	}
}

func TestWaitHealthySaysTheLastThingSeen(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var calls atomic.Int64
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) > 1 {
			cancel()
			<-r.Context().Done()
		}
		http.Error(w, "Loading model", http.StatusServiceUnavailable)
	})
	if err := WaitHealthy(ctx, s); err == nil || !strings.Contains(err.Error(), "still loading") {
		t.Errorf("got %v", err)
	}
}
