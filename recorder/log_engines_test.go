package recorder_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/recorder/internal/probe"
	"github.com/tokrec/tokrec/store"
)

// jsonServer answers each path with the body that was last set for it.
type jsonServer struct {
	*httptest.Server
	bodies sync.Map
}

func newJSONServer(t *testing.T) *jsonServer {
	s := &jsonServer{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, found := s.bodies.Load(r.URL.Path)
		if !found {
			http.NotFound(w, r)
			return
		}
		_, _ = fmt.Fprint(w, body)
	}))
	t.Cleanup(s.Close)
	return s
}

func expectModels(t *testing.T, ledger *testLedger, want map[string]sim.Counters) {
	t.Helper()
	rows := ledger.usage().Rows
	for _, row := range rows {
		if got := asCounters(row.PromptTokens, row.CachedTokens, row.GenerationTokens, row.Requests); got != want[row.Model] {
			t.Errorf("%s has %+v, want %+v", row.Model, got, want[row.Model])
		}
	}
	if len(rows) != len(want) {
		t.Errorf("%d models, want %d: %+v", len(rows), len(want), rows)
	}
}

func newOllama(t *testing.T, version string) (*jsonServer, *testLedger, recorder.Target) {
	server := newJSONServer(t)
	server.bodies.Store("/api/version", `{"version":"`+version+`"}`)
	server.bodies.Store("/api/ps", `{"models":[]}`)
	target := recorder.Target{Name: "desk", Address: server.URL, Log: filepath.Join(t.TempDir(), "server.log")}
	appendTo(t, target.Log, ollamaAccessLine)
	return server, newTestLedger(t, t.TempDir(), nil), target
}

const ollamaAccessLine = `[GIN] 2026/11/01 - 08:00:01 | 200 | 1ms | 127.0.0.1 | GET      "/api/ps"` + "\n"

func ollamaLoadLines(model string, count int) string {
	const prefix = "time=2026-11-01T08:00:01Z level=INFO source=sched.go:1 msg="
	return fmt.Sprintf("%s\"template selection\" model=host/library/%s\n%[1]s\"loaded runners\" count=%[3]d\n", prefix, model, count)
}

func TestOllamaIsCountedFromItsLog(t *testing.T) {
	server, ledger, target := newOllama(t, "0.33.0")
	request := launchLine(0) + finishLines(0)
	tickAfter := func(lines, loaded, warning string) {
		t.Helper()
		appendTo(t, target.Log, lines+ollamaAccessLine)
		server.bodies.Store("/api/ps", `{"models":[`+loaded+`]}`)
		expectTicks(t, ledger, target, warning)
	}
	tickAfter("", "", "")
	tickAfter("", "", "")
	tickAfter(ollamaLoadLines("a:1", 1)+request+ollamaLoadLines("b:1", 1)+request+request, `{"name":"b:1"}`, "")
	tickAfter(ollamaLoadLines("a:1", 2)+request, `{"name":"a:1"},{"name":"b:1"}`, "")
	tickAfter("", `{"name":"a:1"}`, "")
	tickAfter(request, "", "")
	tickAfter("", "", "")
	expectModels(t, ledger, map[string]sim.Counters{"a:1": logged(2), "b:1": logged(2), "(several)": logged(1)})
	if total := ledger.usageUntilNow().Total; total.Restarts != 0 || *total.Coverage != 1 || !total.Final || total.EstimatedTokens != 0 {
		t.Errorf("the total is %+v, with a coverage of %v", total, *total.Coverage)
	}

	if err := os.Truncate(target.Log, 0); err != nil {
		t.Fatal(err)
	}
	tickAfter("", "", "it was truncated")
	if coverage := *ledger.usageUntilNow().Total.Coverage; coverage == 1 || !ledger.hasEvent("desk", store.Lost) {
		t.Errorf("nothing tells of the truncation; the coverage is %v", coverage)
	}
	expectTicks(t, ledger, target, "", "", "does not grow")
}

func TestOllamaThatCannotBeCounted(t *testing.T) {
	for version, advice := range map[string]string{"0.24.0": "upgrade it to 0.30", "0.33.0": "--log journal:ollama"} {
		server, ledger, target := newOllama(t, version)
		server.bodies.Store("/api/ps", `{"models":[{"name":"a:1"}]}`)
		if version != "0.24.0" {
			target.Log = ""
		}
		expectTicks(t, ledger, target, advice, "")
		if total := ledger.usage().Total; total != nil && (total.PromptTokens != nil || total.Requests != nil) {
			t.Errorf("%s: usage is known: %+v", version, total)
		}
		if got := ledger.lastingProblems("desk"); !slices.Equal(got, []problem.Kind{problem.NoTokenCounters}) {
			t.Errorf("%s: the problems are %q", version, got)
		}
	}
}

func TestOllamaAsAReplicaIsNoSilentZero(t *testing.T) {
	server, ledger, _ := newOllama(t, "0.33.0")
	stopped := newJSONServer(t)
	stopped.Close()
	ledger.tick(recorder.Target{Name: "desks", Replicas: []string{stopped.URL, server.URL}})
	if got := ledger.lastingProblems("desks"); !slices.Equal(got, []problem.Kind{problem.NoTokenCounters}) {
		t.Errorf("the problems are %q", got)
	}
}

func TestAProbeLoadsNoModelOfAnOllamaThatGaveNoReading(t *testing.T) {
	server, ledger, target := newOllama(t, "0.33.0")
	ledger.tick(target)
	server.bodies.Delete("/api/ps")
	runs, err := ledger.Probe(t.Context(), target, recorder.ProbeOptions{Runs: 1, MaxTokens: 1, PromptWords: 1, Model: "a:1"})
	if len(runs) > 0 || !errors.Is(err, probe.ErrNotLoaded) {
		t.Errorf("got %+v, %v", runs, err)
	}
}

func TestLlamaSwapIsCountedFromItsActivity(t *testing.T) {
	server := newJSONServer(t)
	server.bodies.Store("/running", `{"running":[]}`)
	ledger := newTestLedger(t, t.TempDir(), nil)
	target := recorder.Target{Name: "swap", Address: server.URL}
	// tickWith lists a row for each model, with IDs from firstID on. boot stands for the time, which tells processes apart.
	tickWith := func(boot, firstID int, models []string, warning string) {
		t.Helper()
		var rows []string
		for i, model := range slices.Backward(models) {
			status := http.StatusOK
			if model == "nope" {
				status = http.StatusNotFound
			}
			rows = append(rows, fmt.Sprintf(`{"id":%d,"timestamp":"2026-11-01T08:0%d:00Z","model":%q,"resp_status_code":%d,"tokens":`+
				`{"cache_tokens":60,"input_tokens":40,"output_tokens":10,"prompt_per_second":1000,"tokens_per_second":50}}`, firstID+i, boot, model, status))
		}
		server.bodies.Store("/api/metrics/activity", `{"total_pages":1,"data":[`+strings.Join(rows, ",")+`]}`)
		expectTicks(t, ledger, target, warning)
	}
	tickWith(1, 1, []string{"old"}, "")
	tickWith(1, 1, []string{"old", "alpha", "nope", "beta"}, "")
	if total := ledger.usageUntilNow().Total; *total.Coverage != 1 || !total.Final {
		t.Errorf("final is %v, and the coverage %v", total.Final, *total.Coverage)
	}
	tickWith(1, 12, []string{"alpha"}, "the records of 7 requests")
	tickWith(2, 1, []string{"beta", "beta"}, "")
	tickWith(2, 1, []string{"beta", "beta"}, "")
	expectModels(t, ledger, map[string]sim.Counters{"alpha": logged(2), "beta": logged(3)})
	if total := ledger.usageUntilNow().Total; *total.Coverage != 0.5 || total.Restarts != 1 || !ledger.hasEvent("swap", store.Lost) {
		t.Errorf("%d restarts, and a coverage of %v", total.Restarts, *total.Coverage)
	}
	if samples := ledger.trafficSamples(); samples["prefill"] != 5 || samples["tpot"] != 5 || samples["e2e"] != 5 {
		t.Errorf("the latencies have the samples %v", samples)
	}

	// What another llama-swap served before the target was pointed at it is not usage.
	server = newJSONServer(t)
	server.bodies.Store("/running", `{"running":[]}`)
	target.Address = server.URL
	tickWith(3, 1, []string{"old", "old", "old"}, "")
	tickWith(3, 1, []string{"old", "old", "old", "alpha"}, "")
	expectModels(t, ledger, map[string]sim.Counters{"alpha": logged(3), "beta": logged(3)})
}

func TestRequestsWithNoTokensHaveANoteAndStopABill(t *testing.T) {
	for requests, stops := range map[int]bool{10: true, 200: false} {
		_, ledger, target := newOllama(t, "0.33.0")
		ledger.tick(target)
		reply := `[GIN] 2026/11/01 - 08:00:05 | 200 | 2.5s | 127.0.0.1 | POST     "/api/chat"` + "\n"
		appendTo(t, target.Log, ollamaLoadLines("a:1", 1)+strings.Repeat(launchLine(0)+finishLines(0)+reply, requests)+reply)
		ledger.tick(target)
		if notes := strings.Join(ledger.usage().Notes, "\n"); !strings.Contains(notes, "1 request (") || !strings.Contains(notes, "cloud") {
			t.Errorf("the notes are:\n%s", notes)
		}
		found, err := query.CheckBill(t.Context(), ledger.DB, query.Request{Now: ledger.clock.Now(), Until: ledger.clock.Now()}, query.Strictness{})
		if got := slices.ContainsFunc(found.Stopping, func(p problem.Problem) bool { return p.Kind == problem.TokenlessRequests }); got != stops || err != nil {
			t.Errorf("one among %d requests gave %v, %v", requests, found, err)
		}
	}
}

func TestOnlyRequestsWithNoTokensAreNoZero(t *testing.T) {
	_, ledger, target := newOllama(t, "0.33.0")
	ledger.tick(target)
	reply := `[GIN] 2026/11/01 - 08:00:05 | 200 | 2.5s | 127.0.0.1 | POST     "/api/embed"` + "\n"
	appendTo(t, target.Log, ollamaLoadLines("a:1", 1)+strings.Repeat(reply, 3))
	ledger.tick(target)
	total := ledger.usage().Total
	if total.PromptTokens != nil || total.CachedTokens != nil || total.GenerationTokens != nil || *total.Requests == 0 {
		t.Errorf("the total is %+v", total)
	}
	status, err := query.Status(t.Context(), ledger.DB, ledger.clock.Now())
	if err != nil || status[0].PromptTokensToday != nil || status[0].GenerationTokensToday != nil {
		t.Errorf("the status is %+v, %v", status, err)
	}
}

func TestSuppressedLinesOfOllamaAreLost(t *testing.T) {
	_, ledger, target := newOllama(t, "0.33.0")
	ledger.tick(target)
	appendTo(t, target.Log, "Suppressed 120 messages from ollama.service\n"+ollamaLoadLines("a:1", 1)+launchLine(0)+finishLines(0))
	expectTicks(t, ledger, target, "journald has suppressed")
	if coverage := *ledger.usageUntilNow().Total.Coverage; coverage == 1 || !ledger.hasEvent("desk", store.Lost) {
		t.Errorf("nothing tells of the loss; the coverage is %v", coverage)
	}
}
