package query_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

const exportEpochSeconds = 1_760_000_000

// ledgerToExport has imported history, which knows no cached tokens, and live
// readings: the opening, one with a restart, and two a millisecond apart.
func ledgerToExport(t *testing.T) store.DB {
	const model = "a \"b\"\n\\c"
	clock := sim.NewClock(time.Unix(exportEpochSeconds+900, 0))
	server := sim.New(sim.Config{Model: model, Now: clock.Now})
	r := recorder.Recorder{
		DB:  store.DB{Path: filepath.Join(t.TempDir(), "test.db"), Scratch: true},
		Now: clock.Now, Transport: sim.Network{"brain:8000": server},
	}
	for tick, wait := range []time.Duration{100 * time.Second, 100 * time.Second, 100 * time.Second, 100 * time.Second, time.Millisecond} {
		if clock.Advance(wait / 2); tick == 2 {
			server.Restart()
		}
		server.Serve(sim.Request{Prompt: 100, Cached: 10, Generation: 20})
		clock.Advance(wait / 2)
		if _, err := r.Record(t.Context(), recorder.Target{Name: "brain", Address: "brain:8000"}); err != nil {
			t.Fatal(err)
		}
	}
	lines := strings.NewReader(`{"ts": 1760000000, "model": "brain", "prompt_tokens_total": 50, "generation_tokens_total": 5}
{"ts": 1760000300.25, "model": "brain", "prompt_tokens_total": 57, "generation_tokens_total": 8}
`)
	options := recorder.ImportOptions{Models: map[string]string{"brain": model}}
	if _, err := r.Import(t.Context(), []recorder.ImportFile{{Content: lines}}, options); err != nil {
		t.Fatal(err)
	}
	return r.DB
}

func exportedText(t *testing.T, db store.DB, r query.Request) string {
	t.Helper()
	var out strings.Builder
	r.Now = time.Unix(exportEpochSeconds+86400, 0)
	if err := query.WriteOpenMetrics(t.Context(), &out, db, r); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func exportedSamples(t *testing.T, db store.DB, r query.Request) []string {
	t.Helper()
	return slices.DeleteFunc(slices.Sorted(strings.Lines(exportedText(t, db, r))), func(line string) bool { return line[0] == '#' })
}

func TestOpenMetricsText(t *testing.T) {
	want := strings.ReplaceAll(`# HELP tokrec_prompt_tokens Prompt tokens, cached ones included.
# TYPE tokrec_prompt_tokens counter
tokrec_prompt_tokens_total{} 0 1760000000.000
tokrec_prompt_tokens_total{} 7 1760000300.250
tokrec_prompt_tokens_total{} 7 1760001000.000
tokrec_prompt_tokens_total{} 107 1760001100.000
tokrec_prompt_tokens_total{} 107 1760001150.000
tokrec_prompt_tokens_total{} 207 1760001200.000
tokrec_prompt_tokens_total{} 407 1760001300.001
# HELP tokrec_cached_tokens Prompt tokens that a cache served.
# TYPE tokrec_cached_tokens counter
tokrec_cached_tokens_total{} 0 1760001000.000
tokrec_cached_tokens_total{} 10 1760001100.000
tokrec_cached_tokens_total{} 10 1760001150.000
tokrec_cached_tokens_total{} 20 1760001200.000
tokrec_cached_tokens_total{} 40 1760001300.001
# HELP tokrec_generation_tokens Generated tokens.
# TYPE tokrec_generation_tokens counter
tokrec_generation_tokens_total{} 0 1760000000.000
tokrec_generation_tokens_total{} 3 1760000300.250
tokrec_generation_tokens_total{} 3 1760001000.000
tokrec_generation_tokens_total{} 23 1760001100.000
tokrec_generation_tokens_total{} 23 1760001150.000
tokrec_generation_tokens_total{} 43 1760001200.000
tokrec_generation_tokens_total{} 83 1760001300.001
# HELP tokrec_requests Finished requests.
# TYPE tokrec_requests counter
tokrec_requests_total{} 0 1760001000.000
tokrec_requests_total{} 1 1760001100.000
tokrec_requests_total{} 1 1760001150.000
tokrec_requests_total{} 2 1760001200.000
tokrec_requests_total{} 4 1760001300.001
# EOF
`, "{}", `{target="brain",model="a \"b\"\n\\c"}`)
	if diff := cmp.Diff(want, exportedText(t, ledgerToExport(t), query.Request{})); diff != "" {
		t.Error(diff)
	}
}

func TestOpenMetricsOfTwoWindowsJoinToTheWhole(t *testing.T) {
	db := ledgerToExport(t)
	whole := exportedSamples(t, db, query.Request{})
	for seconds := int64(50); seconds < 1400; seconds += 25 {
		cut := time.Unix(exportEpochSeconds+seconds, 0)
		joined := append(exportedSamples(t, db, query.Request{Until: cut}), exportedSamples(t, db, query.Request{Since: cut})...)
		slices.Sort(joined)
		if diff := cmp.Diff(whole, joined); diff != "" {
			t.Errorf("cut at %d s:\n%s", seconds, diff)
		}
	}
}

func TestOpenMetricsFilters(t *testing.T) {
	db := ledgerToExport(t)
	for _, r := range []query.Request{{Models: []string{"other"}}, {Targets: []string{"other"}}} {
		if samples := exportedSamples(t, db, r); len(samples) > 0 {
			t.Errorf("filters %q %q let through %q", r.Targets, r.Models, samples)
		}
	}
	if got, want := exportedText(t, db, query.Request{Models: []string{"a *"}}), exportedText(t, db, query.Request{}); got != want {
		t.Errorf("a filter that matches gave\n%s", got)
	}
}
