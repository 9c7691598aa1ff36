package recorder_test

import (
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// unlucky is a simulated server to which things happen between ticks.
type unlucky struct {
	*sim.Server
	engine sim.Engine
	target recorder.Target
	// unseenRestart is set while no reading has shown the latest restart.
	unseenRestart bool
	// lackedPrompt is set once an answer may have shown cached tokens without their prompt.
	lackedPrompt bool
}

func (u *unlucky) live(t *rapid.T) {
	switch rapid.IntRange(0, 11).Draw(t, "mishap") {
	case 1, 2:
		u.Restart()
		u.unseenRestart = true
	case 3:
		u.Stop()
	case 4:
		u.Restart()
		u.SetLoading(true)
		u.unseenRestart = true
	default:
		if u.Stopped() {
			u.Start()
			u.unseenRestart = true
		}
		u.SetLoading(false)
	}
	// With no identity, only a fall shows a restart, so nothing may overtake or go missing before it is seen.
	hidden := u.unseenRestart && !u.engine.HasIdentity()
	for range rapid.IntRange(0, 3).Draw(t, "requests") {
		prompt := rapid.Int64Range(1, 200_000).Draw(t, "prompt")
		request := sim.Request{
			Prompt: prompt, Cached: rapid.Int64Range(0, prompt-1).Draw(t, "cached"),
			Generation: rapid.Int64Range(1, 5000).Draw(t, "generation"),
			Finish:     sim.Finish(rapid.IntRange(0, 2).Draw(t, "finish")),
			Prefill:    50 * time.Millisecond, Decode: time.Second, Streamed: rapid.Bool().Draw(t, "streamed"),
		}
		if !hidden {
			u.Serve(request)
		}
	}
	u.FailNext(sim.NoFault)
	u.OmitNext("")
	families := u.engine.Families()
	if u.engine == sim.SGLang {
		families.Requests = "" // a histogram's count would stand in for it
	}
	switch rapid.IntRange(0, 7).Draw(t, "answer") {
	case 1:
		u.FailNext(rapid.SampledFrom(sim.Faults()).Draw(t, "fault"))
	case 2:
		if !hidden {
			missing := rapid.SampledFrom([]string{families.Prompt, families.Generation, families.Requests}).Draw(t, "missing")
			u.OmitNext(missing)
			u.lackedPrompt = u.lackedPrompt || missing == families.Prompt
		}
	}
}

func TestRandomHistoriesMatchTheTruth(t *testing.T) {
	parent := t.TempDir()
	seeded.Check(t, func(t *rapid.T) {
		folder, err := os.MkdirTemp(parent, "")
		if err != nil {
			t.Fatal(err)
		}
		network := sim.Network{}
		ledger := newTestLedger(t, folder, network)
		var servers []*unlucky
		var targets []recorder.Target
		for _, name := range []string{"one", "two"} {
			engine := rapid.SampledFrom(sim.Engines()).Draw(t, "engine")
			u := &unlucky{Server: sim.New(sim.Config{Engine: engine, Model: name, Now: ledger.clock.Now}), engine: engine}
			u.target = recorder.Target{Name: name, Address: name + ":8000"}
			network[u.target.Address] = u.Server
			servers = append(servers, u)
			targets = append(targets, u.target)
		}
		for range rapid.IntRange(1, 25).Draw(t, "ticks") {
			ledger.clock.Advance(time.Duration(rapid.Int64Range(1, 7_200_000).Draw(t, "wait")) * time.Millisecond)
			for _, u := range servers {
				u.live(t)
			}
			ledger.clock.Advance(time.Second)
			outcomes, err := ledger.Record(t.Context(), targets...)
			if err != nil {
				t.Fatal(err)
			}
			for i, u := range servers {
				u.unseenRestart = u.unseenRestart && outcomes[i].State != store.Up
			}
		}
		for _, u := range servers {
			got, want := ledger.total(u.target.Name).Plus(ledger.opening(u.target.Name)), u.Shown()
			if u.lackedPrompt {
				want.Cached = min(want.Cached, got.Cached) // they never exceed the prompt
			}
			if got != want {
				t.Fatalf("%s: the ledger has %+v, and the readings showed %+v", u.engine, got, want)
			}
		}
	})
}
