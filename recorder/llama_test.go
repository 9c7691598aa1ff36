package recorder_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/llamatest"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// llamaAnswer holds the fields of /props and /models that say what is loaded.
type llamaAnswer struct {
	IsSleeping bool `json:"is_sleeping"`
	Data       []struct {
		ID     string
		Status struct{ Value string }
	}
}

func askLlama(t *testing.T, server *llamatest.Server, path string) (answer llamaAnswer) {
	t.Helper()
	response, err := server.HTTP.Get(server.URL + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

func expectTimings(t *testing.T, n *notebook, want ...llamatest.Timings) {
	t.Helper()
	var prompt, generation int64
	for _, timings := range want {
		prompt, generation = prompt+timings.PromptN, generation+timings.PredictedN
	}
	if got := n.total(); got.Prompt-got.Cached != prompt || got.Generation != generation || generation == 0 {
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
			server, n := llamatest.Start(t, options), newNotebook(t, t.TempDir(), nil)
			target := recorder.Target{Address: server.URL + "/v1"}
			if options.Socket {
				target.Address = server.Address
			}
			if o := n.tick(target); o.Engine != "llama.cpp" || !slices.Equal(o.Models, []string{"tiny.gguf"}) {
				t.Errorf("found %q on %q: %s", o.Models, o.Engine, o.Detail)
			}
			timings := server.Chat("HELLO", 9)
			n.tick(target)
			expectTimings(t, n, timings)
		})
	}
}

func TestLlamaWithoutMetricsOrStopped(t *testing.T) {
	t.Parallel()
	server, n := llamatest.Start(t, llamatest.Options{NoMetrics: true}), newNotebook(t, t.TempDir(), nil)
	expectState(t, n.tick(recorder.Target{Address: server.Address}), store.NoMetrics, "start llama-server with --metrics")
	server.Stop()
	expectState(t, n.tick(recorder.Target{Address: server.Address}), store.Down, "start the server")
}

func TestASleepingLlamaStaysAsleep(t *testing.T) {
	t.Parallel()
	llamatest.RequireFlag(t, "--sleep-idle-seconds")
	server := llamatest.Start(t, llamatest.Options{Args: []string{"--sleep-idle-seconds", "2"}})
	n, target := newNotebook(t, t.TempDir(), nil), recorder.Target{Address: server.Address, Probe: true}
	server.Chat("WAKE UP", 1)
	n.tick(recorder.Target{Address: server.Address})
	before := server.Chat("BEFORE", 5)
	for !askLlama(t, server, "/props").IsSleeping {
		time.Sleep(50 * time.Millisecond)
	}
	for range 3 {
		expectState(t, n.tick(target), store.Asleep, "asleep")
	}
	if !askLlama(t, server, "/props").IsSleeping {
		t.Error("ticks woke the server")
	}
	after := server.Chat("AFTER", 6)
	n.tick(recorder.Target{Address: server.Address})
	expectTimings(t, n, before, after)
}

func TestALlamaRouterLoadsNothing(t *testing.T) {
	t.Parallel()
	server := llamatest.Start(t, llamatest.Options{RouterModels: []string{"alpha", "beta"}, Args: []string{"--models-max", "1"}})
	n := newNotebook(t, t.TempDir(), nil)
	tickWith := func(want string) {
		t.Helper()
		expectState(t, n.tick(recorder.Target{Address: server.Address}), store.Up, "")
		var loaded []string
		for _, model := range askLlama(t, server, "/models").Data {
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
	expectTimings(t, n, all...)
	if rows := n.usage().Rows; len(rows) != 2 || rows[1].Model != "beta" || *rows[1].GenerationTokens != all[2].PredictedN {
		t.Errorf("want a row for alpha, and one for beta with its own request: %+v", rows)
	}
}
