package query_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// slowAfternoon records brain every 10 minutes from 10:00 to 15:00. It serves 10 requests
// a tick that wait 200 ms, but from 13:00 to 14:00 100 a tick that wait 6 s.
func slowAfternoon(t *testing.T) *site {
	s := newSite(t)
	s.at("09:00")
	brain := s.server("brain", sim.VLLM, "Qwen/Qwen3-Coder-30B-A3B-Instruct")
	s.tick("10:00", "brain")
	for s.clock.Now().Before(timeOfDay("15:00")) {
		count := 10
		request := sim.Request{Prompt: 1000, Generation: 100, Prefill: 200 * time.Millisecond, Decode: 2 * time.Second}
		if s.clock.Now().Hour() == 13 {
			count = 100
			request.Queue = 5800 * time.Millisecond
		}
		for range count {
			brain.Serve(request)
		}
		s.clock.Advance(10 * time.Minute)
		s.record(false, "brain")
	}
	return s
}

func TestIncidents(t *testing.T) {
	s := slowAfternoon(t)
	const found = `
		time  until target kind source metric value_ms usual_ms cause
		13:00 14:00 brain  slow server ttft   6000     200      more_traffic`
	wantRows(s, query.Incidents, s.between("00:00", "15:00"), found)
	// The usual comes from before the window, and the incident is not clipped to it.
	wantRows(s, query.Incidents, s.between("13:01", "13:02"), found)

	quiet := reportOf(s, query.Incidents, s.between("10:00", "12:00"))
	if len(quiet.Rows) != 0 || !strings.HasPrefix(quiet.WhyEmpty(), "no incident was found") {
		t.Errorf("a quiet morning has %+v, and says %q", quiet.Rows, quiet.WhyEmpty())
	}
	other := s.between("00:00", "15:00")
	other.Models = []string{"gemma"}
	wantRows(s, query.Incidents, other, "time")
}

func TestImportedHistoryCannotShowSlowness(t *testing.T) {
	db, _ := importForPage(t, sim.SnapshotOptions{Days: 2, Servers: 1, End: pageHour(0)})
	report, err := query.Incidents(t.Context(), db, query.Request{Now: pageHour(0)})
	if err != nil || !strings.Contains(strings.Join(report.Notes, " "), "so slowness cannot be seen") {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestSummaryLeadsWithRealTrafficAndNamesIncidents(t *testing.T) {
	s := slowAfternoon(t)
	s.record(true, "brain")
	r := s.between("10:00", "15:01")
	r.Activity = true
	r.Billing = query.Billing{Currency: "EUR", Prices: []query.Price{{Prompt: new(decimal.New(1, 0)), Generation: new(decimal.New(10, 0))}}}
	wantRows(s, query.Summary, r, `
		ttft_source traffic_ttft_p50_ms traffic_ttft_p95_ms cost currency
		tick        5750                7325                1.68 EUR`)

	screen := textOf(s, reportOf(s, query.Summary, r), query.Table, query.Style{Width: 80, Unicode: true})
	for line := range strings.Lines(screen) {
		if table.Width(strings.TrimSuffix(line, "\n")) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
	oneLine := strings.Join(strings.Fields(screen), " ")
	for _, want := range []string{
		" 840 1.68 ", " 50.0 7,325 ",
		"brain was slow for 1h from Mon 2 Nov 13:00, because of more traffic; first token 6.00 s (usual 200 ms); 600 requests an hour (usual 60)",
	} {
		if !strings.Contains(oneLine, want) {
			t.Errorf("no %q in\n%s", want, screen)
		}
	}
}

func TestAComparedSummaryIsOneTable(t *testing.T) {
	s := slowAfternoon(t)
	compared := query.Compare(reportOf(s, query.Summary, s.between("13:00", "14:00")), reportOf(s, query.Summary, s.between("12:00", "13:00")))
	screen := textOf(s, compared, query.Table, query.Style{Width: 80})
	if strings.Count(screen, "Target") != 1 || !strings.Contains(screen, "7,375 30x") {
		t.Errorf("got\n%s", screen)
	}
}

func TestAServerWithOnlyProbesHasNoTrafficLatency(t *testing.T) {
	s := newSite(t)
	s.server("brain", sim.VLLM, "qwen")
	for range 3 {
		s.clock.Advance(5 * time.Minute)
		s.record(true, "brain")
	}
	wantRows(s, query.Summary, s.between("00:00", "01:00"), `
		ttft_source traffic_ttft_p50_ms cost
		tick        null                null`)
}

func TestRuns(t *testing.T) {
	s := newSite(t)
	attic := s.server("attic", sim.LlamaCpp, "chat")
	serve := func(decode time.Duration) {
		attic.Serve(sim.Request{Prompt: 1000, Generation: 100, Prefill: time.Second, Decode: decode})
	}
	restartAs := func(clock, version, file string) {
		s.at(clock)
		attic.SetSoftware(sim.Software{Version: version, ModelFile: file})
		attic.Restart()
	}
	restartAs("09:00", "b1", "small.gguf")
	s.tick("10:00", "attic")
	serve(time.Second)
	s.tick("10:10", "attic")
	serve(time.Second)
	s.tick("10:20", "attic")
	restartAs("10:25", "b1", "small.gguf")
	s.tick("10:30", "attic")
	restartAs("10:35", "b2", "large.gguf")
	serve(10 * time.Second)
	s.tick("10:40", "attic")

	wantRows(s, query.Runs, s.between("00:00", "11:00"), `
		until version model_file generation_tokens prefill_tokens_per_second decode_tokens_per_second
		10:20 b1      small.gguf 200               1000                      100
		10:30 b1      small.gguf 0                 null                      null
		10:40 b2      large.gguf 100               1000                      10`)
	// The change is against the last run that served anything, also if that lies before the window.
	text := textOf(s, reportOf(s, query.Runs, s.between("10:36", "11:00")), query.Table, query.Style{})
	if !strings.Contains(strings.Join(strings.Fields(text), " "), "b2 large.gguf 1,000 0% 10.0 -90%") || strings.Contains(text, "small") {
		t.Errorf("got\n%s", text)
	}
}

func TestRunsOfHistoryWithNoRunEvents(t *testing.T) {
	db, tokens := importForPage(t, sim.SnapshotOptions{Days: 9, Servers: 2, End: pageHour(0)})
	r := query.Request{Now: pageHour(0)}
	runs, err := query.Runs(t.Context(), db, r)
	if err != nil {
		t.Fatal(err)
	}
	usage, err := query.Usage(t.Context(), db, r)
	if err != nil {
		t.Fatal(err)
	}
	for _, run := range runs.Rows {
		tokens -= *run.PromptTokens + *run.GenerationTokens
	}
	if want := int(usage.Total.Restarts) + 2; len(runs.Rows) != want || want == 2 || tokens != 0 {
		t.Errorf("%d runs, want %d; %d tokens are in none", len(runs.Rows), want, tokens)
	}
}

func TestDraftAcceptance(t *testing.T) {
	s := newSite(t)
	s.server("plain", sim.VLLM, "m")
	drafting := s.server("drafting", sim.VLLM, "m")
	drafting.SetSoftware(sim.Software{DraftAcceptance: 0.75})
	drafting.Restart()
	s.tick("10:00", "plain", "drafting")
	drafting.Serve(sim.Request{Prompt: 10, Generation: 400})
	s.tick("10:05", "plain", "drafting")
	wantRows(s, query.Throughput, s.between("10:00", "11:00", query.Target), `
		target   draft_acceptance
		drafting 0.75
		plain    null`)
}

func TestCompare(t *testing.T) {
	s := slowAfternoon(t)
	twoHoursAgo := func(ctx context.Context, db store.DB, r query.Request) (*query.Report[query.UsageRow], error) {
		now := reportOf(s, query.Usage, r)
		r.Since = r.Since.Add(-2 * time.Hour)
		r.Until = r.Until.Add(-2 * time.Hour)
		before, err := query.Usage(ctx, db, r)
		return query.Compare(now, before), err
	}
	byHour := s.between("11:00", "14:00", query.Hour)
	wantRows(s, twoHoursAgo, byHour, `
		period_start requests before_period_start before_requests
		11:00        60       null                null
		12:00        60       10:00               60
		13:00        600      11:00               60`)

	report := reportOf(s, twoHoursAgo, byHour)
	type row struct {
		Requests int64
		Before   *struct{ Requests int64 }
	}
	var got struct {
		Rows  []row
		Total row
	}
	if err := json.Unmarshal([]byte(textOf(s, report, query.JSON, query.Style{})), &got); err != nil {
		t.Fatal(err)
	}
	if got.Rows[0].Before != nil || got.Rows[2].Before.Requests != 60 || got.Total.Requests != 720 || got.Total.Before.Requests != 120 {
		t.Errorf("the JSON has %+v", got)
	}
	text := strings.Join(strings.Fields(textOf(s, report, query.Table, query.Style{Width: 200})), " ")
	for _, want := range []string{" 60 0% ", " 600 10x ", " 720 +500% ", "Changes are against Mon 2026-11-02 09:00 to"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

// BenchmarkIncidents reads the demo's vLLM: 1,008 intervals with all their histograms.
func BenchmarkIncidents(b *testing.B) {
	week := sim.NewWeek(pageHour(12), time.UTC)
	db := store.DB{Path: filepath.Join(b.TempDir(), "week.db"), Scratch: true}
	r := recorder.Recorder{DB: db, Now: week.Clock.Now, Transport: week.Network}
	for week.Next() {
		if _, err := r.Record(b.Context(), recorder.Target{Name: week.Brain.Name, Address: week.Brain.URL}); err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		report, err := query.Incidents(b.Context(), db, query.Request{Now: pageHour(12)})
		if err != nil || len(report.Rows) != 1 {
			b.Fatalf("got %+v, %v", report, err)
		}
	}
}

func TestLlamaCppWithNoLogShowsLongerPrompts(t *testing.T) {
	s := newSite(t)
	s.at("09:00")
	attic := s.server("attic", sim.LlamaCpp, "gemma")
	s.tick("10:00", "attic")
	for s.clock.Now().Before(timeOfDay("15:00")) {
		request := sim.Request{Prompt: 1000, Generation: 100, Prefill: 200 * time.Millisecond, Decode: 2 * time.Second}
		if s.clock.Now().Hour() == 13 {
			request.Prompt *= 10
			request.Prefill *= 10
		}
		for range 10 {
			attic.Serve(request)
		}
		s.clock.Advance(10 * time.Minute)
		s.record(false, "attic")
	}
	wantRows(s, query.Incidents, s.between("00:00", "15:00"), `
		time  until kind source metric  cause
		13:00 14:00 slow server prefill longer_prompts`)
}
