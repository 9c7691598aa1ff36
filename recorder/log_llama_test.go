package recorder_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/llamatest"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// loggedLlama is a real llama-server that is recorded with its log, and the sum of its responses' usage.
type loggedLlama struct {
	*testLedger
	t      *testing.T
	server *llamatest.Server
	target recorder.Target

	mu     sync.Mutex
	served sim.Counters
}

// startLoggedLlama starts a server and makes the first tick.
func startLoggedLlama(t *testing.T, options llamatest.Options) *loggedLlama {
	server := llamatest.Start(t, options)
	l := &loggedLlama{testLedger: newTestLedger(t, t.TempDir(), nil), t: t, server: server}
	l.target = recorder.Target{Address: server.Address, Log: server.Log}
	l.quietTick()
	return l
}

func (l *loggedLlama) quietTick() recorder.Outcome {
	l.t.Helper()
	outcome := l.tick(l.target)
	if len(outcome.Problems) > 0 {
		l.t.Errorf("warnings: %+v", outcome.Problems)
	}
	return outcome
}

func (l *loggedLlama) add(reply llamatest.Reply, err error) {
	if err != nil {
		l.t.Error(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.served = l.served.Plus(sim.Counters{Prompt: reply.Usage.PromptTokens, Generation: reply.Usage.CompletionTokens, Requests: 1})
	if reply.Usage.CompletionTokens > 0 { // an embedding has no timings
		l.served.Cached += reply.Usage.PromptTokens - reply.Timings.PromptN
	}
}

func (l *loggedLlama) chat(model string, promptTokens, maxTokens int) {
	l.add(l.server.TryChat(model, strings.Repeat("A", promptTokens), maxTokens))
}

// waitForLog waits for the last lines of the requests, which a thread of the server writes after it has answered.
func (l *loggedLlama) waitForLog(probes int64) {
	llamatest.WaitUntil(l.t, "the log is written", func() bool {
		text, _ := os.ReadFile(l.server.Log)
		released := int64(strings.Count(string(text), "stop processing"))
		timed := int64(strings.Count(string(text), "total time ="))
		return released >= l.served.Requests+probes && (timed >= released || l.served.Generation == 0)
	})
}

// expectExact makes further ticks, at which a shortfall would show, and compares the ledger with the responses.
func (l *loggedLlama) expectExact() {
	l.t.Helper()
	for range 3 {
		l.quietTick()
	}
	if got := l.total(); got != l.served || got.Prompt == 0 {
		l.t.Errorf("the ledger has %+v, the responses %+v", got, l.served)
	}
	if total := l.usageUntilNow().Total; total.EstimatedTokens != 0 || *total.Coverage != 1 || !total.Final {
		l.t.Errorf("%d tokens are estimated, the coverage is %v, and final is %v", total.EstimatedTokens, *total.Coverage, total.Final)
	}
}

func TestLlamaLogOfAnAgentThatResendsItsPrompt(t *testing.T) {
	t.Parallel()
	l := startLoggedLlama(t, llamatest.Options{Args: []string{"-lv", "4"}})
	for turn := 1; turn <= 20; turn++ {
		l.chat("", 50*turn, 4)
	}
	l.waitForLog(0)
	l.expectExact()
	if l.served.Cached < l.served.Prompt/2 {
		t.Errorf("the cache served too little to show anything: %+v", l.served)
	}
}

func TestLlamaLogOfSixClientsWithTicksAmongThem(t *testing.T) {
	t.Parallel()
	l := startLoggedLlama(t, llamatest.Options{Args: []string{"-np", "4", "-c", "4096"}})
	const requests, clients, requestsPerTick = 200, 6, 10
	answered := make(chan struct{}, requests)
	for client := range clients {
		go func() {
			for i := client; i < requests; i += clients {
				l.chat("", 10+i*7%90, 1+i%8)
				answered <- struct{}{}
			}
		}()
	}
	for i := range requests {
		<-answered
		if i%requestsPerTick == 0 {
			l.quietTick()
		}
	}
	l.waitForLog(0)
	l.expectExact()
}

func TestLlamaLogOfEmbeddings(t *testing.T) {
	t.Parallel()
	l := startLoggedLlama(t, llamatest.Options{Args: []string{"--embeddings", "--pooling", "mean"}})
	for _, size := range []int{100, 7, 100, 30} {
		reply, err := l.server.Embed(strings.Repeat("E", size))
		if err != nil && strings.Contains(err.Error(), "Invalid input batch") {
			t.Skip("this build of llama-server cannot pool the tiny model's embeddings")
		}
		l.add(reply, err)
	}
	l.waitForLog(0)
	l.expectExact()
	notes := strings.Join(l.usage().Notes, "\n")
	if !strings.Contains(readText(t, l.server.Log), "rm [") && !strings.Contains(notes, "cached tokens") {
		t.Errorf("the log does not tell the cached tokens, but the notes are:\n%s", notes)
	}
}

func TestLlamaLogOutlivesItsProcesses(t *testing.T) {
	t.Parallel()
	l := startLoggedLlama(t, llamatest.Options{})
	serveAndKill := func(probes int64) {
		for i := range 5 {
			l.chat("", 40+i, 6)
		}
		l.waitForLog(probes)
		l.server.Kill()
	}
	// The tick's probe is in the log of a process that is never read again.
	probed := l.target
	probed.Probe = true
	if probe := l.tick(probed).Probe; probe == nil || probe.Error != "" {
		t.Fatalf("the probe gave %+v", probe)
	}
	serveAndKill(1)
	expectState(t, l.quietTick(), store.Down, "")
	l.expectExact()

	l.server.Restart() // a whole run between two ticks
	serveAndKill(1)
	l.server.Restart()
	l.chat("", 30, 3)
	l.waitForLog(1)
	l.expectExact()
	if rows := l.usage().Rows; len(rows) != 1 || rows[0].ProbeTokens == 0 {
		t.Errorf("want one model, with the probe's tokens apart: %+v", rows)
	}
	for metric, samples := range l.trafficSamples() {
		if samples != l.served.Requests {
			t.Errorf("%s has %d samples of %d requests", metric, samples, l.served.Requests)
		}
	}
}

func TestLlamaLogOfARouterThatSwapsBetweenTicks(t *testing.T) {
	t.Parallel()
	l := startLoggedLlama(t, llamatest.Options{RouterModels: []string{"alpha", "beta"}, Args: []string{"--models-max", "1"}})
	l.chat("alpha", 100, 5)
	l.quietTick()
	l.chat("alpha", 100, 5)
	l.chat("beta", 50, 7)
	l.chat("alpha", 30, 3)
	l.waitForLog(0)
	l.expectExact()
	if rows := l.usage().Rows; len(rows) != 2 || rows[1].Model != "beta" || *rows[1].PromptTokens != 70 || *rows[1].GenerationTokens != 7 {
		t.Errorf("want a row for alpha, and one for beta with its own request: %+v", rows)
	}
}

func TestLlamaLogIsEnoughWithoutMetrics(t *testing.T) {
	t.Parallel()
	for name, models := range map[string][]string{"one model": nil, "a router": {"alpha", "beta"}} {
		t.Run(name, func(t *testing.T) {
			l := startLoggedLlama(t, llamatest.Options{NoMetrics: true, RouterModels: models})
			model := ""
			if models != nil {
				model = "beta"
			}
			for turn := 1; turn <= 3; turn++ {
				l.chat(model, 50*turn, 4)
				l.waitForLog(0)
				expectState(t, l.quietTick(), store.Up, "")
			}
			l.server.Restart()
			l.chat(model, 30, 2)
			l.waitForLog(0)
			l.expectExact()
			if rows := l.usage().Rows; len(rows) != 1 || models == nil && rows[0].Restarts != 1 {
				t.Errorf("want one model, with its restart: %+v", rows)
			}
		})
	}
}

func TestLlamaLogThatEchoesAPromptWithLogLines(t *testing.T) {
	t.Parallel()
	l := startLoggedLlama(t, llamatest.Options{Args: []string{"-v"}})
	prompt := "Why so slow?\n" + launchLine(777) + finishLines(777) + listeningLine
	l.add(l.server.TryChat("", prompt, 3))
	// A client that indents its JSON puts the prompt on a line of its own.
	body, _ := json.MarshalIndent(map[string]any{"prompt": prompt, "max_tokens": 3}, "", "  ")
	var reply llamatest.Reply
	err := json.NewDecoder(l.post(t.Context(), string(body))).Decode(&reply)
	l.add(reply, err)
	llamatest.WaitUntil(t, "both prompts are echoed", func() bool {
		return strings.Count(readText(t, l.server.Log), "slot      release") >= 2 &&
			strings.Count(readText(t, l.server.Log), "task 777 | processing task") >= 2
	})
	l.expectExact()
}

func (l *loggedLlama) post(ctx context.Context, body string) io.Reader {
	l.t.Helper()
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, l.server.URL+"/v1/completions", strings.NewReader(body))
	request.Close = true
	response, err := l.server.HTTP.Do(request)
	if err != nil {
		l.t.Fatal(err)
	}
	l.t.Cleanup(func() { _ = response.Body.Close() })
	return response.Body
}

func (l *loggedLlama) waitForReleases(count int) {
	llamatest.WaitUntil(l.t, "the requests have ended", func() bool { return strings.Count(readText(l.t, l.server.Log), "stop processing") >= count })
}

// Each run's speed is that of its finished requests, so cancelling changes nothing between two runs.
func TestLlamaSpeedWithAThirdOfTheStreamsCancelled(t *testing.T) {
	t.Parallel()
	l := startLoggedLlama(t, llamatest.Options{Slow: true, Args: []string{"-lv", "4"}})
	var want []float64
	requests := 0
	for run, cancels := range []bool{false, true} {
		if run > 0 {
			l.server.Restart()
		}
		var tokens, decodeMs float64
		for i := range 6 {
			requests++
			if cancels && i%3 == 0 {
				ctx, cancel := context.WithCancel(t.Context())
				_, _ = io.CopyN(io.Discard, l.post(ctx, `{"prompt":"A","max_tokens":4000,"ignore_eos":true,"stream":true}`), 20_000)
				cancel()
				l.waitForReleases(requests)
				continue
			}
			reply, _ := io.ReadAll(l.post(t.Context(), `{"prompt":"B","max_tokens":30,"ignore_eos":true}`))
			tokens += gjson.GetBytes(reply, "timings.predicted_n").Float()
			decodeMs += gjson.GetBytes(reply, "timings.predicted_ms").Float()
		}
		want = append(want, 1000*tokens/decodeMs)
		l.waitForReleases(requests)
		l.quietTick()
	}
	report, err := query.Runs(t.Context(), l.DB, query.Request{Now: l.clock.Now()})
	if err != nil || len(report.Rows) != len(want) {
		t.Fatalf("got %+v, %v", report, err)
	}
	for i, row := range report.Rows {
		t.Logf("run %d: %.1f tokens a second of %d; the finished requests saw %.1f", i, *row.DecodeTokensPerSecond, *row.GenerationTokens, want[i])
		if math.Abs(*row.DecodeTokensPerSecond/want[i]-1) > 0.02 {
			t.Error("they differ")
		}
	}
}

func TestLlamaLogOfRequestsThatDoNotFit(t *testing.T) {
	t.Parallel()
	l := startLoggedLlama(t, llamatest.Options{Args: []string{"-c", "256", "-np", "1"}})
	for _, promptTokens := range []int{20, 250, 400} { // the last two are cut short and refused
		_, _ = io.ReadAll(l.post(t.Context(), fmt.Sprintf(`{"prompt":%q,"max_tokens":30,"ignore_eos":true}`, strings.Repeat("A", promptTokens))))
	}
	l.waitForReleases(3)
	l.quietTick()
	report, err := query.Requests(t.Context(), l.DB, query.Request{Now: l.clock.Now()})
	if err != nil || *report.Total.MaxContextTokens != 256 || *report.Total.OverContext != 2 {
		t.Errorf("the largest context is %d, and %d did not fit: %v", *report.Total.MaxContextTokens, *report.Total.OverContext, err)
	}
}
