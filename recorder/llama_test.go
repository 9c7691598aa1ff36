package recorder_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/testutil/llamatest"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

type routerModels struct {
	Data []struct {
		ID     string
		Status struct{ Value string }
	}
}

func listModels(t *testing.T, server *llamatest.Server) (answer routerModels) {
	t.Helper()
	response, err := server.HTTP.Get(server.URL + "/models")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

func expectTimings(t *testing.T, ledger *testLedger, want ...llamatest.Timings) {
	t.Helper()
	var prompt, generation int64
	for _, timings := range want {
		prompt += timings.PromptN
		generation += timings.PredictedN
	}
	if got := ledger.total(); got.Prompt-got.Cached != prompt || got.Generation != generation || generation == 0 {
		t.Errorf("the ledger has %+v; the responses had %d prompt and %d generated tokens", got, prompt, generation)
	}
}

func TestLlamaIsReadHoweverItListens(t *testing.T) {
	for name, options := range map[string]llamatest.Options{
		"socket": {Socket: true}, "prefix": {Args: []string{"--api-prefix", "/llm"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if len(options.Args) > 0 {
				llamatest.RequireFlag(t, options.Args[0])
			}
			server := llamatest.Start(t, options)
			ledger := newTestLedger(t, t.TempDir(), nil)
			target := recorder.Target{Address: server.URL + "/v1"}
			if options.Socket {
				target.Address = server.Address
			}
			if o := ledger.tick(target); o.Engine != "llama.cpp" || !slices.Equal(o.Models, []string{"tiny.gguf"}) {
				t.Errorf("found %q on %q: %s", o.Models, o.Engine, o.Detail)
			}
			timings := server.Chat("HELLO", 9)
			ledger.tick(target)
			expectTimings(t, ledger, timings)
		})
	}
}

func TestLlamaWithoutMetricsOrStopped(t *testing.T) {
	t.Parallel()
	server := llamatest.Start(t, llamatest.Options{NoMetrics: true})
	ledger := newTestLedger(t, t.TempDir(), nil)
	expectState(t, ledger.tick(recorder.Target{Address: server.Address}), store.NoMetrics, "start llama-server with --metrics")
	server.Stop()
	expectState(t, ledger.tick(recorder.Target{Address: server.Address}), store.Down, "start the server")
}

func TestASleepingLlamaStaysAsleep(t *testing.T) {
	t.Parallel()
	llamatest.RequireFlag(t, "--sleep-idle-seconds")
	server := llamatest.Start(t, llamatest.Options{Args: []string{"--sleep-idle-seconds", "2"}})
	ledger := newTestLedger(t, t.TempDir(), nil)
	target := recorder.Target{Address: server.Address, Probe: true}
	var all []llamatest.Timings
	// On a slow machine it may fall asleep again before the tick.
	chatAndRead := func() bool {
		all = append(all, server.Chat("HELLO", 5))
		return ledger.tick(recorder.Target{Address: server.Address}).State == store.Up
	}
	llamatest.WaitUntil(t, "it is read", chatAndRead)
	all = []llamatest.Timings{server.Chat("AFTER THE OPENING", 6)}
	llamatest.WaitUntil(t, "it sleeps", server.IsAsleep)
	for range 3 {
		expectState(t, ledger.tick(target), store.Asleep, "asleep")
	}
	if !server.IsAsleep() {
		t.Error("ticks woke the server")
	}
	llamatest.WaitUntil(t, "it is read", chatAndRead)
	expectTimings(t, ledger, all...)
}

func TestALlamaRouterLoadsNothing(t *testing.T) {
	t.Parallel()
	server := llamatest.Start(t, llamatest.Options{RouterModels: []string{"alpha", "beta"}, Args: []string{"--models-max", "1"}})
	ledger := newTestLedger(t, t.TempDir(), nil)
	tickWith := func(want string) {
		t.Helper()
		expectState(t, ledger.tick(recorder.Target{Address: server.Address}), store.Up, "")
		var loaded []string
		for _, model := range listModels(t, server).Data {
			if model.Status.Value != "unloaded" {
				loaded = append(loaded, model.ID)
			}
		}
		if got := strings.Join(loaded, " "); got != want {
			t.Fatalf("after a tick %q is loaded, want %q", got, want)
		}
	}
	tickWith("")
	var all []llamatest.Timings
	for _, model := range []string{"alpha", "alpha", "beta", "alpha"} {
		all = append(all, server.ChatModel(model, "HELLO", 4+len(all)))
		tickWith(model)
	}
	expectTimings(t, ledger, all...)
	if rows := ledger.usage().Rows; len(rows) != 2 || rows[1].Model != "beta" || *rows[1].GenerationTokens != all[2].PredictedN {
		t.Errorf("want a row for alpha, and one for beta with its own request: %+v", rows)
	}
}
