//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/tokrec/tokrec/internal/testutil/llamatest"
)

func TestAStoppedLlamaServerIsHung(t *testing.T) {
	t.Parallel()
	llama := llamatest.Start(t, llamatest.Options{})
	s := newSandbox(t)
	s.run("record", "brain="+llama.Address)
	if err := llama.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	defer llama.Signal(syscall.SIGCONT) //nolint:errcheck // only for a test that has failed

	wantMatches(t, s.tickEveryFiveMinutes(2, "3s"), `\A\z`)
	wantMatches(t, s.tickEveryFiveMinutes(1, "3s"), `\Atokrec: warning: brain: connections accepted, with no answer for 10 minutes; .*restart it\n\z`)
	s.wantFindings("--ignore unread", "hung brain")
	s.wantIncidents(`["hung"]`)

	if err := llama.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	s.tickEveryFiveMinutes(1, "2m")
	s.wantFindings("")
	s.wantIncidents(`["hung"]`)
}

// In a long prefill, an older llama.cpp answers for its metrics only between batches.
func TestAServerThatAnswersForItsHealthIsNotHung(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/health" {
			<-r.Context().Done()
		}
	}))
	defer server.Close()
	s := newSandbox(t)
	wantMatches(t, s.run("record", "--timeout", "3s", "brain="+server.URL), "raise the timeout")
	s.tickEveryFiveMinutes(2, "3s")
	s.wantFindings("--ignore unread")
	s.wantIncidents("[]")
}

func TestARouterWithNoModelLoadedIsHealthy(t *testing.T) {
	t.Parallel()
	llama := llamatest.Start(t, llamatest.Options{RouterModels: []string{"alpha", "beta"}, Args: []string{"--models-max", "1"}})
	s := newSandbox(t)
	s.run("record", "--strict", "brain="+llama.Address)
	s.tickEveryFiveMinutes(4, "2m")
	s.wantFindings("")
	for _, model := range []string{"alpha", "beta"} { // the second unloads the first
		llama.ChatModel(model, "A", 3)
		s.tickEveryFiveMinutes(2, "2m")
	}
	s.wantFindings("")
	if shown := s.run("query", "events", "--since", "all") + s.run("record", "brain"); strings.Contains(shown, "down") {
		t.Errorf("a model that is not loaded is listed as down:\n%s", shown)
	}
}

func TestCancelledStreamsChangeNoSpeedOfALlamaServer(t *testing.T) {
	llama := llamatest.Start(t, llamatest.Options{Slow: true, Args: []string{"-lv", "4", "--parallel", "1"}})
	withLog, without := newSandbox(t), newSandbox(t)
	tick := func() {
		withLog.run("record", "--strict", "--timeout", "2m", "--log", llama.Log, "brain="+llama.Address)
		without.run("record", "--strict", "--timeout", "2m", "brain="+llama.Address)
	}
	tick()
	// The first run has no cancelled stream, and a third of the second's are.
	var want [2]float64
	for run := range want {
		c := &clients{t: t, url: llama.URL}
		for i := range 6 {
			c.atOnce(1, func(int) (string, int, int) {
				if run == 1 && i%3 == 0 {
					return fmt.Sprint(i, "A"), 2000, 400
				}
				return fmt.Sprint(i, "A"), 200, 0
			})
		}
		want[run] = c.decodeSpeed()
		tick()
		llama.Restart()
	}
	for name, s := range map[string]*sandbox{"with a log": withLog, "with none": without} {
		speeds := s.queryJSON("runs").Get("rows.#.decode_tokens_per_second").Array()
		if len(speeds) != len(want) {
			t.Fatalf("%s, the runs' speeds are %v", name, speeds)
		}
		for run, speed := range speeds {
			wantWithin(t, fmt.Sprintf("%s, the speed of run %d", name, run+1), speed.Float(), want[run], 0.1)
		}
	}
}
