package stitch

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// down stands for an attempt that found no process.
var down *observed.Reading

func repeated(count int, r *observed.Reading) []*observed.Reading {
	return slices.Repeat([]*observed.Reading{r}, count)
}

func (v Verdict) word() string {
	return [...]string{"none", "opened", "continued", "started", "restarted", "switched"}[v]
}

func TestStep(t *testing.T) {
	type readings = []*observed.Reading
	for _, test := range []struct {
		name     string
		readings readings
		// verdicts are those of the last readings.
		verdicts  string
		tokens    int64
		isInDoubt bool
	}{
		{"a restart with a start time", readings{startedAt(-60, 100), startedAt(7, 900)}, "opened restarted", 900, false},
		{"a server whose clock is behind", readings{startedAt(-60, 100), startedAt(1, 900)}, "restarted", 900, false},
		{"an older process", readings{startedAt(0, 100), startedAt(-1, 900)}, "switched", 0, false},
		{"an identity goes on from its mark", readings{startedAt(-60, 100), startedAt(7, 30), startedAt(-60, 150), startedAt(7, 35)},
			"restarted continued continued", 85, false},
		{"a stale answer of an earlier process", readings{startedAt(-60, 100), startedAt(-60, 150), startedAt(12, 30), startedAt(-60, 100), startedAt(12, 35)},
			"restarted none continued", 85, false},
		{"two stale answers", readings{startedAt(-60, 100), startedAt(-60, 1000), startedAt(-60, 100), startedAt(-60, 100), startedAt(-60, 500)},
			"none switched continued", 1300, true},
		{"and then a fresh one", readings{
			startedAt(-60, 100), startedAt(-60, 1000), startedAt(-60, 100), startedAt(-60, 100), startedAt(-60, 500), startedAt(-60, 1100),
		}, "continued", 1000, false},
		{"stale answers for over an hour", slices.Concat(readings{startedAt(-60, 0), startedAt(-60, 1000)}, repeated(20, startedAt(-60, 100)),
			readings{startedAt(-60, 1100)}), "continued", 1100, false},
		{"a new opaque identity is in doubt", readings{withToken("a", 100), withToken("b", 30)}, "restarted", 30, true},
		{"for an hour", append(readings{withToken("a", 100)}, repeated(13, withToken("b", 30))...), "continued", 30, false},
		{"and is withdrawn if the last one answers again", readings{withToken("a", 100), withToken("b", 30), withToken("b", 37), withToken("a", 120)},
			"continued", 27, false},
		{"a third then only sets a mark", readings{withToken("a", 100), withToken("b", 30), withToken("a", 100), withToken("c", 70)}, "switched", 0, false},
		{"a fall is in doubt", readings{anonymous(1000), anonymous(200)}, "restarted", 200, true},
		{"an outlier is in doubt", readings{anonymous(0), anonymous(1000), anonymous(500_000)}, "continued", 500_000, true},
		{"an outlier is withdrawn", readings{anonymous(1000), anonymous(2000), anonymous(500_000), anonymous(2100)}, "continued", 1100, false},
		{"a burst that fades is no sign of another process", readings{anonymous(1000), anonymous(200_000), anonymous(200_000), anonymous(200_001)},
			"continued", 199_001, true},
		{"a fall after an outage is no sign either", readings{anonymous(1000), down, anonymous(0), anonymous(1000)}, "restarted continued", 1000, true},
		{"a peak that is regained three times", readings{
			anonymous(900), anonymous(100), anonymous(901), anonymous(101), anonymous(902), anonymous(102), anonymous(903),
		}, "continued", 5, false},
		{"a batch job passes the old mark", readings{anonymous(3_000_000), anonymous(1_000_000), anonymous(2_000_000), anonymous(3_000_001)},
			"restarted continued continued", 3_000_001, true},
		{"an old answer is withdrawn, even where a burst has made it no outlier", slices.Concat(
			readings{anonymous(0)}, repeated(14, anonymous(3_000_000)), readings{anonymous(3_100_000), anonymous(3_050_000), anonymous(3_200_000)},
		), "restarted continued", 3_200_000, false},
		{"a huge restart waits", readings{anonymous(9e8), anonymous(2e7)}, "switched", 0, true},
		{"and counts if the work keeps up", readings{anonymous(9e8), anonymous(2e7), anonymous(2.2e7)}, "continued", 2.2e7, true},
		{"and not otherwise", readings{anonymous(9e8), anonymous(2e7), anonymous(2.1e7), anonymous(5e7)}, "continued", 3e7, true},
		{"a first reading after an outage", readings{down, anonymous(300)}, "none started", 300, false},
		{"but not a huge one", readings{down, anonymous(9e8)}, "none opened", 0, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRig()
			var verdicts []string
			for _, reading := range test.readings {
				answer := observed.AnswerOf(reading)
				if reading == down {
					answer = observed.Answer{Status: observed.Status{State: store.Down}}
				}
				verdicts = append(verdicts, r.answer(answer).Sources[0].Verdict.word())
			}
			if got := strings.Join(verdicts, " "); !strings.HasSuffix(got, test.verdicts) {
				t.Errorf("verdicts: %s; want them to end in %s", got, test.verdicts)
			}
			if got := r.tokens(); got != test.tokens {
				t.Errorf("%d tokens, want %d", got, test.tokens)
			}
			if isInDoubt := r.FinalMs < r.nowMs; isInDoubt != test.isInDoubt {
				t.Errorf("in doubt: %v, want %v", isInDoubt, test.isInDoubt)
			}
		})
	}
}

func TestStepLeavesItsSourceAsItWas(t *testing.T) {
	var s source
	for i, reading := range []*observed.Reading{
		withToken("a", 100), withToken("b", 30), withToken("a", 120), anonymous(9e8), anonymous(5), anonymous(9e8), anonymous(7), down,
	} {
		in := stepInput{AtMs: zeroMs + int64(i)*5*minuteMs, Status: observed.Status{State: store.Up}, Reading: reading}
		if reading == down {
			in.State = store.Down
		}
		before, _ := json.Marshal(s)
		next, _ := s.step(in)
		if after, _ := json.Marshal(s); string(before) != string(after) {
			t.Fatalf("step %d changed its source from\n%s to\n%s", i, before, after)
		}
		s = next
	}
}

func TestASteadilyBusyServerBecomesFinal(t *testing.T) {
	r := newRig()
	for tick := range int64(15) {
		r.read(anonymous(tick * 5_000_000))
	}
	if r.FinalMs != r.nowMs || r.tokens() != 70_000_000 {
		t.Errorf("%d tokens, final up to %d ms ago", r.tokens(), r.nowMs-r.FinalMs)
	}
}

func TestADoubtThatIsEndedEarlyHidesNoLaterOutlier(t *testing.T) {
	r := newRig()
	r.read(anonymous(1000))
	r.read(anonymous(5_000_000))
	r.SettleBefore(r.nowMs + 1)
	r.read(anonymous(9_000_000))
	r.read(anonymous(5_000_100))
	if got, want := r.tokens(), int64(4_999_100); got != want {
		t.Errorf("%d tokens, want %d", got, want)
	}
}

func TestWorkWithNoTokenSeriesIsNoZero(t *testing.T) {
	r := newRig()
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
