package requestlog

import (
	"slices"
	"testing"
	"time"

	"github.com/tokrec/tokrec/store"
)

// tick is one read of the log and one reading of the counters, of prompt tokens only.
type tick struct {
	rise, logged, maybe int64
	open, step          int64
	// ended is logged by requests that were open at the last read.
	ended  int64
	behind bool
	// restart is seen by the counters, and startLine in the log, after oldLogged.
	restart, startLine bool
	oldLogged          int64
}

func (c CrossCheck) after(t tick) (CrossCheck, int64) {
	var tally Tally
	tally.Add(Request{Counted: Tokens{Prompt: t.oldLogged}})
	if t.startLine {
		tally.Start("")
	}
	tally.Add(Request{Counted: Tokens{Prompt: t.logged}, MaybeCounted: Tokens{Prompt: t.maybe}})
	tally.Add(Request{Counted: Tokens{Prompt: t.ended}, WasOpen: true})
	step := Tokens{Prompt: t.step}
	counters := Counters{Rise: Tokens{Prompt: t.rise}, Restarted: t.restart, Step: step, OpenPromptTokens: t.open}
	c, lostByOld, _ := c.Log(&tally, "", &counters)
	c, lost := c.Compare(counters, !t.behind)
	return c, lostByOld.Plus(lost).Sum()
}

func TestCrossCheck(t *testing.T) {
	for name, c := range map[string]struct {
		ticks []tick
		lost  []int64
	}{
		"in step":                       {[]tick{{rise: 100, logged: 100}, {}, {}}, []int64{0, 0, 0}},
		"a line comes late":             {[]tick{{rise: 100}, {logged: 100}, {}}, []int64{0, 0, 0}},
		"two lines in a row come late":  {[]tick{{rise: 100}, {rise: 60, ended: 100}, {ended: 60}, {}}, []int64{0, 0, 0, 0}},
		"a loss beside an open request": {[]tick{{rise: 100}, {rise: 30, ended: 30}, {}, {}}, []int64{0, 70, 30, 0}},
		"the log is read later":         {[]tick{{logged: 100}, {rise: 100}, {}, {}}, []int64{0, 0, 0, 0}},
		"a long request":                {[]tick{{rise: 90, open: 100}, {open: 100}, {open: UnknownSize}, {logged: 90}, {}}, []int64{0, 0, 0, 0, 0}},
		"lost lines are booked once":    {[]tick{{rise: 100, logged: 30}, {rise: 5, logged: 5}, {}, {}}, []int64{0, 70, 0, 0}},
		"every line is lost":            {[]tick{{rise: 10}, {rise: 20}, {rise: 30}, {}, {}}, []int64{0, 10, 20, 30, 0}},
		"the log is not read through":   {[]tick{{rise: 100, behind: true}, {behind: true}, {logged: 100}, {}}, []int64{0, 0, 0, 0}},
		"rounding": {
			[]tick{{rise: 100, logged: 51, step: 100}, {step: 100}, {logged: 98, step: 100}, {step: 100}, {rise: 100, logged: 2, step: 100}, {step: 100}},
			[]int64{0, 0, 0, 0, 0, 0},
		},
		"a cancelled request that was counted":        {[]tick{{rise: 80, maybe: 150}, {}, {}}, []int64{0, 0, 0}},
		"embeddings do not hide a later loss":         {[]tick{{maybe: 5000}, {}, {rise: 40}, {}}, []int64{0, 0, 0, 40}},
		"the old process's tail is not the new's":     {[]tick{{rise: 10, logged: 10}, {oldLogged: 500, startLine: true, restart: true, rise: 40}, {}}, []int64{0, 0, 40}},
		"a restart truncates an open request":         {[]tick{{rise: 90, open: 100}, {startLine: true, restart: true}, {}}, []int64{0, 90, 0}},
		"a restart after it was logged":               {[]tick{{rise: 90, open: 100}, {oldLogged: 90, startLine: true, restart: true}, {}}, []int64{0, 0, 0}},
		"a restart with no start line, and new lines": {[]tick{{rise: 90}, {restart: true, rise: 70, logged: 70}, {}}, []int64{0, 90, 0}},
		"a restart with no start line":                {[]tick{{rise: 90}, {restart: true, rise: 7}, {}}, []int64{0, 90, 7}},
	} {
		var check CrossCheck
		lost := make([]int64, len(c.ticks))
		for i, tick := range c.ticks {
			check, lost[i] = check.after(tick)
		}
		if !slices.Equal(lost, c.lost) {
			t.Errorf("%s: lost %v, want %v", name, lost, c.lost)
		}
	}
}

func TestUnbooked(t *testing.T) {
	for want, last := range map[int64]tick{90: {rise: 90, open: 100}, -25: {logged: 25}, 0: {rise: 10, logged: 10, maybe: 500}} {
		if check, _ := (CrossCheck{}).after(last); check.Unbooked().Sum() != want {
			t.Errorf("after %+v: %+v is unbooked, want %d", last, check.Unbooked(), want)
		}
	}
}

func TestRoundingStep(t *testing.T) {
	for counter, want := range map[int64]int64{999_999: 0, 1_000_000: 10, 9_999_990: 10, 10_000_000: 100, 1_234_570_000: 10_000} {
		if got := roundingStep(counter); got != want {
			t.Errorf("roundingStep(%d) = %d, want %d", counter, got, want)
		}
	}
}

func TestProbeLatenciesAreRemoved(t *testing.T) {
	user := Request{Timed: true, Prefill: 3 * time.Second, Decode: 20 * time.Second, GenerationTokens: 401}
	probe := Request{Timed: true, Prefill: 40 * time.Millisecond, Decode: 150 * time.Millisecond, GenerationTokens: 16}
	intervalOf := func(requests ...Request) (interval store.Interval) {
		var tally Tally
		for _, request := range requests {
			tally.Add(request)
		}
		tally.Usages[0].AddTo(&interval)
		return interval
	}
	got := intervalOf(user, probe)
	probes := intervalOf(probe)
	RemoveProbeLatencies(&got, &probes)
	for i, want := range intervalOf(user).Histograms {
		if !slices.Equal(got.Histograms[i].Counts, want.Counts) || got.Histograms[i].SumMs != want.SumMs {
			t.Errorf("got %+v, want %+v", got.Histograms[i], want)
		}
	}
}
