package recorder_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// probeRig is a simulated server whose opening balance, of nothing, has been recorded.
type probeRig struct {
	*sim.Server
	t        rapid.TB
	clock    *sim.Clock
	recorder recorder.Recorder
	target   recorder.Target
	// midProbe, if set, runs once: when the next probe has had its first token.
	midProbe func()
}

func newProbeRig(t rapid.TB, dir string, config sim.Config) *probeRig {
	r := &probeRig{
		t: t, clock: sim.NewClock(time.Date(2026, 11, 2, 8, 0, 0, 0, time.UTC)),
		target: recorder.Target{Name: "brain", Address: "brain.invalid:8000"},
	}
	config.Model = "m"
	config.Now = r.clock.Now
	config.Sleep = r.clock.Advance
	r.Server = sim.New(config)
	r.recorder = recorder.Recorder{DB: store.DB{Path: filepath.Join(dir, "test.db"), Scratch: true}, Now: r.clock.Now, Transport: r}
	r.tick(false)
	return r
}

func (r *probeRig) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := sim.Network{r.target.Address: r.Server}.RoundTrip(request)
	if err == nil && request.Method == http.MethodPost && r.midProbe != nil {
		response.Body = &bodyWithPause{response.Body, r.midProbe}
		r.midProbe = nil
	}
	return response, err
}

type bodyWithPause struct {
	io.ReadCloser
	pause func()
}

func (b *bodyWithPause) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if pause := b.pause; pause != nil {
		b.pause = nil
		pause()
	}
	return n, err
}

func (r *probeRig) tick(probe bool) recorder.Outcome {
	r.t.Helper()
	r.clock.Advance(time.Second)
	target := r.target
	target.Probe = probe
	outcomes, err := r.recorder.Record(context.Background(), target)
	if err != nil || outcomes[0].Err != nil {
		r.t.Fatalf("tick: %v, %+v", err, outcomes)
	}
	return outcomes[0]
}

func (r *probeRig) probe(runs int) []recorder.ProbeRun {
	r.t.Helper()
	r.clock.Advance(time.Second)
	done, err := r.recorder.Probe(context.Background(), r.target, recorder.ProbeOptions{Runs: runs, MaxTokens: 8, PromptWords: 20})
	if err != nil {
		r.t.Fatalf("probe: %v", err)
	}
	return done
}

func (r *probeRig) request() query.Request {
	return query.Request{Since: r.clock.Now().Add(-24 * time.Hour), Now: r.clock.Now().Add(time.Second), Zone: time.UTC}
}

// wantUsage checks the prompt and generation tokens, and the requests if they are known.
func (r *probeRig) wantUsage(includeProbes bool, want sim.Counters) {
	r.t.Helper()
	request := r.request()
	request.IncludeProbes = includeProbes
	report, err := query.Usage(context.Background(), r.recorder.DB, request)
	if err != nil {
		r.t.Fatalf("usage: %v", err)
	}
	got := sim.Counters{Prompt: *report.Total.PromptTokens, Generation: *report.Total.GenerationTokens, Requests: want.Requests}
	if report.Total.Requests != nil {
		got.Requests = *report.Total.Requests
	}
	if got != want {
		r.t.Fatalf("usage (with probes: %v) is %+v, want %+v", includeProbes, got, want)
	}
}

func (r *probeRig) stored() []query.ProbeRow {
	r.t.Helper()
	report, err := query.Probes(context.Background(), r.recorder.DB, r.request())
	if err != nil {
		r.t.Fatalf("probes: %v", err)
	}
	return report.Rows
}

func TestProbesAreNeverUsage(t *testing.T) {
	seeded.Check(t, func(rt *rapid.T) {
		engine := rapid.SampledFrom(sim.Engines()).Draw(rt, "engine")
		r := newProbeRig(rt, t.TempDir(), sim.Config{Engine: engine})
		var users sim.Counters
		serve := func() {
			prompt := rapid.Int64Range(1, 100).Draw(rt, "prompt")
			generation := rapid.Int64Range(1, 30).Draw(rt, "generation")
			r.Serve(sim.Request{Prompt: prompt, Generation: generation})
			users = users.Plus(sim.Counters{Prompt: prompt, Generation: generation, Requests: 1})
		}
		steps := map[string]func(){
			"user":       serve,
			"tick":       func() { r.tick(false) },
			"tick probe": func() { r.tick(true) },
			"probe":      func() { r.probe(2) },
			"restart that wipes a probe": func() {
				r.tick(true)
				if engine.HasIdentity() {
					r.clock.Advance(time.Minute)
					r.Restart()
				}
			},
			"tick inside the next probe":          func() { r.midProbe = func() { r.tick(false) } },
			"user and tick inside the next probe": func() { r.midProbe = func() { serve(); r.tick(false) } },
			"tick probe inside the next probe":    func() { r.midProbe = func() { r.tick(true) } },
		}
		for _, step := range rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(steps))), 1, 10).Draw(rt, "steps") {
			if strings.HasPrefix(step, "restart") {
				r.midProbe = nil // it could serve a user whom the restart hides
			}
			steps[step]()
		}
		r.tick(false)
		r.wantUsage(false, users)
		r.wantUsage(true, r.Shown())
	})
}

func TestTickInsideAProbeBillsNothingMeanwhile(t *testing.T) {
	r := newProbeRig(t, t.TempDir(), sim.Config{})
	r.midProbe = func() {
		if seen := r.tick(false).PromptTokens; seen != 20+sim.TemplateTokens {
			t.Errorf("the tick saw %d prompt tokens, want the probe's", seen)
		}
		r.wantUsage(false, sim.Counters{})
	}
	r.probe(1)
	r.wantUsage(false, sim.Counters{})
	r.wantUsage(true, sim.Counters{Prompt: 20 + sim.TemplateTokens, Generation: 8, Requests: 1})
}

func TestProbeLeavesNoWorkOnAnIdleServer(t *testing.T) {
	r := newProbeRig(t, t.TempDir(), sim.Config{})
	r.probe(3)
	r.Serve(sim.Request{Prompt: 1000, Generation: 100, Prefill: time.Second, Decode: 2 * time.Second})
	r.tick(false)
	report, err := query.Load(t.Context(), r.recorder.DB, r.request())
	if err != nil {
		t.Fatal(err)
	}
	if prefill, decode := *report.Total.PrefillMeanMs, *report.Total.DecodeMeanMs; prefill != 1000 || decode != 2000 {
		t.Errorf("the user's request took %v and %v ms, want 1000 and 2000", prefill, decode)
	}
}

func TestProbeCutByARestartIsStoredAndTakesNothingFromUsage(t *testing.T) {
	r := newProbeRig(t, t.TempDir(), sim.Config{})
	r.clock.Advance(time.Minute)
	r.midProbe = func() {
		r.Restart()
		r.Serve(sim.Request{Prompt: 500, Generation: 50})
	}
	r.probe(1)
	r.wantUsage(false, sim.Counters{Prompt: 500, Generation: 50, Requests: 1})
	if stored := r.stored(); len(stored) != 1 || !strings.Contains(stored[0].Error, "cut short") || stored[0].TTFTUs != store.Unknown {
		t.Errorf("stored %+v, want one failure with no time", stored)
	}
}

func TestRefusedTickProbeIsStoredAndSparesTheReading(t *testing.T) {
	r := newProbeRig(t, t.TempDir(), sim.Config{APIKey: "secret"})
	r.Serve(sim.Request{Prompt: 10, Generation: 3})
	r.SetLoad(5, 2, 0.5)
	if outcome := r.tick(true); outcome.State != store.Up || !strings.Contains(outcome.Probe.Error, "API key") {
		t.Errorf("got %+v with probe %+v", outcome, outcome.Probe)
	}
	r.Serve(sim.Request{Prompt: 10, Generation: 3})
	r.tick(false)
	r.wantUsage(false, sim.Counters{Prompt: 20, Generation: 6, Requests: 2})
	stored := r.stored()
	if len(stored) != 1 || stored[0].Source != "tick" || stored[0].Running != 5 || stored[0].Waiting != 2 || stored[0].KVCacheBasisPoints != 5000 {
		t.Errorf("stored %+v, want the failure with the tick's load", stored)
	}
}

func TestProbeOfAServerThatIsDownKeepsItsModel(t *testing.T) {
	r := newProbeRig(t, t.TempDir(), sim.Config{})
	r.Stop()
	if outcome := r.tick(true); outcome.Probe != nil {
		t.Errorf("a tick probed a server that is down: %+v", outcome.Probe)
	}
	r.probe(1)
	if stored := r.stored(); len(stored) != 1 || stored[0].Model != "m" || stored[0].Error != "no answer: connection refused" {
		t.Errorf("stored %+v", stored)
	}
}

func TestInterruptedProbeStillEndsWithAReading(t *testing.T) {
	r := newProbeRig(t, t.TempDir(), sim.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	runs, err := r.recorder.Probe(ctx, r.target, recorder.ProbeOptions{
		Runs: 5, MaxTokens: 8, PromptWords: 20, OnRun: func(recorder.ProbeRun) { cancel() },
	})
	if len(runs) != 1 || !errors.Is(err, context.Canceled) || len(r.stored()) != 1 {
		t.Errorf("%d runs, %d stored, error %v", len(runs), len(r.stored()), err)
	}
	r.wantUsage(false, sim.Counters{})
	r.wantUsage(true, r.Counters())
}

func TestKilledProbeHoldsUsageBackOnlyUntilItsLeaseLapses(t *testing.T) {
	r := newProbeRig(t, t.TempDir(), sim.Config{})
	// What a killed process leaves is the file as it was in mid-probe.
	left := filepath.Join(t.TempDir(), "left.db")
	r.midProbe = func() {
		content, err := os.ReadFile(r.recorder.DB.Path)
		if err := errors.Join(err, os.WriteFile(left, content, 0o600)); err != nil {
			t.Error(err)
		}
	}
	r.probe(1)
	r.recorder.DB.Path = left

	r.Serve(sim.Request{Prompt: 500, Generation: 50})
	r.tick(false)
	r.wantUsage(false, sim.Counters{})
	r.clock.Advance(4 * time.Minute)
	r.tick(false)
	// Nobody knows what the probe cost, so it is usage; nothing is lost.
	r.wantUsage(false, r.Counters())
}

func TestNoProbeWakesAServer(t *testing.T) {
	r := newProbeRig(t, t.TempDir(), sim.Config{Engine: sim.LlamaCppOld})
	r.SetAsleep(true)
	outcome := r.tick(true)
	_, probeErr := r.recorder.Probe(t.Context(), r.target, recorder.ProbeOptions{Runs: 1, MaxTokens: 1, PromptWords: 1})
	_, stallErr := r.recorder.Stall(t.Context(), r.target, recorder.StallOptions{})
	if outcome.Probe != nil || probeErr == nil || stallErr == nil || !r.Asleep() {
		t.Errorf("tick's probe %+v, probe: %v, stall: %v, still asleep: %v", outcome.Probe, probeErr, stallErr, r.Asleep())
	}
}

func TestProbesSentWhileMetricsFailAreNotUsage(t *testing.T) {
	for _, engine := range []sim.Engine{sim.VLLM, sim.LlamaCpp, sim.SGLang} {
		t.Run(string(engine), func(t *testing.T) {
			r := newProbeRig(t, t.TempDir(), sim.Config{Engine: engine})
			r.Serve(sim.Request{Prompt: 5000, Generation: 500})
			r.tick(false)
			r.clock.Advance(time.Minute)
			r.Restart()
			r.Serve(sim.Request{Prompt: 10, Generation: 3})

			r.FailNext(sim.Fault500)
			failAgain := func(recorder.ProbeRun) { r.FailNext(sim.Fault500) }
			runs, err := r.recorder.Probe(t.Context(), r.target, recorder.ProbeOptions{Runs: 2, MaxTokens: 8, PromptWords: 20, OnRun: failAgain})
			if err != nil || len(runs) != 2 || runs[1].Error != "" {
				t.Fatalf("got %+v, %v", runs, err)
			}
			r.tick(false)
			r.wantUsage(false, sim.Counters{Prompt: 5010, Generation: 503, Requests: 2})
			r.wantUsage(true, r.Shown())
		})
	}
}
