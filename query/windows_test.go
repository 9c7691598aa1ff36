package query_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
)

func TestWindow_SpreadsAnIntervalEvenly(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	s.tick("10:00", "brain")
	brain.Serve(sim.Request{Prompt: 1000, Cached: 400, Generation: 100})
	s.tick("10:10", "brain")
	brain.Serve(sim.Request{Prompt: 50, Generation: 5})
	s.tick("10:12", "brain")

	wantRows(s, query.Usage, stepped(s.between("10:00", "10:12"), 4*time.Minute), `
		period_start period_end prompt_tokens cached_tokens generation_tokens requests estimated_tokens final
		10:00        10:04      400           160           40                0        440              true
		10:04        10:08      400           160           40                0        440              true
		10:08        10:12      250           80            25                2        220              true`)
	wantRows(s, query.Usage, s.between("10:00", "10:10"), `
		prompt_tokens generation_tokens requests estimated_tokens
		1000          100               1        0`)
	// The total is cut only by the window.
	if total := reportOf(s, query.Usage, stepped(s.between("10:00", "10:11"), 4*time.Minute)).Total; total.EstimatedTokens != 27 {
		t.Errorf("the total has %d estimated tokens, want 27", total.EstimatedTokens)
	}
}

func TestWindow_ARestartsTokensBeginAtTheNewStart(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	s.tick("10:00", "brain")
	s.at("10:06")
	brain.Restart()
	brain.Serve(sim.Request{Prompt: 400})
	s.tick("10:10", "brain")
	s.tick("10:15", "brain")

	// The restart is in the row of the reading that showed it.
	wantRows(s, query.Usage, stepped(s.between("10:00", "10:15"), 5*time.Minute), `
		period_start prompt_tokens restarts coverage
		10:00        0             0        0
		10:05        400           0        0.8
		10:10        0             1        1`)
	wantRows(s, query.Throughput, s.between("10:10", "10:15"), `
		prompt_tokens_per_second
		0`)
}

func TestCoverage(t *testing.T) {
	for title, test := range map[string]struct {
		engine sim.Engine
		// between happens after a reading at 10:00 and before one at 10:40.
		between func(*site, *sim.Server)
		// want is that of each ten minutes.
		want string
	}{
		"missed ticks under one process": {sim.VLLM, func(*site, *sim.Server) {}, "1 1 1 1"},
		"a bad answer under one process": {sim.VLLM, func(s *site, server *sim.Server) {
			server.FailNext(sim.FaultEmpty)
			s.tick("10:20", "a")
		}, "1 1 1 1"},
		"a restart that nothing bounds": {sim.LlamaCpp, func(_ *site, server *sim.Server) { server.Restart() }, "0 0 0 0"},
		"seen down, then loading": {sim.LlamaCpp, func(s *site, server *sim.Server) {
			server.Stop()
			s.tick("10:15", "a")
			server.Start()
			server.SetLoading(true)
			s.tick("10:30", "a")
			server.SetLoading(false)
		}, "0 0.5 1 1"},
		"asleep, then read again": {sim.LlamaCppOld, func(s *site, server *sim.Server) {
			server.SetAsleep(true)
			s.tick("10:10", "a")
			server.SetAsleep(false)
		}, "1 1 1 1"},
		"asleep, then gone": {sim.LlamaCppOld, func(s *site, server *sim.Server) {
			server.SetAsleep(true)
			s.tick("10:10", "a")
			s.tick("10:20", "a")
			server.Stop()
			s.tick("10:30", "a")
			server.Start()
		}, "1 1 0 1"},
		"another server": {sim.VLLM, func(s *site, _ *sim.Server) {
			s.at("01:00")
			s.server("a", sim.VLLM, "qwen")
		}, "0 0 0 0"},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSite(t)
			server := s.server("a", test.engine, "qwen")
			s.tick("10:00", "a")
			test.between(s, server)
			s.tick("10:40", "a")
			wantRows(s, query.Usage, stepped(s.between("10:00", "10:40"), 10*time.Minute), "coverage\n"+strings.ReplaceAll(test.want, " ", "\n"))
		})
	}
}

func TestCoverage_TargetsWeighByTheirSpans(t *testing.T) {
	s := newSite(t)
	s.server("brain", sim.VLLM, "qwen")
	attic := s.server("attic", sim.LlamaCpp, "gemma")
	s.tick("10:00", "brain")
	s.tick("10:30", "attic")
	attic.Restart()
	s.tick("10:40", "brain", "attic")
	wantRows(s, query.Usage, s.between("09:00", "11:00", query.None), "coverage\n0.8")
}

func TestSpan_ADeadRecorderShowsUntilTheTargetIsRetired(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	s.tick("10:20", "brain")
	brain.Serve(sim.Request{Prompt: 600})
	s.tick("10:30", "brain")

	// The usual gap is ten minutes, so the tick is overdue after thirty.
	s.at("11:00")
	wantRows(s, query.Usage, s.between("08:00", "14:00", query.Hour), `
		period_start prompt_tokens coverage final
		10:00        600           1        false`)
	s.at("12:30")
	request := s.between("08:00", "14:00", query.Hour, query.Model)
	wantRows(s, query.Usage, request, `
		period_start model prompt_tokens requests coverage final
		10:00        qwen  600           1        0.25     false
		11:00        qwen  0             0        0        false
		12:00        qwen  0             0        0        false`)
	s.wantLine(reportOf(s, query.Usage, request).Notes, "`tokrec db retire brain`")
	wantRows(s, query.Usage, s.between("12:00", "12:15"), "model prompt_tokens coverage\nqwen 0 0")
	wantRows(s, query.Throughput, request, `
		seconds prompt_tokens_per_second
		600     1
		0       null
		0       null`)
	wantRows(s, query.Events, s.between("11:00", "14:00"), "time until kind\n10:30 12:30 gap")

	s.retire("brain")
	wantRows(s, query.Usage, request, `
		period_start prompt_tokens coverage final
		10:00        600           1        true`)
	wantRows(s, query.Events, s.between("11:00", "14:00"), "kind")
}

func TestSpan_ATargetThatWasNeverReadShowsOnlyInEvents(t *testing.T) {
	s := newSite(t)
	s.tick("10:00", "typo")
	s.tick("10:05", "typo")
	wantRows(s, query.Summary, s.between("09:00", "11:00"), "target")
	s.wantLine(reportOf(s, query.Summary, s.between("09:00", "11:00")).Notes, "No server has given a reading yet")
	wantRows(s, query.Events, s.between("09:00", "11:00"), "time until target kind\n10:00 10:05 typo down")
}

func TestSpan_TheSeamAfterAnImportIsNotCovered(t *testing.T) {
	s := newSite(t)
	s.server("brain", sim.VLLM, "qwen")
	s.tick("10:30", "brain")
	s.tick("10:40", "brain")
	lines := `{"ts": "2026-11-02T10:00:00Z", "model": "brain", "prompt_tokens_total": 100, "generation_tokens_total": 10}
{"ts": "2026-11-02T10:20:00Z", "model": "brain", "prompt_tokens_total": 300, "generation_tokens_total": 50}
`
	_, err := recorder.Recorder{DB: s.db, Now: s.clock.Now}.Import(t.Context(),
		[]recorder.ImportFile{{Name: "old", Content: strings.NewReader(lines)}}, recorder.ImportOptions{Models: map[string]string{"brain": "qwen"}})
	if err != nil {
		t.Fatal(err)
	}
	wantRows(s, query.Usage, stepped(s.between("10:00", "10:40"), 20*time.Minute), `
		model prompt_tokens requests coverage final
		qwen  200           null     1        true
		qwen  0             0        0.5      true`)
}

// router is llama.cpp's router. A model is loaded while the server of its name runs.
type router struct{ network sim.Network }

func (r router) RoundTrip(request *http.Request) (*http.Response, error) {
	if model := request.URL.Query().Get("model"); model != "" {
		request = request.Clone(request.Context())
		request.URL.Host = model + ".invalid:80"
		return r.network.RoundTrip(request)
	}
	var models []string
	for host, server := range r.network {
		status := map[bool]string{false: "loaded", true: "unloaded"}[server.Stopped()]
		models = append(models, fmt.Sprintf(`{"id": %q, "status": {"value": %q}}`, strings.TrimSuffix(host, ".invalid:80"), status))
	}
	answer := httptest.NewRecorder()
	fmt.Fprintf(answer, `{"role": "router", "data": [%s]}`, strings.Join(models, ","))
	return answer.Result(), nil
}

func TestRouter_EachModelHasItsOwnCoverageAndTheTargetTheirMean(t *testing.T) {
	s := newSite(t)
	s.transport = router{s.network}
	steady := s.server("steady", sim.LlamaCpp, "")
	unloaded := s.server("unloaded", sim.LlamaCpp, "")
	failing := s.server("failing", sim.LlamaCpp, "")
	s.tick("10:00", "hub")
	steady.Serve(sim.Request{Prompt: 10})
	unloaded.Serve(sim.Request{Prompt: 20})
	s.tick("10:10", "hub")
	unloaded.Stop()
	s.tick("10:20", "hub")
	failing.FailNext(sim.Fault500)
	s.tick("10:40", "hub")
	wantRows(s, query.Usage, s.between("10:00", "10:40"), `
		model    prompt_tokens coverage final
		failing  0             0.5      false
		steady   10            1        false
		unloaded 20            0.75     false`)
	wantRows(s, query.Usage, s.between("10:00", "10:40", query.Target), "coverage final\n0.75 false")
}

func TestFinal_NeedsAReadingOfEachTargetAtOrAfterTheEnd(t *testing.T) {
	s := newSite(t)
	s.server("brain", sim.VLLM, "qwen")
	attic := s.server("attic", sim.LlamaCpp, "gemma")
	s.tick("10:55", "brain", "attic")
	attic.FailNext(sim.Fault500)
	s.tick("11:00", "brain", "attic")
	wantRows(s, query.Usage, s.between("10:00", "11:00"), "target final\nattic false\nbrain true")
	wantRows(s, query.Usage, s.between("10:00", "11:00", query.None), "final\nfalse")
	s.tick("11:05", "attic")
	wantRows(s, query.Usage, s.between("10:00", "11:00", query.None), "final\ntrue")
}

func TestFinal_ATimestampInTheFutureSettlesNothing(t *testing.T) {
	s := newSite(t)
	s.server("brain", sim.VLLM, "qwen")
	s.tick("09:55", "brain")
	s.tick("10:00", "brain")
	s.tick("23:00", "brain")
	s.at("11:05")
	request := s.between("09:00", "11:00", query.Hour)
	wantRows(s, query.Usage, request, "period_end final\n10:00 true\n11:00 false")
	s.wantLine(reportOf(s, query.Usage, request).Warnings, "`tokrec db rewind`")
}

func TestWindow_ByDefaultHoldsAllHistoryAndTheReadingJustTaken(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	brain.Serve(sim.Request{Prompt: 9000, Generation: 900})
	s.tick("10:00", "brain")
	brain.Restart()
	brain.Serve(sim.Request{Prompt: 70})
	s.tick("10:05", "brain")

	request := query.Request{Now: s.clock.Now(), Zone: time.UTC}
	wantRows(s, query.Usage, request, `
		period_start period_end prompt_tokens restarts
		10:00        10:05:01Z  70            1`)
	if o := reportOf(s, query.Usage, request).Opening; len(o) != 1 || *o[0].PromptTokens != 9000 || *o[0].GenerationTokens != 900 {
		t.Errorf("the opening balances are %+v", o)
	}
	if o := reportOf(s, query.Usage, s.between("09:00", "10:00")).Opening; len(o) != 0 {
		t.Errorf("the window before has the opening balances %+v", o)
	}
}

func TestWindow_TooManyRowsAreRefused(t *testing.T) {
	s := newSite(t)
	s.server("brain", sim.VLLM, "qwen")
	s.tick("10:00", "brain")
	s.tick("11:00", "brain")
	_, err := query.Usage(t.Context(), s.db, stepped(s.between("10:00", "11:00"), time.Millisecond))
	if err == nil || !strings.Contains(err.Error(), "over 1,000,000 rows") {
		t.Errorf("got %v", err)
	}
}
