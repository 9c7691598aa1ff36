package recorder_test

import (
	"context"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// upgrade goes on recording one target of testdata/format-1/running.db. The first
// release wrote that file in three ticks, at which these prompt tokens were shown:
//
//	router  model A: 100, 200, 300; model B: not loaded, 50, asleep
//	merged  worker a: 100, 200, 300; worker b: 5100, 5200, 5300
//	outage  100, 200, HTTP 500
//	probed  100, 216, 332, each followed by a probe of 16 prompt and 16 generated tokens
type upgrade struct {
	*testLedger
	target recorder.Target
	// lastAttempt is the first release's.
	lastAttempt time.Time
	// pages has the answer to each path, and for a router's model to the path and the model's name.
	pages map[string]string
}

func newUpgrade(t *testing.T, name string) *upgrade {
	u := &upgrade{}
	u.testLedger = newTestLedger(t, t.TempDir(), transportFunc(func(r *http.Request) (*http.Response, error) {
		page, found := u.pages[r.URL.Path+r.URL.Query().Get("model")]
		if found && r.URL.Path != "/metrics" {
			return okResponse(page), nil
		}
		return (&cannedServer{page}).RoundTrip(r)
	}))
	content, err := os.ReadFile("testdata/format-1/running.db")
	u.must(err)
	u.must(os.WriteFile(u.DB.Path, content, 0o600))
	u.must(u.DB.View(t.Context(), func(tx *store.Tx) error {
		stored, err := tx.Target(name)
		u.must(err)
		u.target = recorder.Target{Name: name, Address: stored.Address}
		u.lastAttempt = time.UnixMilli(stored.Live.LastAttemptMs)
		return nil
	}))
	u.clock.Advance(u.lastAttempt.Sub(u.clock.Now()))
	return u
}

func (u *upgrade) rowsUntil(until time.Time) []query.UsageRow {
	report, err := query.Usage(context.Background(), u.DB, query.Request{Now: u.clock.Now(), Until: until, Targets: []string{u.target.Name}})
	u.must(err)
	return report.Rows
}

func TestRecordingGoesOnFromFormat1(t *testing.T) {
	type pages = map[string]string
	metrics := func(body string) pages { return pages{"/metrics": body} }
	worker := func(name string, tokens float64) string {
		return series("vllm:prompt_tokens_total", `worker_addr="`+name+`",model_name="A"`, tokens)
	}
	router := func(statusOfB, metricsOfA, metricsOfB string) pages {
		return pages{
			"/props":    `{"role":"router"}`,
			"/models":   `{"data":[{"id":"A","status":{"value":"loaded"}},{"id":"B","status":{"value":"` + statusOfB + `"}}]}`,
			"/metricsA": metricsOfA, "/metricsB": metricsOfB,
		}
	}
	for _, test := range []struct {
		name, target string
		ticks        []pages
		promptTokens int64
	}{
		{"a router", "router", []pages{
			router("sleeping", llamaTokens("1", 400), ""), router("loaded", llamaTokens("3", 7), llamaTokens("2", 80)),
		}, 300 + 7 + 80},
		{"a merged answer", "merged", []pages{
			metrics(worker("a", 400) + worker("b", 5400)), metrics(worker("a", 10) + worker("b", 5500)),
		}, 300 + 10 + 400},
		{"a worker that is missing for two hours", "merged", append(
			slices.Repeat([]pages{metrics(worker("a", 400))}, 24), metrics(worker("a", 500)+worker("b", 5500)),
		), 400 + 400},
		{"an outage", "outage", []pages{metrics(""), metrics(promptA(400))}, 300},
		{"a probe that no reading has shown", "probed", []pages{
			metrics(promptA(448) + series("vllm:generation_tokens_total", `model_name="A"`, 48)),
		}, 300},
	} {
		t.Run(test.name, func(t *testing.T) {
			u := newUpgrade(t, test.target)
			before := u.rowsUntil(u.lastAttempt)
			for _, u.pages = range test.ticks {
				u.tick(u.target)
			}
			if got := u.total(test.target); got.Prompt != test.promptTokens || got.Generation != 0 {
				t.Errorf("usage is %+v, want %d prompt tokens", got, test.promptTokens)
			}
			after := u.rowsUntil(u.lastAttempt)
			for i, row := range before {
				if diff := cmp.Diff(row, after[i], cmpopts.IgnoreUnexported(row)); row.Final && diff != "" {
					t.Errorf("a final row has changed:\n%s", diff)
				}
			}
		})
	}
}
