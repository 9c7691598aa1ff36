package query_test

import (
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
)

// newPair records a vLLM and an old llama.cpp at 10:00, 10:05 and 10:10.
func newPair(t *testing.T) *site {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	attic := s.server("attic", sim.LlamaCppOld, "gemma")
	s.tick("10:00", "brain", "attic")

	brain.Serve(sim.Request{
		Prompt: 9000, Cached: 3000, Generation: 2400, Finish: sim.FinishLength, Preemptions: 2,
		Queue: 300 * time.Millisecond, Prefill: 2 * time.Second, Decode: 40 * time.Second,
	})
	brain.Serve(sim.Request{Prompt: 1500, Generation: 600, Prefill: 500 * time.Millisecond, Decode: 10 * time.Second})
	brain.SetLoad(5, 3, 0.75)
	attic.Serve(sim.Request{Prompt: 600, Generation: 300, Prefill: 3 * time.Second, Decode: 30 * time.Second})
	s.tick("10:05", "brain", "attic")

	brain.Serve(sim.Request{Prompt: 1500, Generation: 600, Finish: sim.FinishAbort, Prefill: 500 * time.Millisecond, Decode: 10 * time.Second})
	brain.SetLoad(1, 0, 0.25)
	s.tick("10:10", "brain", "attic")
	return s
}

func TestSummary(t *testing.T) {
	s := newPair(t)
	wantRows(s, query.Summary, s.between("09:00", "11:00"), `
		target model prompt_tokens generation_tokens requests generation_tokens_per_second decode_tokens_per_second requests_per_minute ttft_source restarts coverage
		attic  gemma 600           300               null     0.5                          10                       null                null        0        1
		brain  qwen  12000         3600              3        6                            60                       0.3                 server      0        1`)
}

func TestUsage_SumsWhatOnlySomeReportAndSaysSo(t *testing.T) {
	s := newPair(t)
	wantRows(s, query.Usage, s.between("09:00", "11:00"), `
		target prompt_tokens cached_tokens generation_tokens requests probe_tokens cost currency
		attic  600           null          300               null     0            null null
		brain  12000         3000          3600              3        0            null null`)
	together := s.between("09:00", "11:00", query.None)
	wantRows(s, query.Usage, together, "prompt_tokens cached_tokens requests\n12600 3000 3")
	s.wantLine(reportOf(s, query.Usage, together).Notes, "attic: cached tokens and requests went unreported")
}

func TestThroughput(t *testing.T) {
	s := newPair(t)
	wantRows(s, query.Throughput, s.between("09:00", "11:00"), `
		target seconds prompt_tokens_per_second generation_tokens_per_second peak_generation_tokens_per_second prefill_tokens_per_second decode_tokens_per_second
		attic  600     1                        0.5                          1                                 200                       10
		brain  600     20                       6                            10                                3000                      60`)
	wantRows(s, query.Throughput, stepped(s.between("10:00", "10:10", query.None), 4*time.Minute), `
		seconds generation_tokens_per_second peak_generation_tokens_per_second
		240     11                           11
		240     4.25                         11
		120     2                            2`)
}

func TestThroughput_APeakIsOfAMinuteAtLeastAndOfItsOwnWindow(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	s.tick("10:00", "brain")
	brain.Serve(sim.Request{Generation: 600})
	s.tick("10:00:01", "brain")
	s.at("10:01")
	brain.Restart()
	brain.Serve(sim.Request{Generation: 24_000})
	s.tick("10:05", "brain")
	s.tick("10:10", "brain")
	wantRows(s, query.Throughput, s.between("10:00", "10:01"), "peak_generation_tokens_per_second\n10")
	wantRows(s, query.Throughput, s.between("10:01", "10:05"), "peak_generation_tokens_per_second\n100")
	wantRows(s, query.Throughput, s.between("10:05", "10:10"), "peak_generation_tokens_per_second\n0")
}

func TestRequests(t *testing.T) {
	s := newPair(t)
	wantRows(s, query.Requests, s.between("09:00", "11:00"), `
		target requests requests_per_minute peak_requests_per_minute finished_length aborted mean_prompt_tokens mean_generation_tokens
		attic  null     null                null                     null            null    null               null
		brain  3        0.3                 0.4                      1               1       4000               1200`)
	// The tokens of a server that counts no requests stay out of the means.
	wantRows(s, query.Requests, s.between("09:00", "11:00", query.None), "mean_prompt_tokens mean_generation_tokens\n4000 1200")
}

func TestLoad(t *testing.T) {
	s := newPair(t)
	request := s.between("09:00", "11:00")
	request.Targets = []string{"brain"}
	wantRows(s, query.Load, request, `
		running_mean running_max waiting_mean waiting_max kv_cache_max preemptions queue_mean_ms prefill_mean_ms decode_mean_ms
		2            5           1            3           0.75         2           100           1000            20000`)
	// A gauge belongs to the moment of its reading.
	request.Since, request.Until = timeOfDay("10:01"), timeOfDay("10:13")
	wantRows(s, query.Load, stepped(request, 4*time.Minute), `
		period_start running_max
		10:01        null
		10:05        5
		10:09        1`)
}

func TestEvents(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	s.tick("10:00", "brain")
	brain.Stop()
	s.tick("10:05", "brain")
	s.tick("10:10", "brain")
	brain.Start()
	s.tick("10:15", "brain")
	s.at("01:00")
	s.server("brain", sim.VLLM, "qwen").Serve(sim.Request{Prompt: 5000, Generation: 70})
	s.tick("11:00", "brain")

	wantRows(s, query.Events, s.between("09:00", "12:00"), `
		time  until target kind
		10:00 null  brain  opening
		10:05 10:10 brain  down
		10:15 null  brain  restart
		10:15 11:00 brain  gap
		11:00 null  brain  switched`)
	rows := reportOf(s, query.Events, s.between("11:00", "12:00")).Rows
	s.wantLine([]string{rows[len(rows)-1].Detail}, "5,000 prompt and 70 generated tokens, 1 request left out")
	wantRows(s, query.Events, s.between("10:07", "10:15"), "kind\ndown")
}

func TestUsage_LeavesProbesOutUnlessAsked(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	s.at("10:00")
	s.record(true, "brain")
	probed := brain.Counters()
	brain.Serve(sim.Request{Prompt: 100, Generation: 10})
	s.tick("10:05", "brain")

	request := s.between("09:00", "11:00")
	for _, want := range []sim.Counters{{Prompt: 100, Generation: 10, Requests: 1}, brain.Counters()} {
		r := reportOf(s, query.Usage, request).Total
		got := sim.Counters{Prompt: *r.PromptTokens, Cached: *r.CachedTokens, Generation: *r.GenerationTokens, Requests: *r.Requests}
		if got != want || probed.Requests != 1 || r.ProbeTokens != probed.Prompt+probed.Generation {
			t.Errorf("got %+v and %d probe tokens, want %+v and those of %+v", got, r.ProbeTokens, want, probed)
		}
		request.IncludeProbes = true
	}
}

func TestRows_AreFilteredAndSortedAsAsked(t *testing.T) {
	s := newPair(t)
	s.server("lab", sim.SGLang, "aya/8b").Serve(sim.Request{Prompt: 1, Generation: 1})
	s.tick("10:10", "lab")
	request := s.between("09:00", "11:00", query.Model, query.Target)
	wantRows(s, query.Usage, request, "model target\naya/8b lab\ngemma attic\nqwen brain")
	request.Models = []string{"a*b", "*w*n", "gem"}
	wantRows(s, query.Usage, request, "model\naya/8b\nqwen")
	request.Targets = []string{"b*", "atic"}
	wantRows(s, query.Usage, request, "model\nqwen")
	s.wantLine(reportOf(s, query.Usage, request).Warnings, `no target matches "atic"`)
}

func TestRequest_Check(t *testing.T) {
	s := newSite(t)
	for want, request := range map[string]query.Request{
		"grouped by day twice":          {By: []query.Dimension{query.Day, query.Day}},
		"only one kind of period":       {By: []query.Dimension{query.Day}, Step: time.Hour},
		"by none and by something else": {By: []query.Dimension{query.None, query.Model}},
		`grouped by "host"`:             {By: []query.Dimension{"host"}},
		"1ms at least":                  {Step: -time.Hour},
		"give a start before the end":   s.between("10:00", "10:00"),
	} {
		_, err := query.Usage(t.Context(), s.db, request)
		if err == nil {
			t.Fatalf("no error, want %q", want)
		}
		s.wantLine([]string{err.Error()}, want)
	}
}
