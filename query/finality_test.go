package query_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

func TestFinal_AnUnreadTargetHoldsBackEveryRowThatItCouldAddTo(t *testing.T) {
	s := newSite(t)
	s.server("brain", sim.VLLM, "qwen")
	s.server("attic", sim.VLLM, "gemma")
	s.tick("10:00", "brain", "attic")
	s.tick("10:55", "brain", "attic")
	s.tick("11:00", "brain")

	request := s.between("10:00", "11:00", query.Model)
	request.Models = []string{"qwen"}
	wantRows(s, query.Usage, request, "model final\nqwen false")

	// By target, the row is safe, but another row can still appear.
	request.By = nil
	wantRows(s, query.Usage, request, "target final\nbrain true")
	report := reportOf(s, query.Usage, request)
	if report.Total.Final || !strings.Contains(report.WhyNotFinal(), "attic: not final") {
		t.Errorf("the total is final: %v, because %q", report.Total.Final, report.WhyNotFinal())
	}

	request = s.between("10:00", "11:00", query.Owner)
	request.Billing.Owners = []query.Ownership{
		{Name: "research", Match: query.Match{Target: "brain"}}, {Name: "teaching", Match: query.Match{Target: "attic"}},
	}
	wantRows(s, query.Usage, request, "owner final\nresearch true\nteaching false")
	request.Billing.Owners = append(request.Billing.Owners, query.Ownership{Name: "research", Match: query.Match{Target: "attic", Model: "qw*"}})
	wantRows(s, query.Usage, request, "owner final\nresearch false\nteaching false")
}

func TestFinal_ATargetThatWasNeverReadHoldsBackTheTotalUntilItIsRetired(t *testing.T) {
	s := newSite(t)
	s.server("brain", sim.VLLM, "qwen")
	s.tick("10:00", "brain", "late")
	s.tick("10:30", "late")
	s.tick("11:00", "brain")
	request := s.between("10:00", "11:00", query.None)
	wantRows(s, query.Usage, request, "final\nfalse")
	s.retire("late")
	wantRows(s, query.Usage, request, "final\ntrue")

	s.server("late", sim.VLLM, "gemma")
	s.tick("11:10", "brain", "late")
	wantRows(s, query.Usage, s.between("10:00", "11:00"), "target final\nbrain true")
}

func TestFinal_ARetiredTargetIsFinalUpToNowAndItsPauseIsOutsideItsSpan(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	s.tick("10:00", "brain")
	brain.Serve(sim.Request{Prompt: 1800})
	s.tick("10:30", "brain")
	s.retire("brain")
	s.at("10:45")
	wantRows(s, query.Usage, s.between("10:00", "11:00"), "final\nfalse")

	s.at("12:10")
	const before = "period_start prompt_tokens coverage final\n10:00 1800 1 true"
	wantRows(s, query.Usage, s.between("10:00", "12:00", query.Hour), before)
	brain.Serve(sim.Request{Prompt: 70})
	s.tick("12:30", "brain")
	s.tick("12:40", "brain")
	wantRows(s, query.Usage, s.between("10:00", "12:00", query.Hour), before)
	wantRows(s, query.Usage, s.between("12:00", "13:00"), "prompt_tokens estimated_tokens\n70 70")
	wantRows(s, query.Throughput, s.between("10:00", "12:00"), "seconds\n1800")
	wantRows(s, query.Events, s.between("10:01", "13:00"), "kind")
}

func TestCoverage_WeighsReplicasAndNeverFallsBelowZero(t *testing.T) {
	s := newSite(t)
	oneOf := func(sources int64, from, until string) store.Event {
		e := eventOf(store.Uncovered, from, until)
		e.Sources = sources
		return e
	}
	s.plant(store.Target{Name: "pool"}, []store.Interval{served("qwen", "10:00", "10:50", 0)},
		oneOf(4, "10:00", "10:20"), oneOf(4, "10:10", "10:20"),
		oneOf(2, "10:20", "10:40"), oneOf(2, "10:20", "10:30"), oneOf(3, "10:20", "10:30"), oneOf(0, "10:35", "10:40"))
	wantRows(s, query.Usage, stepped(s.between("10:00", "10:50"), 10*time.Minute), "coverage\n0.75\n0.5\n0\n0.25\n1")
}

func TestUsage_AddsTokensThatWereRecordedAsEstimatedOnce(t *testing.T) {
	s := newSite(t)
	s.plant(store.Target{Name: "brain"}, []store.Interval{with(served("qwen", "10:00", "10:10", 1000), store.EstimatedTokens, 300)})
	wantRows(s, query.Usage, s.between("10:00", "10:10"), "estimated_tokens\n300")
	wantRows(s, query.Usage, s.between("10:00", "10:05"), "estimated_tokens\n500")
}

func TestUsage_NoTokenCountersAreNotAZero(t *testing.T) {
	s := newSite(t)
	stored := problem.Problem{Kind: problem.NoTokenCounters, Detail: "it shows no token counters", FromMs: msAt("10:10"), UntilMs: msAt("10:20")}
	s.plant(store.Target{Name: "brain", Problems: []problem.Problem{stored}},
		[]store.Interval{served("qwen", "10:00", "10:10", 1_000_000), served("qwen", "10:20", "10:30", 0)},
		eventOf(store.Uncovered, "10:10", "10:20"))
	request := stepped(s.between("10:00", "10:30"), 10*time.Minute)
	request.Billing.Prices = []query.Price{{Prompt: priceOf("2"), Generation: priceOf("2")}}
	wantRows(s, query.Usage, request, `
		prompt_tokens coverage cost
		1000000       1        2
		null          0        null
		0             1        0`)
	s.wantLine(reportOf(s, query.Usage, request).BillWarnings(), "brain: until 2026-11-02 10:20, it shows no token counters")
	if warnings := reportOf(s, query.Usage, s.between("10:20", "10:30")).BillWarnings(); warnings != nil {
		t.Errorf("after the problem: %q", warnings)
	}
}

func TestNotes_TellOfLeftOutTokensUntilTheyAreDismissed(t *testing.T) {
	s := newSite(t)
	withTokens := func(kind store.EventKind, at, source string, promptTokens int64) store.Event {
		e := eventOf(kind, at, at)
		e.Model, e.Source = "qwen", source
		e.PromptTokens = promptTokens
		return e
	}
	lost := eventOf(store.Lost, "10:50", "10:55")
	lost.Requests = 7
	s.plant(store.Target{Name: "pool"}, []store.Interval{served("qwen", "10:00", "11:00", 0)},
		withTokens(store.Opening, "10:00", "a", 0), withTokens(store.Opening, "10:10", "b", 20),
		withTokens(store.Switched, "10:20", "a", 300), withTokens(store.Switched, "10:20", "b", 4000), withTokens(store.Accepted, "10:20", "b", 4000),
		withTokens(store.Switched, "10:30", "a", 50_000), eventOf(store.Voided, "10:30", "10:31"), lost)

	want := []string{
		"pool: opening balance, in no window: 20 prompt and 0 generated tokens",
		"300 tokens are left out, because another server answered in its place; `tokrec db accept --target pool --since 2026-11-02T10:20:00Z --until 2026-11-02T10:20:00.001Z --yes`",
		"pool: the records of 7 requests were lost",
		"pool: 7 requests (",
	}
	warnings := reportOf(s, query.Usage, s.between("10:00", "11:00")).BillWarnings()
	if len(warnings) != len(want) {
		t.Fatalf("got %q", warnings)
	}
	for _, part := range want {
		s.wantLine(warnings, part)
	}
	s.wantLine([]string{reportOf(s, query.Events, s.between("10:10", "10:11")).Rows[0].Detail}, "qwen at b: 20 prompt")

	statuses, err := query.Status(t.Context(), s.db, s.clock.Now())
	if err != nil || len(statuses[0].Lasting) != 2 || !strings.HasPrefix(statuses[0].Lasting[0].Text(), "300 tokens are left out") {
		t.Errorf("got %+v, %v", statuses, err)
	}
}

func TestACancelledContextStopsAQuery(t *testing.T) {
	s := newPair(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := query.Usage(ctx, s.db, s.between("09:00", "11:00")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
