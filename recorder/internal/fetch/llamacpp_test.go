package fetch

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/llamatest"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

func TestASleepingLlamaCppIsReadOnlyIfThatIsKnownToBeSafe(t *testing.T) {
	newer := sim.New(sim.Config{Engine: sim.LlamaCpp, Software: sim.Software{Version: "b2"}})
	w := watch(t, newer)
	newer.SetAsleep(true)
	w.tick(store.Asleep, "/props") // its build is not known yet
	newer.SetAsleep(false)
	w.read("/props /metrics")
	newer.SetAsleep(true)
	for range 2 {
		if r := w.read("/props /metrics /props"); !r.Dormant || !newer.Asleep() {
			t.Errorf("Dormant is %t, and the server's sleep is %t", r.Dormant, newer.Asleep())
		}
	}

	older := sim.New(sim.Config{Engine: sim.LlamaCppOld})
	older.SetAsleep(true)
	w.change(older, nil)
	w.tick(store.Asleep, "/props")
	older.SetAsleep(false)
	w.read("/props /metrics")
	older.SetAsleep(true)
	w.tick(store.Asleep, "/props")
}

func TestAProcessThatAReadingWokeIsLeftToSleep(t *testing.T) {
	server := sim.New(sim.Config{Engine: sim.LlamaCpp, WokenByMetrics: true})
	w := watch(t, server)
	for range 2 {
		w.read("/props /metrics")
		server.SetAsleep(true)
		if w.read("/props /metrics /props").Dormant {
			t.Error("a server that woke is dormant")
		}
		w.read("/props /metrics")
		server.SetAsleep(true)
		w.tick(store.Asleep, "/props")
		w.tick(store.Asleep, "/props")
		server.Restart()
	}
}

// router is llama.cpp's router over simulated models.
type router []*sim.Server

func (models router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var index int
	if _, err := fmt.Sscan(r.URL.Query().Get("model"), &index); err == nil {
		models[index].ServeHTTP(w, r)
		return
	}
	list := `{"id":"unloaded","status":{"value":"unloaded"}}`
	for i, model := range models {
		status := map[bool]string{false: "loaded", true: "sleeping"}[model.Asleep()]
		list += fmt.Sprintf(`,{"id":"%d","status":{"value":%q}}`, i, status)
	}
	pages{"/props": `{"role":"router"}`, "/models": `{"data":[` + list + "]}"}.ServeHTTP(w, r)
}

func TestARoutersModelsSleepEachByItself(t *testing.T) {
	models := router{
		sim.New(sim.Config{Engine: sim.LlamaCppOld}),
		sim.New(sim.Config{Engine: sim.LlamaCpp}),
		sim.New(sim.Config{Engine: sim.LlamaCpp, WokenByMetrics: true}),
	}
	w := watch(t, models)
	for _, want := range []string{"[down up up up]", "[down asleep up up]", "[down asleep up asleep]"} {
		var states []store.State
		for _, source := range w.tick(store.Up, "").Sources {
			states = append(states, source.State)
		}
		if fmt.Sprint(states) != want {
			t.Errorf("the models are %s, want %s", states, want)
		}
		for _, model := range models {
			model.SetAsleep(true)
		}
	}
}

func TestLlamaTellsWhatItRunsAndItsProgress(t *testing.T) {
	llama := llamatest.Start(t, llamatest.Options{Args: []string{"--alias", "chat"}})
	llama.Chat("A", 10)
	r := onlyReading(clientFor(t, llama.Address, "").Observe(t.Context(), observed.Hints{}))
	if r == nil {
		t.Fatal("there is no reading")
	}
	var steps int64
	for _, c := range r.Counters {
		if c.Field == store.ProgressSteps {
			steps = c.Value
		}
	}
	if r.Name != "chat" || r.ModelFile != "tiny.gguf" || r.Version == "" || steps < 10 {
		t.Errorf("%q runs %q on %q, and has taken %d steps", r.Name, r.ModelFile, r.Version, steps)
	}
}
