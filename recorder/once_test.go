package recorder_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// These tests are of one process that is both imported and recorded, or imported twice, and of what a list of replicas adds.

func TestOneInstanceUnderTwoJobsIsImportedOnce(t *testing.T) {
	rising := risingBy(10, 60)
	late := promptSeries("job=b instance=one", rising...)
	late.delaySeconds = 20
	for name, test := range map[string]struct {
		api queryAPI
		// want has the tokens of the jobs a and b.
		want [2]int64
	}{
		"with no identity":         {queryAPI{promptSeries("job=a instance=one", rising...), late}, [2]int64{590, 0}},
		"until the first job ends": {queryAPI{promptSeries("job=a instance=one", rising[:20]...), late}, [2]int64{190, 400}},
		"through a restart": {queryAPI{
			promptSeries("job=a instance=one", append(risingBy(100, 32), risingBy(10, 28)...)...),
			promptSeries("job=b instance=one", append(risingBy(100, 32), risingBy(10, 28)...)...),
		}, [2]int64{3100 + 1270, 0}},
		"but two hosts with that name are two": {queryAPI{
			promptSeries("job=a instance=localhost", rising...), promptSeries("job=b instance=localhost", risingBy(10, 120)[60:]...),
		}, [2]int64{590, 590}},
		"as are two instances that start together": {queryAPI{
			promptSeries("job=a instance=one", risingBy(10_000, 60)...), startSeries("job=a instance=one", make([]int, 60)...),
			promptSeries("job=b instance=two", risingBy(10_000, 60)...), startSeries("job=b instance=two", make([]int, 60)...),
		}, [2]int64{590_000, 590_000}},
	} {
		t.Run(name, func(t *testing.T) {
			ledger, request := newSampleImport(t, test.api)
			for _, request.Replace = range []bool{false, true} {
				imported := mustImportSamples(t, ledger, request)
				wantImportedPrompt(t, ledger, "a", test.want[0])
				wantImportedPrompt(t, ledger, "b", test.want[1])
				if isTold := strings.Contains(fmt.Sprint(imported.Warnings), "the target a already reads"); isTold != (test.want[0] != test.want[1]) {
					t.Errorf("the warnings are %q", imported.Warnings)
				}
			}
		})
	}
}

// tickSamples records the values of the scrapes in some minutes as the live target brain.
func tickSamples(t *testing.T, ledger recorder.Recorder, starts, prompts fakeSeries, fromMinute, untilMinute int) {
	for minute := fromMinute; minute < untilMinute; minute++ {
		scrape := series("process_start_time_seconds", "", float64(starts.values[minute])) + promptOf("m", float64(prompts.values[minute]))
		target := recorder.Target{Name: "brain", Saved: []byte(scrape), SavedAt: minuteOfScrapes(minute).Add(30 * time.Second)}
		if _, err := ledger.Record(t.Context(), target); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnImportedJobThatOverlapsALiveTargetCountsTheRest(t *testing.T) {
	starts, prompts := startSeries("job=vllm instance=one", make([]int, 60)...), promptSeries("job=vllm instance=one", risingBy(10_000, 60)...)
	ledger, request := newSampleImport(t, queryAPI{starts, prompts})
	tickSamples(t, ledger, starts, prompts, 22, 43)
	mustImportSamples(t, ledger, request)
	wantImportedPrompt(t, ledger, "brain", 200_000)
	wantImportedPrompt(t, ledger, "vllm", 390_000)

	// The import has all but 1,000 tokens of the opening balance.
	accepted, err := ledger.Accept(t.Context(), recorder.Repair{Target: "brain", Since: minuteOfScrapes(0), Until: minuteOfScrapes(60)})
	if err != nil || len(accepted) != 1 || accepted[0].PromptTokens != 1000 {
		t.Errorf("accepted %+v, %v", accepted, err)
	}

	// What a forgotten target had counted is free to be imported.
	err = ledger.DB.Edit(t.Context(), func(tx *store.Tx) error {
		target, _ := tx.Target("brain")
		return tx.Delete(target)
	})
	if err != nil {
		t.Fatal(err)
	}
	request.Replace = true
	mustImportSamples(t, ledger, request)
	wantImportedPrompt(t, ledger, "vllm", 590_000)
}

func TestAnImportFindsProcessesThatEndedLongBefore(t *testing.T) {
	// Each process is scraped twice, and there are more than a tick remembers.
	var startMinutes, tokens []int
	for minute := 0; minute < 60; minute += 2 {
		startMinutes = append(startMinutes, minute, minute)
		tokens = append(tokens, 200_000, 300_000)
	}
	starts, prompts := startSeries("job=vllm instance=one", startMinutes...), promptSeries("job=vllm instance=one", tokens...)
	ledger, request := newSampleImport(t, queryAPI{starts, prompts})
	tickSamples(t, ledger, starts, prompts, 0, 60)
	mustImportSamples(t, ledger, request)
	wantImportedPrompt(t, ledger, "brain", 100_000+29*300_000)
	wantImportedPrompt(t, ledger, "vllm", 0)
}

func TestARestartDuringADayWithNoTicks(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(promptA(14.7e6), promptA(14.8e6))
	s.clock.Advance(24 * time.Hour)
	s.read(promptA(14e6), promptA(15.3e6), promptA(16.6e6), promptA(17.9e6))
	s.wantPrompt(18e6)
}

// cannedCluster is a testLedger whose servers are named by their hosts.
func cannedCluster(t *testing.T, metrics map[string]string) *testLedger {
	return newTestLedger(t, t.TempDir(), transportFunc(func(r *http.Request) (*http.Response, error) {
		return (&cannedServer{metrics[r.URL.Hostname()]}).RoundTrip(r)
	}))
}

func TestAReplicaThatIsAddedToURLsOpensUnlessItWasSeenDown(t *testing.T) {
	metrics := map[string]string{"a": promptA(0), "old": promptA(9e6), "new": refused}
	ledger := cannedCluster(t, metrics)
	ledger.tick(brainWith("a:1"))
	ledger.tick(brainWith("a:1", "old:1", "new:1"))
	metrics["old"], metrics["new"] = promptA(9e6+100), promptA(70)
	ledger.tick(brainWith("a:1", "old:1", "new:1"))
	if usage, opening := ledger.total().Prompt, ledger.opening().Prompt; usage != 170 || opening != 9e6 {
		t.Errorf("%d tokens are usage, and %d an opening balance", usage, opening)
	}
	if accepted, err := ledger.acceptAll("brain"); accepted != 9e6 || err != nil {
		t.Errorf("%d tokens were accepted; %v", accepted, err)
	}
}

func TestOfPrefillAndDecodeReplicasOnlyTheDecodeStageCounts(t *testing.T) {
	metrics := map[string]string{}
	ledger := cannedCluster(t, metrics)
	for _, tokens := range []float64{0, 1000} {
		for _, stage := range []string{"prefill", "decode"} {
			metrics[stage] = series("sglang:prompt_tokens_total", `model_name="A",engine_type="`+stage+`"`, tokens)
		}
		if outcome := ledger.tick(brainWith("prefill:1", "decode:1")); outcome.State != store.Up || len(outcome.Problems) > 0 {
			t.Errorf("got %+v", outcome)
		}
	}
	if total := ledger.usage().Total; *total.PromptTokens != 1000 || *total.Coverage != 1 {
		t.Errorf("%d prompt tokens, with the coverage %v", *total.PromptTokens, *total.Coverage)
	}
}

func TestARestartOfALlamaWithNoLogIsFinalAtOnce(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(llamaTokens("1", 100), llamaTokens("2", 30))
	if total := s.window(s.clock.Now().Add(-time.Hour), s.clock.Now()).Total; !total.Final || *total.PromptTokens != 30 {
		t.Errorf("got %+v", total)
	}
}
