package recorder_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/recorder"
)

// Whatever happens to the log, each computed and each generated token that the
// counters showed is counted once, and usage that was final stays as it was.
func TestEveryTokenIsCountedOnceWhateverHappensToTheLog(t *testing.T) {
	for seed := range uint64(20) {
		w := logWorld{loggedSim: newLoggedSim(t), random: rand.New(rand.NewPCG(seed, 0))}
		w.given = w.target
		w.tick(w.given)
		for range 40 {
			w.step()
		}
		w.finishOpen()
		for range 3 {
			w.tickAndCheckFinal()
		}
		got := w.total()
		if got.Prompt-got.Cached != 40*w.served || got.Generation != 10*w.served || got.Cached > 60*w.served || got.Requests > w.served {
			t.Errorf("seed %d: got %+v for %d requests, after %s", seed, got, w.served, strings.Join(w.steps, ", "))
		}
	}
}

type logWorld struct {
	*loggedSim
	random *rand.Rand
	// given is the target as ticks get it, with or without its log.
	given  recorder.Target
	served int64
	finish func()
	steps  []string
	// finalTokens were the tokens before finalUntil, when they were final.
	finalUntil  time.Time
	finalTokens int64
}

func (w *logWorld) step() {
	steps := []struct {
		name string
		do   func()
	}{
		{"tick", w.tickAndCheckFinal},
		{"tick", w.tickAndCheckFinal},
		{"tick", w.tickAndCheckFinal},
		{"serve", w.asRequest(func() { w.serve(1) })},
		{"lose a request's lines", w.asRequest(func() { w.serveUnlogged(1) })},
		{"launch", w.asRequest(func() { w.finish = w.launch() })},
		{"restart", w.restart},
		{"truncate", func() { _ = os.Truncate(w.target.Log, 0) }},
		{"add or remove the log", w.toggleLog},
	}
	chosen := steps[w.random.IntN(len(steps))]
	w.steps = append(w.steps, chosen.name)
	chosen.do()
}

// asRequest returns a step that frees the server's one slot, and then counts and makes a request.
func (w *logWorld) asRequest(request func()) func() {
	return func() {
		w.finishOpen()
		w.served++
		request()
	}
}

func (w *logWorld) finishOpen() {
	if w.finish != nil {
		w.finish()
		w.finish = nil
	}
}

// restart follows a last reading, so that the counters have shown every token.
func (w *logWorld) restart() {
	w.finishOpen()
	w.tickAndCheckFinal()
	w.server.Restart()
	w.write(listeningLine)
}

func (w *logWorld) toggleLog() {
	if w.given.Log == "" {
		w.given = w.target
		return
	}
	w.given.Log = ""
	w.clock.Advance(time.Hour)
}

func (w *logWorld) tickAndCheckFinal() {
	w.tick(w.given)
	if tokens, _ := w.tokensUntil(w.finalUntil); !w.finalUntil.IsZero() && tokens != w.finalTokens {
		w.t.Fatalf("%d final tokens became %d, after %s", w.finalTokens, tokens, strings.Join(w.steps, ", "))
	}
	if tokens, isFinal := w.tokensUntil(w.clock.Now()); isFinal {
		w.finalUntil = w.clock.Now()
		w.finalTokens = tokens
	}
}

func (w *logWorld) tokensUntil(until time.Time) (tokens int64, isFinal bool) {
	total := w.usageUntil(until).Total
	if total == nil {
		return 0, false
	}
	sum := asCounters(total.PromptTokens, total.CachedTokens, total.GenerationTokens, total.Requests)
	return sum.Prompt + sum.Generation, total.Final
}
