package recorder_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tokrec/tokrec/recorder"
)

// These tests are of two processes that look like one.

func TestProcessesThatLookAlikeAreBothCountedInFull(t *testing.T) {
	host := func(job string, tokens float64) string {
		return series("vllm:prompt_tokens_total", `instance="localhost:8000",job="`+job+`",model_name="A"`, tokens)
	}
	for name, targetsOf := range map[string]func(a, b float64) []recorder.Target{
		"one start time": func(a, b float64) []recorder.Target {
			return []recorder.Target{{Name: "a", Saved: []byte(startedAt(-1) + promptA(a))}, {Name: "b", Saved: []byte(startedAt(-1) + promptA(b))}}
		},
		"one instance": func(a, b float64) []recorder.Target {
			return []recorder.Target{{Name: "merged", Saved: []byte(host("a", a) + host("b", b))}}
		},
	} {
		for seed := range uint64(4) {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				ledger := newTestLedger(t, t.TempDir(), nil)
				random := rand.New(rand.NewPCG(seed, 0))
				const opening = 1000
				a, b := float64(opening), float64(opening)
				ledger.tick(targetsOf(a, b)...)
				// They share the work, then have a lull, and then share it again, so that each overtakes the other.
				for tick := range 20 {
					if isLull := tick >= 8 && tick < 14; !isLull {
						share := float64(random.IntN(20_000))
						a += 60_000 + share
						b += 80_000 - share
					}
					ledger.tick(targetsOf(a, b)...)
				}
				if got, want := ledger.total().Prompt, int64(a+b-2*opening); got != want {
					t.Errorf("%d prompt tokens, want %d", got, want)
				}
			})
		}
	}
}

func TestModelsWithCreationTimesOfTheirOwnAreOneProcess(t *testing.T) {
	s := newScriptedTarget(t)
	for _, tokens := range []float64{100, 200, 300} {
		s.read(startedAt(-60) + promptA(tokens) + promptOf("B", tokens) +
			series("vllm:prompt_tokens_created", `model_name="A"`, atMinute(-59)) + series("vllm:prompt_tokens_created", `model_name="B"`, atMinute(-58)))
	}
	s.wantPrompt(400)
	if coverage := *s.window(s.clock.Now().Add(-5*time.Minute), s.clock.Now()).Total.Coverage; coverage != 1 {
		t.Errorf("coverage is %v", coverage)
	}
}
