package recorder_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// These tests combine ticks with imports, edits and a router's changing models.

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// scriptedTarget is a testLedger with one target, brain, that answers as it is told.
type scriptedTarget struct {
	*testLedger
	canned cannedServer
	// routed, unless empty, makes it a router whose one model has this status.
	routed string
}

func newScriptedTarget(t *testing.T) *scriptedTarget {
	s := &scriptedTarget{}
	s.testLedger = newTestLedger(t, t.TempDir(), transportFunc(func(r *http.Request) (*http.Response, error) {
		text := map[string]string{"/props": `{"role":"router"}`, "/models": `{"data":[{"id":"A","status":{"value":"` + s.routed + `"}}]}`}[r.URL.Path]
		if s.routed == "" || text == "" {
			return s.canned.RoundTrip(r)
		} else if s.routed == refused {
			return nil, syscall.ECONNREFUSED
		}
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(text))}, nil
	}))
	return s
}

func (s *scriptedTarget) read(answers ...string) {
	for _, s.canned.metrics = range answers {
		s.tick(recorder.Target{Name: "brain", Address: ":8000"})
	}
}

func (s *scriptedTarget) readRouter(status, metrics string) {
	s.routed = status
	s.read(metrics)
}

func (s *scriptedTarget) window(since, until time.Time, by ...query.Dimension) *query.Report[query.UsageRow] {
	report, err := query.Usage(context.Background(), s.DB, query.Request{Now: s.clock.Now(), Since: since, Until: until, By: by})
	s.must(err)
	return report
}

// importReadings lets time pass while a script reads 1, 1001, 2001 and so on.
func (s *scriptedTarget) importReadings(count int) {
	var lines strings.Builder
	for i := range count {
		s.clock.Advance(5 * time.Minute)
		fmt.Fprintf(&lines, `{"ts":%d,"model":"brain","prompt_tokens_total":%d}`+"\n", s.clock.Now().Unix(), 1+1000*i)
	}
	_, err := s.Import(context.Background(), []recorder.ImportFile{{Content: strings.NewReader(lines.String())}}, recorder.ImportOptions{})
	s.must(err)
}

func (s *scriptedTarget) forgetUntilNow() {
	s.must(s.DB.Edit(context.Background(), func(tx *store.Tx) error {
		target, err := tx.Target("brain")
		s.must(err)
		return tx.Forget(target, s.clock.Now().UnixMilli())
	}))
}

func (s *scriptedTarget) wantPrompt(want int64) {
	s.t.Helper()
	if got := s.total().Prompt; got != want {
		s.t.Fatalf("%d prompt tokens, want %d", got, want)
	}
}

func TestAChangedAddressCountsNothingThatAnotherServerServedBefore(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(promptA(1000), promptA(2000))
	s.canned.metrics = promptA(9e8)
	s.tick(recorder.Target{Name: "brain", Address: ":8001"})
	s.wantPrompt(1000)
}

func TestAStartThatAnImportHasSeenIsNotCountedAgain(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(refused)
	s.importReadings(11)
	s.read(startedAt(6) + promptA(10_001))
	s.wantPrompt(10_000)
}

func TestAFailedAttemptLeavesImportedTimeCovered(t *testing.T) {
	s := newScriptedTarget(t)
	s.read("")
	since := s.clock.Now().Add(5 * time.Minute)
	s.importReadings(20)
	until := s.clock.Now()
	s.read(promptA(100_000))
	if coverage := *s.window(since, until).Total.Coverage; coverage != 1 {
		t.Errorf("coverage is %v", coverage)
	}
}

func TestNoTokensFallInARoutersOutage(t *testing.T) {
	s := newScriptedTarget(t)
	s.readRouter("loaded", llamaTokens("1", 100))
	s.readRouter("unloaded", "")
	since := s.clock.Now()
	for range 5 {
		s.readRouter(refused, "")
	}
	until := s.clock.Now()
	s.readRouter("loaded", llamaTokens("2", 9000))
	if s.wantPrompt(9000); *s.window(since, until).Total.PromptTokens != 0 {
		t.Error("tokens are spread over the outage")
	}
}

func TestARoutersModelThatIsFirstSeenAsleepIsNotFinal(t *testing.T) {
	s := newScriptedTarget(t)
	s.readRouter("unloaded", "")
	s.readRouter("loaded", llamaTokens("1", 100))
	s.readRouter("unloaded", "")
	other := s.Transport
	s.Transport = transportFunc(func(r *http.Request) (*http.Response, error) {
		response, err := other.RoundTrip(r)
		if r.URL.Path == "/models" {
			response.Body = io.NopCloser(strings.NewReader(`{"data":[{"id":"B","status":{"value":"sleeping"}}]}`))
		}
		return response, err
	})
	since := s.clock.Now()
	s.read("")
	if s.window(since, s.clock.Now()).Total.Final {
		t.Error("final, although B's tokens are yet to be read")
	}
}

func TestAnAnswerWithOnlyPrefillWorkersNeedsAPerson(t *testing.T) {
	s := newScriptedTarget(t)
	s.canned.metrics = series("sglang:prompt_tokens_total", `model_name="A",engine_type="prefill",worker_addr="a"`, 5)
	if outcome := s.tick(brainAt(":8000")); outcome.State != store.NoMetrics || len(outcome.Announced) != 1 || !strings.Contains(outcome.Detail, "decode workers") {
		t.Errorf("got %+v", outcome)
	}
}

func TestRetiringReleasesWhatAKilledProbeHeldBack(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(promptA(1000))
	sent, ended := make(chan struct{}), make(chan struct{})
	ctx, kill := context.WithCancel(t.Context())
	prober := s.Recorder
	prober.Transport = transportFunc(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodPost {
			close(sent)
			<-r.Context().Done()
		}
		return (&cannedServer{promptA(1000)}).RoundTrip(r)
	})
	go func() {
		defer close(ended)
		_, _ = prober.Probe(ctx, recorder.Target{Name: "brain", Address: ":8000"}, recorder.ProbeOptions{Runs: 1, MaxTokens: 1, PromptWords: 1, Timeout: time.Hour})
	}()
	defer func() { kill(); <-ended }()
	<-sent
	s.read(promptA(51_000))
	s.wantPrompt(0)
	s.must(s.Retire(t.Context(), "brain"))
	s.wantPrompt(50_000)
}

func TestSplitsAddUpAfterForgettingDuringAnOutage(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(append([]string{promptA(1000)}, make([]string, 20)...)...)
	s.forgetUntilNow()
	s.read(promptA(22_000))
	if s.wantPrompt(21_000); *s.window(s.clock.Now().AddDate(0, 0, -3), time.Time{}, query.Hour).Total.PromptTokens != 21_000 {
		t.Error("the hours do not add up")
	}
}

func TestADeadRecorderStillShowsAfterItsReadingsAreForgotten(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(promptA(1000), promptA(2000))
	s.clock.Advance(time.Hour)
	s.forgetUntilNow()
	s.clock.Advance(time.Hour)
	if rows := s.window(s.clock.Now().Add(-time.Hour), time.Time{}).Rows; len(rows) != 1 || rows[0].Model != "A" || *rows[0].Coverage != 0 {
		t.Errorf("rows: %+v", rows)
	}
}
