package recorder_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

var histories = flag.Int("histories", 4, "the number of one server's histories at each length of tick")

// loneServer is one process at a time, with no identity, that lives through phases of work minute by minute.
type loneServer struct {
	random                       *rand.Rand
	prompt, generation, requests int64
	isDown                       bool
	// kindsOfPhase is how many of those in planPhase it can have.
	kindsOfPhase int
	// minutes are what happens in each of the minutes that are left of the phase.
	minutes []func()
}

func (s *loneServer) metrics() string {
	if s.isDown {
		return refused
	}
	return series("sglang:prompt_tokens_total", `model_name="A"`, float64(s.prompt)) +
		series("sglang:generation_tokens_total", `model_name="A"`, float64(s.generation)) +
		series("sglang:num_requests_total", `model_name="A"`, float64(s.requests))
}

func (s *loneServer) serve(tokens int64) {
	s.prompt += tokens - tokens/5
	s.generation += tokens / 5
	s.requests += 1 + tokens/2000
}

// restart begins a process, which serves the same warm-up request each time.
func (s *loneServer) restart() {
	*s = loneServer{random: s.random, kindsOfPhase: s.kindsOfPhase, minutes: s.minutes}
	s.serve(6)
}

func (s *loneServer) plan(minutes int, each func()) {
	for range minutes {
		s.minutes = append(s.minutes, each)
	}
}

// planPhase chooses what happens next. A phase lasts some ticks, however long those are.
func (s *loneServer) planPhase(tickMinutes int) {
	between := func(low, high int) int { return low + s.random.IntN(high-low+1) }
	perMinute := int64(between(1, 9)) * []int64{100, 1000, 10_000, 100_000}[s.random.IntN(4)]
	varied := func() { s.serve(s.random.Int64N(2 * perMinute)) }
	switch s.random.IntN(s.kindsOfPhase) {
	case 0: // idle, for a day at hourly ticks
		s.plan(between(5, 24)*tickMinutes, func() {})
	case 1: // ordinary traffic
		s.plan(between(5, 20)*tickMinutes, varied)
	case 2: // a batch job, and then a restart
		s.plan(between(3, 10*tickMinutes), func() { s.serve(10 * perMinute) })
		s.plan(between(0, 3*tickMinutes), func() {})
		s.plan(1, s.restart)
	case 3: // a benchmark sweep of identical runs
		work, pause := between(2, 3*tickMinutes), between(0, tickMinutes)
		for range between(3, 8) {
			s.plan(1, s.restart)
			s.plan(work, func() { s.serve(perMinute) })
			s.plan(pause, func() {})
		}
	case 4: // a crash loop
		for range between(4, 12) {
			s.plan(between(0, 2), func() { s.isDown = true })
			s.plan(1, s.restart)
			s.plan(between(1, 2*tickMinutes), varied)
		}
	case 5: // an outage of the network
		s.plan(between(1, 5*tickMinutes), func() { s.isDown = true; varied() })
		s.plan(1, func() { s.isDown = false })
	case 6: // an outage of the server
		s.plan(between(1, 5*tickMinutes), func() { s.isDown = true })
		s.plan(1, s.restart)
	case 7: // runs that end within 1% of each other
		for range between(2, 4) {
			s.plan(1, func() { s.restart(); s.serve(10*perMinute - s.random.Int64N(perMinute/20)) })
			s.plan(between(1, 3)*tickMinutes, func() {})
		}
	}
}

func (s *loneServer) pass(tickMinutes int) {
	for range tickMinutes {
		if len(s.minutes) == 0 {
			s.planPhase(tickMinutes)
		}
		happen := s.minutes[0]
		s.minutes = s.minutes[1:]
		happen()
	}
}

// plainRule counts a fall from zero, and any other step as a difference.
type plainRule struct {
	last   loneServer
	tokens int64
}

// read reports whether the reading is a restart, and whether that lands within 1% of the old counters.
func (p *plainRule) read(s *loneServer) (isRestart, isClose bool) {
	last := p.last
	p.last = *s
	isRestart = s.prompt < last.prompt || s.generation < last.generation || s.requests < last.requests
	p.tokens += s.prompt + s.generation
	if !isRestart {
		p.tokens -= last.prompt + last.generation
	}
	return isRestart, isRestart && 100*s.prompt >= 99*last.prompt && 100*s.generation >= 99*last.generation && 100*s.requests >= 99*last.requests
}

// exceptions counts the restarts for which the rules depart from the plain one.
type exceptions struct{ extraordinary, close, closeWithEvent int }

// recordLoneServer checks one history against the plain rule, and reports whether it was equal with no `db accept`.
func recordLoneServer(t *testing.T, seed, tickMinutes int, all *exceptions) bool {
	s := &loneServer{random: rand.New(rand.NewPCG(uint64(seed), uint64(tickMinutes))), kindsOfPhase: 7}
	if seed%10 == 0 {
		s.kindsOfPhase++ // chance alone would hardly bring a restart within 1%
	}
	target := newScriptedTarget(t)
	target.read(s.metrics())
	var plain plainRule
	var found exceptions
	// isRefused says that the last reading was taken for a stale one, and that its process still runs.
	var isRefused bool
	for range 200 {
		s.pass(tickMinutes)
		target.clock.Advance(time.Duration(tickMinutes-5) * time.Minute)
		target.canned.metrics = s.metrics()
		outcome := target.tick(recorder.Target{Name: "brain", Address: ":8000"})
		if s.isDown {
			continue
		}
		isRestart, isClose := plain.read(s)
		switch {
		case outcome.State == store.BadResponse && isClose:
			found.close++
		case outcome.Event == store.Switched && isRefused:
			if !isRestart {
				found.closeWithEvent++
			}
		case outcome.Event == store.Switched && s.prompt+s.generation > 10_000_000:
			found.extraordinary++
		case outcome.State != store.Up || outcome.Event == store.Switched:
			t.Fatalf("an ordinary reading gave %+v", outcome)
		}
		isRefused = outcome.State == store.BadResponse
	}

	total := func() int64 { return target.total().Prompt + target.total().Generation }
	isEqual := total() == plain.tokens
	if !isEqual && found == (exceptions{}) {
		t.Errorf("%d tokens, and the plain rule gives %d", total(), plain.tokens)
	}
	_, err := target.acceptAll("brain")
	target.must(err)
	if got := total(); got > plain.tokens || got < plain.tokens && found.close == found.closeWithEvent {
		t.Errorf("after accepting %+v, %d tokens, and the plain rule gives %d", found, got, plain.tokens)
	}
	all.extraordinary += found.extraordinary
	all.close += found.close
	all.closeWithEvent += found.closeWithEvent
	return isEqual
}

func TestOneServerWithNoIdentityIsCountedByThePlainRule(t *testing.T) {
	for _, tickMinutes := range []int{1, 5, 60} {
		var all exceptions
		var equal int
		for seed := range *histories {
			t.Run(fmt.Sprintf("every %dm/%d", tickMinutes, seed), func(t *testing.T) {
				if recordLoneServer(t, seed, tickMinutes, &all) {
					equal++
				}
			})
		}
		t.Logf("every %dm: %d of %d histories were equal; %d extraordinary restarts, and %d within 1%%, of which %d left an event",
			tickMinutes, equal, *histories, all.extraordinary, all.close, all.closeWithEvent)
	}
}
