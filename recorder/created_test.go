package recorder_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// Two targets have one start time and equal counters, so only `_created` can tell whether they read one process.
func TestCreationTimesAreComparedToTheMicrosecond(t *testing.T) {
	const tokensPerTick, ticks = 200_000, 4
	for other, processes := range map[string]int64{
		"1793000050.123456": 1,
		"1793000050.123":    1, // from a store that keeps fewer digits
		"1793000050.123457": 2,
	} {
		ledger := recorder.Recorder{DB: store.DB{Path: filepath.Join(t.TempDir(), "tokrec.db")}}
		for tick := range ticks + 1 {
			scrape := func(name, created string) recorder.Target {
				body := fmt.Sprintf("process_start_time_seconds 1793000000\nvllm:prompt_tokens_total{model_name=\"m\"} %d\n"+
					"vllm:prompt_tokens_created{model_name=\"m\"} %s\n", tick*tokensPerTick, created)
				return recorder.Target{Name: name, Saved: []byte(body), SavedAt: time.Unix(1793000100+int64(tick)*300, 0)}
			}
			outcomes, err := ledger.Record(t.Context(), scrape("a", "1793000050.123456"), scrape("b", other))
			if err != nil || outcomes[0].Err != nil || outcomes[1].Err != nil {
				t.Fatal(err, outcomes)
			}
		}
		report, err := query.Usage(t.Context(), ledger.DB, query.Request{Now: time.Unix(1793010000, 0)})
		if err != nil {
			t.Fatal(err)
		}
		if got, want := *report.Total.PromptTokens, processes*ticks*tokensPerTick; got != want {
			t.Errorf("beside %s: %d prompt tokens, want %d", other, got, want)
		}
	}
}
