package recorder_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// These tests are of one process that is read under several addresses, labels or targets.

// movingServer is a testLedger whose one server answers at every address.
type movingServer struct {
	*scriptedTarget
	// bodyOf returns the server's metrics with so many prompt tokens.
	bodyOf func(tokens float64) string
}

// forEachIdentity runs a test with a process that starts just after the first tick.
func forEachIdentity(t *testing.T, test func(*testing.T, movingServer)) {
	for name, bodyOf := range map[string]func(float64) string{
		"start time": func(tokens float64) string { return startedAt(6) + promptA(tokens) },
		"header":     func(tokens float64) string { return llamaTokens("1", tokens) },
		"none":       promptA,
	} {
		t.Run(name, func(t *testing.T) {
			e := movingServer{newScriptedTarget(t), bodyOf}
			e.canned.metrics = refused
			test(t, e)
		})
	}
}

// readAt records a target once for each count of tokens.
func (e movingServer) readAt(target recorder.Target, tokens ...float64) {
	for _, count := range tokens {
		e.canned.metrics = e.bodyOf(count)
		e.tick(target)
	}
}

func brainAt(address string) recorder.Target { return recorder.Target{Name: "brain", Address: address} }

func brainWith(replicas ...string) recorder.Target {
	return recorder.Target{Name: "brain", Replicas: replicas}
}

func TestAProcessUnderAnotherAddressIsNotCountedAgain(t *testing.T) {
	for name, targets := range map[string][2]recorder.Target{
		"a replica is renamed":       {brainWith("gpu:1"), brainWith("alias:1")},
		"url to urls, and back":      {brainAt("balancer:1"), brainWith("gpu:1")},
		"urls to url, and then back": {brainWith("gpu:1"), brainAt("balancer:1")},
	} {
		t.Run(name, func(t *testing.T) {
			forEachIdentity(t, func(t *testing.T, e movingServer) {
				e.tick(targets[0])
				e.readAt(targets[0], 500_000)
				for i, tokens := range []float64{501_000, 503_000} {
					e.readAt(targets[1-i], tokens, tokens+1000)
				}
				// With no identity, the steps at the two changes are left out until they are accepted.
				missing := 504_000 - e.total().Prompt
				if hasIdentity := e.bodyOf(0) != promptA(0); hasIdentity != (missing == 0) {
					t.Errorf("%d tokens are left out", missing)
				}
				e.wantAccepted(missing)
			})
		})
	}
}

func TestReplicasThatStartedTogetherAndLeaveInTurnAreBothCounted(t *testing.T) {
	c := newCluster(t)
	servers := c.startListed(2, sim.Config{})
	both := c.dns["qwen"]
	c.tick(qwenByDNS())
	for _, listed := range [][]string{both, both[1:], both[:1], both} {
		generate(100, servers...)
		c.dns["qwen"] = listed
		c.tick(qwenByDNS())
	}
	c.wantGenerated(800)
}

func TestAProcessWhoseLabelsComeAndGoIsNotCountedAgain(t *testing.T) {
	s := newScriptedTarget(t)
	body := func(labels string, tokens float64) string {
		return series("process_start_time_seconds", labels, atMinute(-60)) + series("vllm:prompt_tokens_total", labels+`model_name="A"`, tokens)
	}
	for i, labels := range []string{"", `pod="a",`, "", `pod="a",`, `pod="b",`, `pod="a",`} {
		s.read(body(labels, float64(1000*i)), body(labels, float64(1000*i+100)))
	}
	s.wantPrompt(5100)
}

func TestAProcessWhoseJobsComeAndGoIsCountedOnce(t *testing.T) {
	s := newScriptedTarget(t)
	under := func(tokens float64, jobs ...string) (body string) {
		for _, job := range jobs {
			body += series("vllm:prompt_tokens_total", `instance="gpu:1",job="`+job+`",model_name="A"`, tokens)
		}
		return body
	}
	s.read(under(1000, "b"), under(2000, "b"), under(3000, "a", "b"), under(4000, "a", "b"), under(5000, "b"))
	s.read(under(100, "a", "b"), under(200, "a", "b"), under(300, "b"))
	s.read(under(10, "a"), under(20, "a", "b"), under(30, "a", "b"))
	s.wantPrompt(4000 + 300 + 30)
	// One job is alone again, with a process that has passed what it last showed.
	s.read(under(5, "a", "b"), under(900, "a", "b"), under(950, "a"), under(990, "a", "b"))
	s.wantPrompt(4000 + 300 + 30 + 990)
}

func TestAnAnswerWithLabelledAndUnlabelledSeriesCountsBoth(t *testing.T) {
	s := newScriptedTarget(t)
	for _, tokens := range []float64{1000, 1100, 1200} {
		s.read(promptA(tokens) + series("vllm:prompt_tokens_total", `pod="a",model_name="A"`, 2*tokens))
	}
	s.wantPrompt(600)
}

func TestAModelThatARouterLoadsLongAfterAMoveCountsFromZero(t *testing.T) {
	s := newScriptedTarget(t)
	s.routed = "unloaded"
	s.tick(brainAt(":7000"))
	s.readRouter("unloaded", "")
	s.readRouter("loaded", llamaTokens("1", 100))
	s.wantPrompt(100)
}

func TestAMoveUnderAWrongClockDoesNotTurnRestartsIntoSwitches(t *testing.T) {
	s := newScriptedTarget(t)
	const ahead = 400 * 24 * time.Hour
	s.canned.metrics = startedAt(-60) + promptA(0)
	s.tick(brainAt(":7000"))
	s.clock.Advance(ahead)
	s.read(startedAt(-60) + promptA(100))
	s.clock.Advance(-ahead)
	_, err := s.Rewind(t.Context())
	s.must(err)
	s.read(startedAt(-60)+promptA(200), startedAt(17)+promptA(50))
	s.wantPrompt(250)
}

func TestAServerAtTwoAddressesIsCountedOnceOrToldOf(t *testing.T) {
	for name, targets := range map[string][]recorder.Target{
		"of one target":  {brainWith("alias:1", "gpu:1")},
		"of two targets": {{Name: "brain", Address: "gpu:1"}, {Name: "alias", Address: "alias:1"}},
	} {
		t.Run(name, func(t *testing.T) {
			forEachIdentity(t, func(t *testing.T, e movingServer) {
				for _, tokens := range []float64{500_000, 500_100, 500_300} {
					e.canned.metrics = e.bodyOf(tokens)
					e.tick(targets...)
				}
				second := targets[len(targets)-1].Name
				if hasIdentity := e.bodyOf(0) != promptA(0); !hasIdentity {
					e.wantPrompt(600)
					if warnings := fmt.Sprint(e.usage().BillWarnings()); !strings.Contains(warnings, "counted twice") {
						t.Errorf("the bill warns of %s", warnings)
					}
					return
				}
				if first := e.total("brain").Prompt; first != 300 || e.total().Prompt != 300 || !slices.Contains(e.lastingProblems(second), problem.CountedElsewhere) {
					t.Errorf("the first has %d of %d tokens, and the second the problems %v", first, e.total().Prompt, e.lastingProblems(second))
				}
				// Both have the one opening balance.
				for _, target := range targets {
					_, err := e.acceptAll(target.Name)
					e.must(err)
				}
				e.wantPrompt(500_300)
			})
		})
	}
}

func TestTheSecondTargetGoesOnWhereTheFirstStops(t *testing.T) {
	s := newScriptedTarget(t)
	first, second := recorder.Target{Name: "zebra", Address: "gpu:1"}, recorder.Target{Name: "alias", Address: "alias:1"}
	tick := func(minute, tokens float64, targets ...recorder.Target) {
		s.canned.metrics = startedAt(minute) + promptA(tokens)
		s.tick(targets...)
	}
	want := func(ofFirst, ofSecond int64) {
		t.Helper()
		if a, b := s.total(first.Name).Prompt, s.total(second.Name).Prompt; a != ofFirst || b != ofSecond {
			t.Fatalf("the targets have %d and %d tokens, want %d and %d", a, b, ofFirst, ofSecond)
		}
	}
	tick(-60, 200_000, first)
	tick(-60, 200_100, second, first)
	tick(-60, 200_300, second, first)
	// The next process goes the same way from its first token.
	tick(17, 40, second, first)
	tick(17, 50, second, first)
	want(350, 0)
	for i := range 5 {
		tick(17, float64(51+i), second)
	}
	want(350, 5)
	tick(17, 55, second, first)
	tick(17, 60, second, first)
	want(355, 5)
}

func TestATargetUnderANewNameLosesNothingToARestartSoonAfter(t *testing.T) {
	s := newScriptedTarget(t)
	tick := func(name, metrics string) {
		s.canned.metrics = metrics
		s.tick(recorder.Target{Name: name, Address: "gpu:1"})
	}
	tick("old", startedAt(-60)+promptA(1000))
	tick("old", startedAt(-60)+promptA(1100))
	tick("new", startedAt(-60)+promptA(1100))
	tick("new", startedAt(-60)+promptA(1500))
	tick("new", startedAt(22)+promptA(30))
	s.wantPrompt(530)
}

func TestAReplicaThatTwoTargetsFindIsCountedOnce(t *testing.T) {
	other := recorder.Target{Name: "other", Address: "dns+http://other:8000"}
	for name, tick := range map[string]func(*cluster) recorder.Outcome{
		"in one tick": func(c *cluster) recorder.Outcome { return c.tick(other, qwenByDNS()) },
		"with one that ticks skip": func(c *cluster) recorder.Outcome {
			seldom := qwenByDNS()
			seldom.MinInterval = 7 * time.Minute
			c.tick(other, seldom)
			return c.tick(other, seldom)
		},
		"in two ticks": func(c *cluster) recorder.Outcome { c.tick(qwenByDNS()); return c.tick(other) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			servers := c.startListed(2, sim.Config{Engine: sim.LlamaCpp})
			tick(c)
			c.dns["other"] = c.dns["qwen"][1:]
			generate(100, servers...)
			if warnings := warningsOf(tick(c)); !strings.Contains(warnings, "the target qwen already reads 127.0.1.2:8000") {
				t.Errorf("warned of %s", warnings)
			}
			c.wantGenerated(200)

			// The other target takes it over, from its counters on.
			c.dns["qwen"] = c.dns["qwen"][:1]
			tick(c)
			generate(10, servers...)
			tick(c)
			c.wantGenerated(220)
		})
	}
}

func TestAcceptTellsApartServersThatStartedTogether(t *testing.T) {
	servers := map[string]*cannedServer{"a:80": {startedAt(-60) + promptA(700)}, "b:80": {startedAt(-60.01) + promptA(9000)}}
	ledger := newTestLedger(t, t.TempDir(), transportFunc(func(r *http.Request) (*http.Response, error) { return servers[r.URL.Host].RoundTrip(r) }))
	ledger.tick(recorder.Target{Name: "a", Address: "a:80"}, recorder.Target{Name: "b", Address: "b:80"})
	if got, err := ledger.acceptAll("a"); got != 700 || err != nil {
		t.Errorf("%d tokens were accepted, want 700; %v", got, err)
	}
}

func TestAcceptCountsNothingThatAnotherNameOfTheAddressHas(t *testing.T) {
	s := newScriptedTarget(t)
	s.canned.metrics = promptA(5000)
	s.tick(recorder.Target{Name: "former", Address: ":8000"})
	s.read(promptA(5100))
	s.wantAccepted(5100)
	if got, err := s.acceptAll("former"); got != 0 || err != nil {
		t.Errorf("%d tokens were accepted a second time; %v", got, err)
	}
}

func TestAcceptRefusesTheOpeningBalanceAfterASalvage(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(promptA(0), promptA(5000))
	// This is what a salvage leaves of a target whose record it has lost.
	s.must(s.DB.Edit(t.Context(), func(tx *store.Tx) error {
		target, err := tx.Target("brain")
		s.must(err)
		target.Recorder = nil
		return tx.Save(target, store.Batch{})
	}))
	s.read(promptA(5100), promptA(5200))
	if _, err := s.acceptAll("brain"); err == nil || !strings.Contains(err.Error(), "salvage") {
		t.Errorf("got %v, want a refusal", err)
	}
	s.wantPrompt(5100)
}
