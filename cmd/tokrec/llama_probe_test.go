package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/testutil/llamatest"
	"github.com/tokrec/tokrec/recorder"
)

// wantOnlyProbes checks that all that the server has counted is kept apart as probes'.
func wantOnlyProbes(t *testing.T, s *sandbox, llama *llamatest.Server) {
	t.Helper()
	if got := s.usage(); got != (counts{}) {
		t.Errorf("usage is %+v, want none", got)
	}
	prompt := int64(llama.Metric("prompt_tokens_total"))
	generation := int64(llama.Metric("tokens_predicted_total"))
	if got := s.usage("--include-probes"); got.Prompt != prompt || got.Generation != generation || prompt == 0 {
		t.Errorf("with probes usage is %+v; the server counted %d and %d", got, prompt, generation)
	}
}

func TestLlamaProbesAreTimedAndAreNotUsage(t *testing.T) {
	llama := llamatest.Start(t, llamatest.Options{})
	s := newSandbox(t)

	shown := s.try("probe", "brain="+llama.Address, "--show", "--runs=1", "--warmup=0", "--prompt=ABC")
	wantMatches(t, shown.stderr, `^ ?[a-z]{2} .*\nAt the first token: \d running, 0 waiting`)
	wantMatches(t, shown.stdout, `^Probing tiny.gguf on brain$`, `^1( +[<\d.,]+){4} +23 +64( +[\d.,]+){2}$`)

	metrics := s.run("probe", "brain", "--wait=1m", "--no-stream", "--format=metric", "--max-tokens=8")
	wantMatches(t, metrics, `\A(METRIC (p50_ms|p95_ms|mean_ms|completion_tps_mean)=[\d.]+\n){4}METRIC success_count=7\n\z`)

	s.run("probe", "brain", "--api=completions", "--runs=6", "--max-tokens=8", "--label=raw")
	for range 4 {
		wantMatches(t, s.run("record", "brain", "--probe"), `; probe TTFT [\d.,]+ ms$`)
	}
	s.run("record", "brain")

	wantOnlyProbes(t, s, llama) // 20 probes, with the warm-ups
	wantMatches(t, s.run("query", "latency", "--metric=e2e", "--format=csv"), `,manual,e2e,8,0,`, `,raw,e2e,6,0,`, `,tick,e2e,4,0,`)
}

func TestLlamaStallShowsTheStreamHeldUp(t *testing.T) {
	llama := llamatest.Start(t, llamatest.Options{Slow: true, Args: []string{"--parallel", "4", "--ctx-size", "8192"}})
	s := newSandbox(t)
	var stall recorder.Stall
	out := s.run("stall", llama.Address, "--words=250", "--probes=1", "--probe-every=20ms", "--format=json")
	if err := json.Unmarshal([]byte(out), &stall); err != nil {
		t.Fatal(err)
	}
	if stall.MaxGapMs == nil || stall.MedianGapOutsideMs == nil || *stall.MaxGapMs <= *stall.MedianGapOutsideMs || len(stall.Probes) != 1 {
		t.Errorf("the stream was not held up: %s", out)
	}
	wantOnlyProbes(t, s, llama)
}

func TestLlamaLogCountsRequestsAcrossARestart(t *testing.T) {
	s := newSandbox(t)
	log := filepath.Join(s.dir, "llama.log")
	llama := llamatest.Start(t, llamatest.Options{Args: []string{"--log-file", log}})
	s.env = append(s.env, "TOKREC_CONFIG="+s.write("config.toml", fmt.Sprintf("[[target]]\nurl = %q\nlog = 'llama.log'\n", llama.Address)))
	// A thread of its own writes the log, some time after the reply.
	recordOnceLogged := func(requests int, flags ...string) {
		llamatest.WaitUntil(t, "the log is written", func() bool {
			text, _ := os.ReadFile(log)
			return strings.Count(string(text), "stop processing") == requests
		})
		if r := s.try(append([]string{"record"}, flags...)...); r.status != 0 || r.stderr != "" {
			t.Fatalf("record: %+v", r)
		}
	}
	chat := func(times int) {
		for range times {
			llama.Chat("ABC", 2)
		}
	}

	recordOnceLogged(0)
	chat(10)
	recordOnceLogged(10, "--probe")
	recordOnceLogged(11)
	llama.Restart()
	chat(15) // the new log is already longer than the old
	recordOnceLogged(15)
	s.run("probe", "--runs=2", "--max-tokens=2")
	recordOnceLogged(18)
	if users, all := s.usage().Requests, s.usage("--include-probes").Requests; users != 25 || all != 29 {
		t.Errorf("%d requests, and %d with probes; want 25 and 29", users, all)
	}
}

func TestLlamaTickProbeLoadsNoModel(t *testing.T) {
	llama := llamatest.Start(t, llamatest.Options{RouterModels: []string{"alpha", "beta"}})
	s := newSandbox(t)
	wantMatches(t, s.run("record", "--probe", "r="+llama.Address), `router, with no model loaded$`)
	user := llama.ChatModel("beta", "ABC", 3)
	wantMatches(t, s.run("record", "--probe", "r"), `probe TTFT`)
	s.run("probe", "r", "--runs=1", "--max-tokens=4", "--show")
	wantMatches(t, s.try("probe", "r", "--model=alpha").stderr, `tokrec loads nothing`)

	if tick := s.run("record", "r"); strings.Contains(tick, "alpha") {
		t.Errorf("alpha was loaded:\n%s", tick)
	}
	if got := s.usage(); got != (counts{Prompt: user.PromptN, Generation: user.PredictedN}) {
		t.Errorf("usage is %+v, want %+v", got, user)
	}
	wantMatches(t, s.run("query", "probes", "--format=csv"), `,r,beta,tick,`, `,r,beta,manual,`)
}

func TestLlamaTickProbeWakesNoModel(t *testing.T) {
	llamatest.RequireFlag(t, "--sleep-idle-seconds")
	llama := llamatest.Start(t, llamatest.Options{Args: []string{"--sleep-idle-seconds", "1"}})
	s := newSandbox(t)
	llamatest.WaitUntil(t, "it sleeps", llama.IsAsleep)
	wantMatches(t, s.run("record", "--probe", llama.Address), ` asleep `)
	wantMatches(t, s.try("probe", llama.Address, "--show").stderr, `it is asleep`)
	if !llama.IsAsleep() {
		t.Error("the server was woken")
	}
}

// The tiny model chats even with --embeddings, so a proxy refuses in its stead.
func TestLlamaIsProbedThroughEmbeddingsWhenChatIsRefused(t *testing.T) {
	llamatest.RequireFlag(t, "--models-dir") // far older builds cannot embed with the tiny model
	llama := llamatest.Start(t, llamatest.Options{Args: []string{"--embeddings", "--pooling", "mean"}})
	s := newSandbox(t)
	address, err := url.Parse(llama.URL)
	if err != nil {
		t.Fatal(err)
	}
	forward := httputil.NewSingleHostReverseProxy(address)
	routes := http.NewServeMux()
	forward.Transport = llama.HTTP.Transport
	routes.Handle("/", forward)
	routes.HandleFunc("/v1/chat/completions", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotImplemented) })
	proxy := httptest.NewServer(routes)
	defer proxy.Close()

	wantMatches(t, s.run("probe", proxy.URL, "--runs=1"), `^1 +– +– +[\d.,]+ +– +\d+ +– +– +–$`)
	user := llama.Chat("ABC", 3)
	s.run("record", proxy.URL)
	if got := s.usage(); got != (counts{Prompt: user.PromptN, Generation: user.PredictedN}) {
		t.Errorf("usage is %+v, want %+v", got, user)
	}
}
