package main

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/llamatest"
)

func TestARealLlamaServerIsCountedExactlyThroughRestarts(t *testing.T) {
	t.Parallel()
	server := llamatest.Start(t, llamatest.Options{})
	s := newSandbox(t)
	server.Chat("BEFORE THE FIRST READING", 5)
	s.run("record", server.Address)

	var want counts
	serveAndRecord := func(promptTokens, maxTokens int) {
		timings := server.Chat(strings.Repeat("A", promptTokens), maxTokens)
		want.Prompt += timings.PromptN
		want.Generation += timings.PredictedN
		s.run("record", "--strict", server.Address)
	}
	serveAndRecord(200, 30)
	serveAndRecord(220, 10) // partly from the cache

	server.Restart()
	serveAndRecord(10, 3)

	old := server.Metric("prompt_tokens_total")
	server.Restart()
	serveAndRecord(400, 50)
	if now := server.Metric("prompt_tokens_total"); now <= old {
		t.Fatalf("the counter went from %v to %v, and was meant to overtake", old, now)
	}

	server.Stop()
	s.run("record", server.Address)
	server.Restart()
	serveAndRecord(40, 8)

	var report struct {
		Total struct {
			counts
			Restarts int
		}
	}
	if err := json.Unmarshal([]byte(s.run("query", "--since", "24h", "--format", "json")), &report); err != nil {
		t.Fatal(err)
	}
	if got := report.Total; got.counts != want || got.Restarts != 3 {
		t.Errorf("got %+v, want %+v and 3 restarts", got, want)
	}
}

func TestTwentyTicksAtOnceCountNothingTwice(t *testing.T) {
	t.Parallel()
	s := newRig(t)
	server := s.server
	twenty := func(between func()) {
		var ticks sync.WaitGroup
		for range 20 {
			ticks.Go(func() {
				between()
				if r := s.try("record", "--strict", "--lock-wait", "5m", server.URL); r.status != 0 {
					t.Errorf("status %d: %s%s", r.status, r.stdout, r.stderr)
				}
			})
		}
		ticks.Wait()
	}
	twenty(func() {}) // these also race to create the file
	twenty(func() { server.Serve(sim.Request{Prompt: 100, Generation: 10}) })
	if got, want := s.usage(), (counts{2000, 200, 20}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
