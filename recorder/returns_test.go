package recorder_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

func sglangScrape(prompt int64) []byte {
	return fmt.Appendf(nil, "sglang:prompt_tokens_total{model_name=\"m\"} %d\n", prompt)
}

func TestSavedScrapesOfABalancerAreRefusedUnlessTrusted(t *testing.T) {
	ledger := newImportLedger(t)
	record := func(tick, prompt int, isTrusted bool) error {
		outcomes, err := ledger.Record(t.Context(), recorder.Target{
			Name: "brain", Saved: sglangScrape(int64(prompt)), SavedAt: minuteOfScrapes(5 * tick), TrustRestarts: isTrusted,
		})
		if err != nil {
			t.Fatal(err)
		}
		return outcomes[0].Err
	}
	crashLoop := slices.Repeat([]int{2000, 9000}, 6)
	for tick, prompt := range crashLoop {
		err := record(tick, prompt, false)
		if tick >= 8 {
			wantErrorWith(t, err, "--trust-restarts")
		} else if err != nil {
			t.Errorf("tick %d: %v", tick, err)
		}
	}
	wantImportedPrompt(t, ledger, "brain", 4*9000-2000)
	if got := unusualMinutes(t, ledger, "brain"); !slices.Equal(got, []string{"0-35"}) {
		t.Errorf("got the unusual events %v", got)
	}

	for tick := 8; tick < len(crashLoop); tick++ {
		if err := record(tick, crashLoop[tick], true); err != nil {
			t.Errorf("tick %d, trusted: %v", tick, err)
		}
	}
	wantImportedPrompt(t, ledger, "brain", 6*9000-2000)
}

// The balancer sticks to one replica for a whole tick, so asking again shows nothing.
func TestALiveSourceThatKeepsReturningIsCountedAndFlagged(t *testing.T) {
	var shown atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(sglangScrape(shown.Load())) }))
	defer server.Close()
	ledger := newImportLedger(t)
	prompts := balancedPrompts(10)
	prompts = append(prompts, prompts[9], prompts[8])
	var announcedAt []int
	var plainRule int64
	for tick, prompt := range prompts {
		if before := shown.Swap(int64(prompt)); int64(prompt) < before {
			plainRule += int64(prompt)
		} else if tick > 0 {
			plainRule += int64(prompt) - before
		}
		ledger.Now = func() time.Time { return minuteOfScrapes(5 * tick) }
		outcomes, err := ledger.Record(t.Context(), recorder.Target{Name: "brain", Address: server.URL})
		if err != nil || outcomes[0].Err != nil {
			t.Fatal(err, outcomes)
		}
		if slices.ContainsFunc(outcomes[0].Announced, func(p problem.Problem) bool { return p.Kind == problem.Unusual }) {
			announcedAt = append(announcedAt, tick)
		}
	}
	wantImportedPrompt(t, ledger, "brain", plainRule)
	if got := unusualMinutes(t, ledger, "brain"); !slices.Equal(got, []string{"0-40", "40-45", "45-55"}) || !slices.Equal(announcedAt, []int{8}) {
		t.Errorf("got the unusual events %v, announced at the ticks %v", got, announcedAt)
	}
}

func TestImportPrometheusLeavesOutOnlyTheInstanceThatKeepsReturning(t *testing.T) {
	// For half an hour it is a balancer. Then it is the higher replica alone, which serves 500 tokens a minute.
	balanced := balancedPrompts(30)
	for len(balanced) < 480 {
		balanced = append(balanced, balanced[len(balanced)-1]+500)
	}
	ledger, request := newSampleImport(t, queryAPI{promptSeries("job=a instance=lb", balanced...), promptSeries("job=a instance=one", risingBy(1, 480)...)})
	warnings := mustImportSamples(t, ledger, request).Warnings
	if len(warnings) != 1 || !strings.Contains(warnings[0], "instance lb is left out from 2025-11-01T08:00:30Z") {
		t.Errorf("got the warnings %q", warnings)
	}
	if early := usageBetween(t, ledger, 5, 180); *early.PromptTokens != 175 || *early.Coverage != 0.5 {
		t.Errorf("the first hours have %d tokens, and a coverage of %v", *early.PromptTokens, *early.Coverage)
	}
	if late := usageBetween(t, ledger, 360, 420); *late.PromptTokens != 60*501 || *late.Coverage != 1 {
		t.Errorf("the seventh hour has %d tokens, and a coverage of %v", *late.PromptTokens, *late.Coverage)
	}
	if got := unusualMinutes(t, ledger, "a"); got != nil {
		t.Errorf("got the unusual events %v", got)
	}
}

func TestImportPrometheusFlagsStoredReturnsAndCanTrustThem(t *testing.T) {
	ledger, request := newSampleImport(t, queryAPI{promptSeries("job=a instance=one", slices.Repeat([]int{2000, 9000}, 15)...)})
	var warnings []string
	for untilMinute := 5; untilMinute <= 30; untilMinute += 5 {
		request.Until = minuteOfScrapes(untilMinute)
		warnings = append(warnings, mustImportSamples(t, ledger, request).Warnings...)
	}
	wantImportedPrompt(t, ledger, "a", 2*9000)
	if got := unusualMinutes(t, ledger, "a"); !slices.Equal(got, []string{"0-5"}) || len(warnings) != 1 {
		t.Errorf("got the unusual events %v, and the warnings %q", got, warnings)
	}

	request.Replace = true
	request.TrustRestarts = true
	mustImportSamples(t, ledger, request)
	wantImportedPrompt(t, ledger, "a", 15*9000-2000)
	report, err := query.Usage(t.Context(), ledger.DB, query.Request{Now: ledger.Now(), Until: request.Until})
	if err != nil || strings.Contains(fmt.Sprint(report.Notes), "balancer") || unusualMinutes(t, ledger, "a") != nil {
		t.Errorf("got the notes %q, %v", report.Notes, err)
	}
}

func TestImportPrometheusCountsOneInstanceUnderTwoJobsOnce(t *testing.T) {
	for name, hasStartTime := range map[string]bool{"with a start time": true, "with none": false} {
		var api queryAPI
		for delay, job := range []string{"endpoints", "pods"} {
			labels := "instance=one job=" + job
			own := queryAPI{promptSeries(labels, risingBy(10_000, 120)...)}
			if hasStartTime {
				own = append(own, startSeries(labels, make([]int, 120)...))
			}
			for _, series := range own {
				series.delaySeconds = 7 * delay
				api = append(api, series)
			}
		}
		t.Run(name, func(t *testing.T) {
			ledger, request := newSampleImport(t, api)
			if warnings := mustImportSamples(t, ledger, request).Warnings; len(warnings) != 1 {
				t.Errorf("got the warnings %q", warnings)
			}
			wantImportedPrompt(t, ledger, "endpoints", 119*10_000)
			wantImportedPrompt(t, ledger, "pods", 0)
		})
	}
}

func TestAnImportedJobThatOverlapsALiveTargetCountsOnce(t *testing.T) {
	const labels = "job=vllm instance=one"
	prompts := risingBy(10_000, 120)
	started := scraped("process_start_time_seconds", labels, slices.Repeat([]int{int(minuteOfScrapes(-10).Unix())}, 120)...)
	ledger, request := newSampleImport(t, queryAPI{promptSeries(labels, prompts...), started})
	for minute := 61; minute <= 120; minute++ {
		recordScrape(t, ledger, minute, prompts[minute-1])
	}
	if warnings := fmt.Sprint(mustImportSamples(t, ledger, request).Warnings); strings.Contains(warnings, "twice") {
		t.Errorf("got the warnings %s", warnings)
	}
	wantImportedPrompt(t, ledger, "vllm", 60*10_000)
	wantImportedPrompt(t, ledger, "brain", 59*10_000)
}

func TestImportPrometheusTakesConvertedHistogramsForUnknownTokens(t *testing.T) {
	const labels = "job=a instance=one"
	sums := slices.Concat(risingBy(100, 30), slices.Repeat([]int{absent}, 30))
	ledger, request := newSampleImport(t, queryAPI{
		scraped("tgi_request_input_length_sum", labels, sums...), scraped("tgi_request_generated_tokens_sum", labels, sums...),
		scraped("tgi_request_success", labels, risingBy(1, 60)...),
	})
	if warnings := fmt.Sprint(mustImportSamples(t, ledger, request).Warnings); !strings.Contains(warnings, "convert_classic_histograms_to_nhcb") {
		t.Errorf("got the warnings %s", warnings)
	}
	if sums := storedSums(t, ledger, "a"); sums.Get(store.Requests) != 29 || sums.Get(store.Restarts) != 0 {
		t.Errorf("got %d requests and %d restarts", sums.Get(store.Requests), sums.Get(store.Restarts))
	}
	if later := usageBetween(t, ledger, 35, 55); later.PromptTokens != nil {
		t.Errorf("got %d tokens after the conversion, want unknown", *later.PromptTokens)
	}
}
