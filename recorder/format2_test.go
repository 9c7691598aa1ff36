package recorder_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// The second release wrote testdata/format-2/running.db from saved scrapes with these prompt tokens:
//
//	opened     one start time: 500000, 500100
//	accepted   one start time: 700000, 700100, and then `db accept`
//	balanced   two start times in turn: 100, 9000, 150
//	doubted    no identity: 1000, 2000, 300, whose restart was still in doubt
//	withheld   no identity: 900000000, 20000000, whose restart waited for the next reading
//	withdrawn  no identity: 1000, 2000, 500000, 2100, which was taken for several processes
func TestRecordingGoesOnFromFormat2(t *testing.T) {
	started := func(seconds, tokens float64) string {
		return series("process_start_time_seconds", "", seconds) + series("vllm:prompt_tokens_created", `model_name="A"`, seconds+0.5) + promptA(tokens)
	}
	for _, test := range []struct {
		name, target string
		scrapes      []string
		// usage is the target's prompt tokens, and accepted those that `db accept` then adds.
		usage, accepted int64
		refusal         string
	}{
		{"a process goes on", "opened", []string{started(1793400000, 500_300)}, 300, 500_000, ""},
		{"another target leaves it alone", "other", []string{started(1793400000, 500_100), started(1793400000, 500_100)}, 0, 500_000, ""},
		{"and an opening balance that was accepted", "other", []string{started(1793400100, 700_150)}, 0, 50, ""},
		{"an earlier process goes on from its mark", "balanced", []string{started(1793400300, 9007)}, 57, 100 + 9000, ""},
		{"a doubt stays counted", "doubted", []string{promptA(2000)}, 3000, 1000, ""},
		{"a restart that waited can be accepted", "withheld", []string{promptA(2e7 + 5)}, 5, 9e8 + 2e7, ""},
		{"what was withdrawn cannot", "withdrawn", []string{promptA(500_100)}, 1100, 0, "several processes"},
	} {
		t.Run(test.name, func(t *testing.T) {
			ledger := newTestLedger(t, t.TempDir(), nil)
			copyFormat2(t, ledger.DB.Path)
			for _, scrape := range test.scrapes {
				ledger.tick(recorder.Target{Name: test.target, Saved: []byte(scrape)})
			}
			if got := ledger.total(test.target).Prompt; got != test.usage {
				t.Errorf("%d prompt tokens, want %d", got, test.usage)
			}
			accepted, err := ledger.acceptAll(test.target)
			if accepted != test.accepted || (err != nil) != (test.refusal != "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("%d were accepted, want %d; %v", accepted, test.accepted, err)
			}
		})
	}
}

func copyFormat2(t *testing.T, path string) {
	content, err := os.ReadFile("testdata/format-2/running.db")
	if err == nil {
		err = os.WriteFile(path, content, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnAddressThatFormat2TookForSeveralProcessesIsAsked(t *testing.T) {
	for name, test := range map[string]struct {
		answers []string
		want    int64
	}{
		"one server": {[]string{promptA(2150)}, 1150},
		"a balancer": {[]string{promptA(2150), promptA(900)}, 1100},
	} {
		ledger := newTestLedger(t, t.TempDir(), &inTurn{answers: test.answers})
		copyFormat2(t, ledger.DB.Path)
		ledger.must(ledger.DB.Edit(t.Context(), func(tx *store.Tx) error {
			target, err := tx.Target("withdrawn")
			ledger.must(err)
			target.Recorder = bytes.Replace(target.Recorder, []byte(`"sources":[{`), []byte(`"address":"gpu:1","sources":[{"address":"gpu:1",`), 1)
			return tx.Save(target, store.Batch{})
		}))
		outcome := ledger.tick(recorder.Target{Name: "withdrawn", Address: "gpu:1"})
		if got := ledger.total("withdrawn").Prompt; got != test.want || hasSeveralProcesses(outcome) != (len(test.answers) > 1) {
			t.Errorf("%s has %d prompt tokens, want %d; %s", name, got, test.want, warningsOf(outcome))
		}
	}
}
