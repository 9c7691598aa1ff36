package recorder_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/recorder"
)

// newWarnings takes some ticks, and returns the numbers of those, from 1, that
// began a warning with a text in it: the ones that `record --quiet` prints.
func (ledger *testLedger) newWarnings(ticks int, target recorder.Target, text string) (numbers []int) {
	ledger.t.Helper()
	for number := 1; number <= ticks; number++ {
		for _, warning := range ledger.tick(target).Announced {
			if strings.Contains(string(warning.Kind)+": "+warning.Text(), text) {
				numbers = append(numbers, number)
			}
		}
	}
	return numbers
}

// newLedgerWithServer returns a testLedger with one simulated server, and that server's target.
func newLedgerWithServer(t *testing.T, config sim.Config) (*testLedger, *sim.Server, recorder.Target) {
	network := sim.Network{}
	ledger := newTestLedger(t, t.TempDir(), network)
	config.Now = ledger.clock.Now
	network["gpu1:8000"] = sim.New(config)
	return ledger, network["gpu1:8000"], recorder.Target{Name: "brain", Address: "gpu1:8000"}
}

func wantTicks(t *testing.T, what string, got []int, want ...int) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: warned at the ticks %v, want %v", what, got, want)
	}
}

func TestAHungServerIsToldOfOnce(t *testing.T) {
	ledger, server, target := newLedgerWithServer(t, sim.Config{})
	ledger.tick(target)
	server.SetLoad(2, 31, 0.9)
	wantTicks(t, "hung", ledger.newWarnings(6, target, "2 running and 31 waiting, with no progress"), 3)

	server.FailNext(sim.Fault500)
	wantTicks(t, "still hung, after one failed reading", ledger.newWarnings(2, target, "hung"))

	for range 4 {
		server.Serve(sim.Request{Prompt: 10, Generation: 1})
		wantTicks(t, "busy", ledger.newWarnings(1, target, "hung"))
	}
	wantTicks(t, "hung again", ledger.newWarnings(4, target, "hung"), 2)
}

func TestFailingProbesAreToldOfOnce(t *testing.T) {
	ledger, server, target := newLedgerWithServer(t, sim.Config{APIKey: "secret"})
	target.Probe = true
	wantTicks(t, "no key", ledger.newWarnings(5, target, "the last three probes failed"), 3)

	server.Stop()
	ledger.tick(target)
	server.Start()
	wantTicks(t, "after an outage", ledger.newWarnings(2, target, "probes"))

	withKey := target
	withKey.APIKey = "secret"
	wantTicks(t, "the right key", ledger.newWarnings(1, withKey, "probes"))
	wantTicks(t, "no key again", ledger.newWarnings(4, target, "probes"), 3)
}

func TestTicksThatKeepAServerAwakeAreToldOfOnce(t *testing.T) {
	const advice = "min_interval above its --sleep-idle-seconds"
	ledger, server, target := newLedgerWithServer(t, sim.Config{Engine: sim.LlamaCppOld})
	wantTicks(t, "never seen asleep", ledger.newWarnings(3, target, advice))

	sleepAndServe := func() {
		server.SetAsleep(true)
		ledger.tick(target)
		server.SetAsleep(false)
		server.Serve(sim.Request{Prompt: 10, Generation: 100, Decode: time.Second})
	}
	for range 2 {
		sleepAndServe()
		wantTicks(t, "it sleeps between ticks", ledger.newWarnings(1, target, advice))
	}
	wantTicks(t, "idle and awake", ledger.newWarnings(3, target, advice), 1)
	sleepAndServe()
	wantTicks(t, "a second time", ledger.newWarnings(3, target, advice))
}
