package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/peers"
)

var fullFleet = flag.Bool("full-fleet", false, "import thirty days of twenty servers from each peer, and log the error of its increase()")

// peerRig is a running peer that holds a fleet's samples.
type peerRig struct {
	peer   peers.Peer
	dir    string
	server *peers.Server
	fleet  peers.Fleet
	truth  peers.FleetTruth
}

func TestImportFromRealPeersIsExact(t *testing.T) {
	t.Parallel()
	fleet := peers.Fleet{
		Servers: 4, ReplicasPerJob: 2, Start: time.Date(2025, time.November, 1, 0, 0, 0, 0, time.UTC),
		Length: 5 * time.Hour, ScrapeInterval: 2 * time.Minute, RestartEvery: time.Hour,
	}
	if *fullFleet {
		fleet = peers.Fleet{Servers: 20, Start: fleet.Start, Length: 30 * 24 * time.Hour, ScrapeInterval: 5 * time.Minute}
	}
	samples, err := os.Create(filepath.Join(t.TempDir(), "samples.txt"))
	if err != nil {
		t.Fatal(err)
	}
	defer samples.Close()
	truth, err := peers.WriteFleet(samples, fleet)
	if err != nil || truth.HiddenRestarts == 0 {
		t.Fatalf("%v, with %d hidden restarts", err, truth.HiddenRestarts)
	}
	t.Logf("%d samples, %d restarts, %d of them hidden", truth.Samples, truth.Restarts, truth.HiddenRestarts)

	for _, peer := range []peers.Peer{peers.Prometheus, peers.VictoriaMetrics} {
		t.Run(string(peer), func(t *testing.T) {
			if err := peer.Installed(); err != nil && os.Getenv("CI") == "true" {
				t.Fatal(err)
			} else if err != nil {
				t.Skip(err)
			}
			r := &peerRig{peer: peer, dir: t.TempDir(), fleet: fleet, truth: truth}
			if err := peer.Load(t.Context(), r.dir, samples.Name()); err != nil {
				t.Fatal(err)
			}
			r.start(t)
			defer func() { r.server.Stop() }()
			t.Run("in one run", r.testOneRun)
			t.Run("in ten runs", r.testTenRuns)
			t.Run("killed at random", r.testKilled)
			t.Run("a bad or empty match", r.testMatch)
			if *fullFleet {
				r.logErrorOfIncrease(t)
			}
			r.testPeerStopped(t)
		})
	}
}

func (r *peerRig) start(t *testing.T) {
	var err error
	if r.server, err = r.peer.Start(t.Context(), r.dir); err != nil {
		t.Fatal(err)
	}
}

// importArgs asks for the fleet's time up to a share of it. Only a first run needs --since.
func (r *peerRig) importArgs(url string, isFirstRun bool, share float64) []string {
	until := r.fleet.Start.Add(time.Duration(share * float64(r.fleet.Length)))
	args := []string{"import", "--prometheus", url, "--until", until.Format(time.RFC3339)}
	if isFirstRun {
		args = append(args, "--since", r.fleet.Start.Format(time.RFC3339))
	}
	return args
}

func (r *peerRig) wantExact(t *testing.T, s *sandbox) {
	t.Helper()
	var report struct {
		Rows []struct {
			Target string
			counts
			Cached int64 `json:"cached_tokens"`
		}
	}
	out := s.run("query", "usage", "--since", "all", "--by", "target", "--format", "json")
	if err := json.Unmarshal([]byte(out), &report); err != nil || len(report.Rows) != len(r.truth.Usage) {
		t.Fatalf("%v in %s", err, out)
	}
	for _, row := range report.Rows {
		got := sim.Counters{Prompt: row.Prompt, Cached: row.Cached, Generation: row.Generation, Requests: row.Requests}
		if want := r.truth.Usage[row.Target]; got != want {
			t.Errorf("%s has %+v, want %+v", row.Target, got, want)
		}
	}
}

func (r *peerRig) testOneRun(t *testing.T) {
	s := newSandbox(t)
	if got := s.try(r.importArgs(r.server.URL, true, 1)...); got.status != 0 || got.stderr != "" {
		t.Fatalf("%+v", got)
	}
	r.wantExact(t, s)
	wantMatches(t, s.run("query", "latency", "--since", "all", "--format", "csv"), `,job0,.*server,ttft,`)
	wantMatches(t, s.run(r.importArgs(r.server.URL, true, 1)...), `^There are no steps to import\.$`)
	fromEarlier := append(r.importArgs(r.server.URL, false, 0.1), "--since", r.fleet.Start.Add(-time.Hour).Format(time.RFC3339))
	wantMatches(t, s.run(fromEarlier...), `^Imported 0 steps; skipped [\d,]+ already stored\.$`)
	r.wantExact(t, s)
}

func (r *peerRig) testTenRuns(t *testing.T) {
	s := newSandbox(t)
	// Nine of the runs end within a step.
	for run, share := range []float64{0.101, 0.202, 0.303, 0.404, 0.505, 0.606, 0.707, 0.808, 0.909, 1} {
		s.run(r.importArgs(r.server.URL, run == 0, share)...)
	}
	r.wantExact(t, s)
}

// testKilled kills five imports at random moments. An import that ends first shows
// that the moments are too late for this machine, so a new database gets earlier ones.
func (r *peerRig) testKilled(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	latest := 200 * time.Millisecond
	wait := func(<-chan error) { time.Sleep(time.Duration(rng.Float64() * float64(latest))) }
	for kills := 0; kills < 5; latest /= 2 {
		s := newSandbox(t)
		s.run(r.importArgs(r.server.URL, true, 0.05)...)
		for kills < 5 && s.killAfter(wait, r.importArgs(r.server.URL, false, 1)...) {
			kills++
		}
		s.run(r.importArgs(r.server.URL, false, 1)...)
		s.run("db", "check")
		r.wantExact(t, s)
	}
}

func (r *peerRig) testMatch(t *testing.T) {
	s := newSandbox(t)
	for match, want := range map[string]string{`{job="nobody"}`: "no samples .* that match", `{job=job0}`: "cannot parse the query"} {
		got := s.try(append(r.importArgs(r.server.URL, true, 0.1), "--match", match)...)
		wantMatches(t, fmt.Sprint(got.status, " ", got.stderr), "^1 tokrec: .*"+want)
	}
	if out := s.run(append(r.importArgs(r.server.URL, true, 0.1), "--match", `{job="job1"}`)...); strings.Contains(out, "job0") {
		t.Errorf("another job was imported:\n%s", out)
	}
}

// testPeerStopped asks through a proxy, which stops the peer before the second query and keeps the URL when it is started again.
func (r *peerRig) testPeerStopped(t *testing.T) {
	var queries atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			if queries.Add(1) == 2 {
				r.server.Stop()
			}
			peerURL, _ := url.Parse(r.server.URL)
			request.SetURL(peerURL)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	defer proxy.Close()
	s := newSandbox(t)
	got := s.try(r.importArgs(proxy.URL, true, 1)...)
	wantMatches(t, fmt.Sprint(got.status, " ", got.stderr), "^1 tokrec: .*502.*the next run goes on from there$")
	r.start(t)
	s.run(r.importArgs(proxy.URL, false, 1)...)
	r.wantExact(t, s)
}

func (r *peerRig) logErrorOfIncrease(t *testing.T) {
	var sum, trueSum, worstError float64
	exact := 0
	for job, usage := range r.truth.Usage {
		expression := fmt.Sprintf(`sum(increase(vllm:prompt_tokens_total{job=%q}[%.0fs]))`, job, r.fleet.Length.Seconds())
		series, err := r.server.Ask(t.Context(), peers.Query{Expression: expression, End: r.fleet.Start.Add(r.fleet.Length)})
		if err != nil || len(series) != 1 {
			t.Fatalf("%s: %v, %v", expression, series, err)
		}
		increase := series[0].Values[0]
		sum += increase
		trueSum += float64(usage.Prompt)
		worstError = max(worstError, math.Abs(increase/float64(usage.Prompt)-1))
		if math.Round(increase) == float64(usage.Prompt) {
			exact++
		}
	}
	t.Logf("increase() of prompt tokens: %d of %d servers exact; the worst %.4f%% off; the total %+.0f of %.0f tokens (%+.4f%%)",
		exact, len(r.truth.Usage), 100*worstError, sum-trueSum, trueSum, 100*(sum/trueSum-1))
}
