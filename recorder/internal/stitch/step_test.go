package stitch

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// down stands for an attempt that found no process.
var down *observed.Reading

func repeated(count int, r *observed.Reading) []*observed.Reading {
	return slices.Repeat([]*observed.Reading{r}, count)
}

func TestStep(t *testing.T) {
	type readings = []*observed.Reading
	old := func(promptTokens int64) *observed.Reading { return startedAt(-60, promptTokens) }
	for _, test := range []struct {
		name     string
		readings readings
		// verdicts are those of the last readings, and events the kinds of all but failures and uncovered time.
		verdicts, events string
		tokens           int64
	}{
		{"a restart with a start time", readings{old(100), startedAt(7, 900)}, "opened restarted", "opening restart", 900},
		{"a server whose clock is behind", readings{old(100), startedAt(1, 900)}, "restarted", "opening restart", 900},
		{"an older process", readings{startedAt(0, 100), startedAt(-1, 900)}, "switched", "opening switched", 0},
		{"an identity goes on from its mark", readings{old(100), startedAt(7, 30), old(150), startedAt(7, 35)},
			"restarted continued continued", "opening restart", 85},
		{"a stale answer of an earlier process", readings{old(100), old(150), startedAt(12, 30), old(100), startedAt(12, 35)},
			"restarted none continued", "opening restart", 85},
		{"two stale answers", readings{old(100), old(1000), old(100), old(500), old(1100)}, "none none continued", "opening", 1000},
		{"the third sets a second mark", readings{old(100), old(1000), old(100), old(100), old(100), old(500)},
			"none none switched continued", "opening switched", 1300},
		{"and the higher one still holds", slices.Concat(readings{old(0), old(1000)}, repeated(20, old(100)), readings{old(1100)}),
			"continued", "opening switched", 1100},
		{"a mark that is passed is not used again", slices.Concat(readings{old(0), old(1000)}, repeated(3, old(100)), readings{old(1100), old(1000), old(1200)}),
			"continued none continued", "opening switched", 1200},
		{"a new opaque identity", readings{withToken("a", 100), withToken("b", 130)}, "restarted", "opening restart", 130},
		{"among several, a third only sets a mark", readings{withToken("a", 100), withToken("b", 30), withToken("a", 110), withToken("c", 70)},
			"restarted continued switched", "opening restart unusual switched", 40},
		{"counters that outlive their identity", readings{outliving("a", 100), outliving("b", 130)}, "restarted", "opening restart", 30},
		{"and ones that do not", readings{outliving("a", 100), outliving("b", 30)}, "restarted", "opening restart", 30},
		{"own requests show a restart that the tokens hide", readings{asked(5, 100), asked(1, 900), asked(0, 901)}, "restarted restarted", "opening restart restart", 1801},
		{"a fall", readings{anonymous(1000), anonymous(200)}, "restarted", "opening restart", 200},
		{"a batch job and a restart", readings{anonymous(6), anonymous(3e6), anonymous(6e6), anonymous(9e6), down, down, anonymous(6)},
			"restarted", "opening restart", 9e6},
		{"a peak that is regained three times", readings{anonymous(900), anonymous(100), anonymous(901), anonymous(101), anonymous(902), anonymous(102)},
			"restarted", "opening restart restart restart", 1905},
		{"a slight fall is a stale answer", readings{anonymous(0), anonymous(1e6), anonymous(990_000), anonymous(1_000_100)}, "none continued", "opening", 1_000_100},
		{"and a switch if it lasts", readings{anonymous(0), anonymous(1e6), anonymous(990_000), anonymous(995_000), anonymous(1_000_100)},
			"none switched continued", "opening switched", 1_005_100},
		{"but a restart after an outage", readings{anonymous(1e6), down, anonymous(999_999)}, "restarted", "opening restart", 999_999},
		{"and past 1%", readings{anonymous(1e6), anonymous(989_999)}, "restarted", "opening restart", 989_999},
		{"an extraordinary restart is left out", readings{anonymous(9e8), anonymous(2e7)}, "switched", "opening switched", 0},
		{"counts if the work keeps up", readings{anonymous(9e8), anonymous(2e7), anonymous(2.2e7)}, "continued", "opening restart", 2.2e7},
		{"and not otherwise", readings{anonymous(9e8), anonymous(2e7), anonymous(2.1e7), anonymous(5e7)}, "continued", "opening switched", 3e7},
		{"an extraordinary rise is counted", readings{anonymous(0), anonymous(10), anonymous(2e7), anonymous(2e7)}, "continued", "opening unusual", 2e7},
		{"and is not unusual if the work keeps up", readings{anonymous(0), anonymous(10), anonymous(2e7), anonymous(2.3e7)}, "continued", "opening", 2.3e7},
		{"nor with an identity", readings{withToken("a", 0), withToken("a", 2e7), withToken("a", 2e7)}, "continued", "opening", 2e7},
		{"a first reading after an outage", readings{down, anonymous(300)}, "none started", "", 300},
		{"but not an extraordinary one", readings{down, anonymous(9e8)}, "none opened", "opening", 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRig(t)
			var verdicts, events []string
			for _, reading := range test.readings {
				answer := observed.AnswerOf(reading)
				if reading == down {
					answer = observed.Answer{Status: observed.Status{State: store.Down}}
				}
				verdict := r.answer(answer).Sources[0].Verdict
				verdicts = append(verdicts, [...]string{"none", "opened", "continued", "started", "restarted", "switched"}[verdict])
			}
			if got := strings.Join(verdicts, " "); !strings.HasSuffix(got, test.verdicts) {
				t.Errorf("verdicts: %s; want them to end in %s", got, test.verdicts)
			}
			for _, e := range slices.Concat(r.Batch.Events, r.pendingEvents()) {
				if slices.Contains([]store.EventKind{store.Opening, store.Restart, store.Switched, store.Unusual}, e.Kind) {
					events = append(events, string(e.Kind))
				}
			}
			if got := strings.Join(events, " "); got != test.events {
				t.Errorf("events: %s; want %s", got, test.events)
			}
			if got := r.tokens(); got != test.tokens {
				t.Errorf("%d tokens, want %d", got, test.tokens)
			}
			if r.Booking.FinalMs != r.nowMs {
				t.Errorf("final only up to %d ms ago", r.nowMs-r.Booking.FinalMs)
			}
		})
	}
}

func TestSeveralProcessesWithNoIdentityCountNothingUntilOneHasAnsweredForAnHour(t *testing.T) {
	r := newRig(t)
	r.read(anonymous(0))
	several := observed.AnswerOf(anonymous(5000))
	several.Sources[0].Several = true
	r.answer(several)
	for tick := range int64(13) {
		if result := r.read(anonymous(6000 + tick)); r.tokens() != 0 || (len(result.Problems.Raised) == 1) != (tick < 12) {
			t.Fatalf("at tick %d, %d tokens and the problems %v", tick, r.tokens(), result.Problems.Raised)
		}
	}
	r.read(anonymous(6112))
	uncovered := slices.DeleteFunc(r.Batch.Events, func(e store.Event) bool { return e.Kind != store.Uncovered })
	if r.tokens() != 100 || len(uncovered) != 1 || uncovered[0].UntilMs-uncovered[0].FromMs != 70*minuteMs {
		t.Errorf("%d tokens, and the uncovered time %+v", r.tokens(), uncovered)
	}
}

func TestRetimeLeavesNoTimestampInTheFuture(t *testing.T) {
	r := newRig(t)
	r.Lease("", "", 1, timerange.Range{FromMs: r.nowMs, UntilMs: r.nowMs + 60*minuteMs})
	r.read(withToken("a", 100))
	r.answer(observed.Answer{Status: observed.Status{State: store.Down}})
	r.read(withToken("b", 9e8))
	r.answer(observed.Answer{Status: observed.Status{State: store.Timeout}})
	r.Retime(func(timeMs int64) int64 { return min(timeMs, 1) })
	state, err := r.Encode()
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`"(\w+)":\d{13}`).FindAllSubmatch(state, -1) {
		if key := string(match[1]); !strings.HasSuffix(key, "clock_ms") {
			t.Errorf("%s was not moved in %s", key, state)
		}
	}
}

func TestWorkWithNoTokenSeriesIsNoZero(t *testing.T) {
	r := newRig(t)
	idle := anonymous(0)
	idle.Counters = nil
	working := *idle
	working.Working = true
	var states []string
	for _, reading := range []*observed.Reading{idle, &working, &working, idle, anonymous(70)} {
		result := r.read(reading)
		r.Target.Problems, _ = problem.Advance(r.Target.Problems, result.Problems, result.AtMs)
		states = append(states, string(result.State))
	}
	if got := strings.Join(states, " "); got != "up up no_metrics no_metrics up" || r.tokens() != 70 {
		t.Errorf("%s, and %d tokens", got, r.tokens())
	}
	if problems := r.Target.Problems; len(problems) != 1 || problems[0].Kind != problem.NoTokenCounters || problems[0].UntilMs != r.nowMs {
		t.Errorf("problems: %+v", problems)
	}
}
