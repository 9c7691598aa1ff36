package query_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

func problemsOf(s *site, r query.Request, minCoverage float64) []string {
	s.t.Helper()
	verdict, err := query.CheckBill(s.t.Context(), s.db, r, query.Strictness{MinCoverage: minCoverage})
	if err != nil {
		s.t.Fatal(err)
	}
	return problem.Lines(verdict.Stopping)
}

func TestCheckBill_FindsTimeThatWasCoveredButNotCounted(t *testing.T) {
	s := newSite(t)
	forAnHour := func(kind problem.Kind, detail string) []problem.Problem {
		return []problem.Problem{{Kind: kind, Detail: detail, FromMs: msAt("10:00"), UntilMs: msAt("11:00")}}
	}
	// ollama is read without token counts for an hour, and the log of logged is not understood.
	s.plant(store.Target{Name: "ollama", Problems: forAnHour(problem.NoTokenCounters, "give it a log")},
		[]store.Interval{{Model: "phi", StartMs: msAt("10:00"), EndMs: msAt("11:00")}, served("phi", "11:00", "12:00", 100)})
	s.plant(store.Target{Name: "logged", Problems: forAnHour(problem.LogNotUnderstood, "the log does not grow")},
		[]store.Interval{served("phi", "10:00", "12:00", 100)})
	// The next reading of madeup holds all that it served while it showed no counters.
	s.plant(store.Target{Name: "madeup", Problems: forAnHour(problem.NoTokenCounters, "enable metrics")},
		[]store.Interval{served("phi", "10:00", "12:00", 100)})
	s.plant(store.Target{Name: "twice", Problems: forAnHour(problem.CountedTwice, "list it once")},
		[]store.Interval{served("phi", "10:00", "12:00", 100)})

	request := s.between("10:00", "12:00")
	request.Billing.Prices = []query.Price{{Hour: priceOf("1")}}
	problems := problemsOf(s, request, 0.99)
	if len(problems) != 3 {
		t.Fatalf("got %q", problems)
	}
	s.wantLine(problems, "ollama: its tokens were counted correctly for 50")
	s.wantLine(problems, "logged: its tokens were counted correctly for 50")
	s.wantLine(problems, "twice: its tokens were counted correctly for 50")
	s.wantLine(reportOf(s, query.Usage, request).BillWarnings(), "give it a log")
	if problems := problemsOf(s, request, 0.5); problems != nil {
		t.Errorf("got %q", problems)
	}

	// Tokens that are unknown do not cost nothing.
	request = s.between("10:00", "11:00")
	request.Targets = []string{"ollama"}
	request.Billing.Prices = []query.Price{{Prompt: priceOf("1"), Generation: priceOf("1")}}
	wantRows(s, query.Usage, request, "prompt_tokens cost\nnull null")
	s.wantLine(problemsOf(s, request, 0), "ollama: it has no cost")
}

func TestCheckBill_AdvisesOnlyRepairsThatAreAllowedAndTakeOutNoUsage(t *testing.T) {
	s := newSite(t)
	switchAt := func(clock string) store.Event {
		e := eventOf(store.Switched, clock, clock)
		e.PromptTokens = 10
		return e
	}
	history := []store.Interval{served("qwen", "10:00", "11:00", 1000)}
	ofSeveral := switchAt("10:50")
	ofSeveral.Shared = true
	s.plant(store.Target{Name: "a"}, history, switchAt("10:10"), switchAt("10:40"), ofSeveral)
	s.plant(store.Target{Name: "b"}, history, switchAt("10:05"))

	problems := problemsOf(s, s.between("10:00", "11:00"), 0)
	s.wantLine(problems, "`tokrec db accept --target a --since 2026-11-02T10:10:00Z --until 2026-11-02T10:40:00.001Z --yes` counts them")
	s.wantLine(problems, "`tokrec db void --target a --since 2026-11-02T10:10:00Z --until 2026-11-02T10:10:00.001Z --yes` dismisses the first of 2")
	s.wantLine(problems, "at its address; `tokrec db void --target a --since 2026-11-02T10:50:00Z --until 2026-11-02T10:50:00.001Z --yes`")
}

func TestUsage_WarnsOfAnEntryThatALaterOneRepeats(t *testing.T) {
	s := newMillion(t)
	request := s.between("10:00", "11:00")
	brain := query.Match{Target: "brain"}
	request.Billing.Prices = []query.Price{{Prompt: priceOf("1"), Generation: priceOf("1")}, {Hour: priceOf("2")}}
	request.Billing.Owners = []query.Ownership{
		{Name: "robotics", Match: brain}, {Name: "vision", Match: brain},
		{Name: "teaching", Match: query.Match{Target: "brain", From: timeOfDay("10:30")}},
	}
	warnings := reportOf(s, query.Usage, request).Warnings
	s.wantLine(warnings, "more than one [[price]] for everything, and only the last holds")
	s.wantLine(warnings, `the owners "robotics" and "vision" both have target "brain", and all of it goes to "vision"`)
	if len(warnings) != 2 {
		t.Errorf("got %q", warnings)
	}
}

func TestCompare_SaysThatTheWindowHasNotEnded(t *testing.T) {
	s := newMillion(t)
	running := reportOf(s, query.Usage, s.between("10:30", "23:00"))
	before := reportOf(s, query.Usage, s.between("10:00", "10:30"))
	s.wantLine(query.Compare(running, before).Notes, "This window has not ended")
}

func TestForecast_TakesNoPaceFromMinutesNorFromTheTimeBeforeAServerWentOff(t *testing.T) {
	s := newSite(t)
	off := s.server("off", sim.VLLM, "qwen")
	s.tick("00:00", "off")
	off.Serve(sim.Request{Prompt: 1000})
	s.tick("01:00", "off")
	delete(s.network, "off.invalid:80")
	s.tick("12:00", "off")
	s.plant(store.Target{Name: "new"}, []store.Interval{served("qwen", "11:59", "12:00", 7)})

	request := query.Request{Now: s.clock.Now(), Zone: time.UTC, Since: time.Date(2026, time.November, 1, 0, 0, 0, 0, time.UTC)}
	request.Until = request.Since.AddDate(0, 1, 0)
	if got := reportOf(s, query.Usage, request).Forecast.PromptTokens; got != 58_007 {
		t.Errorf("got %d, want 1,000 for each of 58 half days, and 7", got)
	}
}

func TestCheckBill_StopsForLostRequestsOverAHundredth(t *testing.T) {
	s := newSite(t)
	for lost, stops := range map[int64]bool{5: false, 50: true} {
		name := fmt.Sprint("swap", lost)
		row := served("qwen", "10:00", "11:00", 100)
		row.Known |= store.Fields(store.Requests)
		row.Values[store.Requests] = 1000
		s.plant(store.Target{Name: name}, []store.Interval{row}, store.Event{
			Kind: store.Lost, FromMs: msAt("10:10"), UntilMs: msAt("10:15"), Requests: lost, PromptTokens: store.Unknown, GenerationTokens: store.Unknown,
		})
		problems := strings.Join(problemsOf(s, s.between("10:00", "11:00"), 0), "\n")
		if strings.Contains(problems, fmt.Sprintf("%s: %d requests (", name, lost)) != stops {
			t.Errorf("%d lost of 1,000 gave:\n%s", lost, problems)
		}
	}
}
