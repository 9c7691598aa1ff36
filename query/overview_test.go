package query_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

func (s *site) overview(r query.Request) *query.OverviewReport {
	s.t.Helper()
	r.Now, r.Zone = s.clock.Now(), time.UTC
	report, err := query.Overview(s.t.Context(), s.db, r)
	if err != nil {
		s.t.Fatal(err)
	}
	return report
}

func (s *site) screen(r query.Request) string {
	s.t.Helper()
	var out strings.Builder
	if err := s.overview(r).WriteScreen(&out, query.Style{Width: 80, FewNotes: true}); err != nil {
		s.t.Fatal(err)
	}
	return out.String()
}

// tickForAnHour records the named targets every 10 minutes. before runs ahead of each tick.
func (s *site) tickForAnHour(before func(), names ...string) {
	s.t.Helper()
	for range 6 {
		s.clock.Advance(10 * time.Minute)
		before()
		s.record(false, names...)
	}
}

func TestOverview_AgreesWithUsageInEachPeriod(t *testing.T) {
	s := newSite(t)
	s.clock.Set(time.Date(2026, 9, 29, 5, 0, 0, 0, time.UTC))
	brain := s.server("brain", sim.VLLM, "chat")
	for tokens := int64(1000); s.clock.Now().Before(timeOfDay("10:00")); tokens += 7 {
		s.clock.Advance(7 * time.Hour)
		brain.Serve(sim.Request{Prompt: tokens, Cached: tokens / 3, Generation: tokens / 10})
		s.record(false, "brain")
	}
	prices := []query.Price{{Prompt: new(decimal.New(3, 0)), Generation: new(decimal.New(15, 0))}}
	var periods []string
	for _, row := range s.overview(query.Request{Prices: prices}).Rows {
		periods = append(periods, row.Period+" "+row.PeriodStart.Format("01-02"))
		usage := reportOf(s, query.Usage, query.Request{Since: row.PeriodStart, Until: row.PeriodEnd, Now: s.clock.Now(), Zone: time.UTC, Prices: prices})
		if diff := cmp.Diff(*usage.Total, row.UsageRow, cmp.FilterPath(isChart, cmp.Ignore())); diff != "" || *row.PromptTokens == 0 {
			t.Errorf("%s has %d prompt tokens, and differs from usage by:\n%s", row.Period, *row.PromptTokens, diff)
		}
	}
	if got, want := strings.Join(periods, ", "), "today 11-02, yesterday 11-01, this_month 11-01, last_month 10-01, all_time 09-29"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func isChart(path cmp.Path) bool { return path.Last().String() == ".charted" }

func TestOverview_OnTheFirstDay(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "chat")
	s.tick("10:00", "brain")
	brain.Serve(sim.Request{Prompt: 200_000, Cached: 150_000, Generation: 10_001, Decode: 250 * time.Second})
	brain.SetLoad(1, 0, 0)
	s.tick("10:05", "brain")
	s.at("10:07")
	sonnet := query.Price{Prompt: new(decimal.New(3, 0)), Cached: new(decimal.New(3, -1)), Generation: new(decimal.New(15, 0))}
	const want = `Recording: 1 of 1 server up, 2m ago; 1 request running.

             Prompt        Cached  Generated  Requests  As sonnet
Today       200,000  150,000  75%     10,001         1      $0.35
Yesterday         -             -          -         -          -
This month  200,000  150,000  75%     10,001         1      $0.35
Last month        -             -          -         -          -
All time    200,000  150,000  75%     10,001         1      $0.35

Model  Share  Tokens/s  Last 14 days
chat    100%      40.0  .............#
`
	if diff := cmp.Diff(want, s.screen(query.Request{APIs: []query.API{{Name: "sonnet", Price: sonnet}}})); diff != "" {
		t.Error(diff)
	}

	s.clock.Advance(48 * time.Hour)
	got := strings.Join(strings.Fields(s.screen(query.Request{})), " ")
	if !strings.HasPrefix(got, "Not recording: the last tick was 2d ago") || !strings.Contains(got, "Today - - - -") {
		t.Errorf("a day that was not recorded must be unknown, not zero:\n%s", got)
	}
	s.wantLine([]string{got}, "All time 200,000 150,000 75% 10,001 1 0.2%") // 5 minutes of 48 hours
}

func TestOverview_NamesWhatWentWrongAndFitsTheScreen(t *testing.T) {
	s := newSite(t)
	var names []string
	var servers []*sim.Server
	for i := range 20 {
		names = append(names, fmt.Sprint("gpu", i))
		servers = append(servers, s.server(names[i], sim.VLLM, fmt.Sprintf("unsloth/Meta-Llama-3.1-405B-Instruct-bnb-4bit-finetune-%d", i)))
	}
	decode := make([]time.Duration, len(servers))
	serve := func() {
		for i, server := range servers {
			server.Serve(sim.Request{Prompt: 50_000_000, Cached: 30_000_000, Generation: 1000, Decode: 10*time.Second + decode[i]})
		}
	}
	s.tickForAnHour(serve, names...)
	servers[1].Stop()
	servers[2].Stop()
	servers[3].Stop()
	servers[4].SetSoftware(sim.Software{Version: "0.22.0"})
	servers[4].Restart()
	decode[4] = 5 * time.Second
	s.tickForAnHour(serve, names...)
	servers[1].Start()
	servers[2].Start()
	s.tickForAnHour(serve, names...)

	price := query.Price{Prompt: new(decimal.New(3, 0)), Generation: new(decimal.New(15, 0))}
	text := s.screen(query.Request{Prices: []query.Price{price}, APIs: []query.API{{Name: "sonnet", Price: price}, {Name: "another", Price: price}}})
	for _, want := range []string{
		"Recording: 19 of 20 servers up",
		"gpu3 has been down since 01:10 today, gpu1 was down for 50m today and 1 more; see `tokrec query events --since 7d`.",
		"gpu4 is 33% slower since 0.22.0; see `tokrec query runs --since 7d`.",
		" others ",
	} {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
	for line := range strings.Lines(text) {
		if table.Width(line) > 81 || strings.Count(text, "\n") > 22 {
			t.Fatalf("this does not fit 80 by 24:\n%s", text)
		}
	}
	if text := s.screen(query.Request{Targets: []string{"gpu5"}}); strings.Contains(text, "see `") {
		t.Errorf("a filter must leave out the others' news:\n%s", text)
	}
}

func TestOverview_NamesASlowerRunOnlyWhileItLastsAndIsNotDueToLoad(t *testing.T) {
	s := newSite(t)
	attic := s.server("attic", sim.LlamaCpp, "chat")
	run := func(decode time.Duration, running int) string {
		attic.Restart()
		attic.SetLoad(running, 0, 0)
		s.tickForAnHour(func() { attic.Serve(sim.Request{Prompt: 100, Generation: 1000, Decode: decode}) }, "attic")
		return s.screen(query.Request{})
	}
	run(10*time.Second, 0)
	if text := run(20*time.Second, 4); strings.Contains(text, "slower") {
		t.Errorf("a busier run is named:\n%s", text)
	}
	run(10*time.Second, 0)
	if text := run(14*time.Second, 0); !strings.Contains(text, "% slower since its restart today") {
		t.Errorf("a slower run is not named:\n%s", text)
	}
	if text := run(10*time.Second, 0); strings.Contains(text, "slower") {
		t.Errorf("a model that has recovered is named:\n%s", text)
	}
}

func TestOverview_NamesAnIncident(t *testing.T) {
	s := slowAfternoon(t)
	s.wantLine(s.overview(query.Request{}).Notes, "brain was slow for 1h today; see `tokrec query incidents --since 7d`.")
}

func TestOverview_ShowsTheLargestContext(t *testing.T) {
	s := newSite(t)
	interval := with(with(served("chat", "10:00", "10:05", 40_000), store.ContextTokens, 31_250), store.OverContext, 4)
	span := store.Span{FirstAttemptMs: msAt("10:00"), FirstCountedMs: msAt("10:00"), LastAttemptMs: msAt("10:05"), LastReadingMs: msAt("10:05")}
	s.plant(store.Target{Name: "attic", Live: span}, []store.Interval{interval})
	s.at("10:06")
	s.wantLine([]string{s.screen(query.Request{})}, "31,250 (4 too long)")
}
