package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/peers"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// exportedSeries names a series of an OpenMetrics export.
type exportedSeries struct{ Name, Target, Model string }

func TestOpenMetricsRoundTrip(t *testing.T) {
	models := []string{
		"plain", "=cmd|x", "a,b", `say "hi"`, "two\nlines", "通义千问", `C:\new\`, `x"} 1 # EOF`, "tab\tand\rreturn", "nul\x00\x1b[31m",
	}
	s := newSandbox(t)
	seam := time.Date(2025, time.November, 3, 0, 0, 0, 0, time.UTC)
	end := recordHistoryToExport(s, models, seam)
	want := usageAsExportedSeries(s)
	for i, model := range models {
		if want[exportedSeries{"tokrec_cached_tokens_total", fmt.Sprint("model", i), model}] == 0 {
			t.Fatalf("the ledger has no cached tokens of %q: %v", model, want)
		}
	}
	// Two exports continue one another.
	cut := seam.Add(32 * time.Minute).Format(time.RFC3339)
	files := []string{filepath.Join(s.dir, "first.om"), filepath.Join(s.dir, "second.om")}
	s.run("export", "--format", "openmetrics", "--until", cut, "-o", files[0])
	s.run("export", "--format", "openmetrics", "--since", cut, "-o", files[1])

	for _, peer := range []peers.Peer{peers.Prometheus, peers.VictoriaMetrics} {
		t.Run(string(peer), func(t *testing.T) {
			t.Parallel()
			server := startPeerWith(t, peer, files)
			got := map[exportedSeries]float64{}
			for _, family := range []string{"prompt_tokens", "cached_tokens", "generation_tokens", "requests"} {
				answer, err := server.Ask(t.Context(), peers.Query{Expression: "tokrec_" + family + "_total[7d]", End: end})
				if err != nil {
					t.Fatal(err)
				}
				for _, series := range answer {
					if series.Values[0] != 0 || !slices.IsSorted(series.Values) {
						t.Errorf("%s of %q does not rise from 0: %v", series.Name, series.Model, series.Values)
					}
					got[exportedSeries{series.Name, series.Target, series.Model}] = slices.Max(series.Values)
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("totals differ (-tokrec +%s):\n%s", peer, diff)
			}
		})
	}
}

// recordHistoryToExport gives each model two imported days up to seam, and then
// an hour of live readings with a restart. It returns a time after the last.
func recordHistoryToExport(s *sandbox, models []string, seam time.Time) time.Time {
	var lines strings.Builder
	if _, err := sim.WriteSnapshots(&lines, sim.SnapshotOptions{Days: 2, Servers: len(models), End: seam}); err != nil {
		s.t.Fatal(err)
	}
	clock, network := sim.NewClock(seam), sim.Network{}
	options := recorder.ImportOptions{Models: map[string]string{}}
	var targets []recorder.Target
	for i, model := range models {
		name := fmt.Sprint("model", i)
		options.Models[name] = model
		network[name+":8000"] = sim.New(sim.Config{Model: model, Now: clock.Now})
		targets = append(targets, recorder.Target{Name: name, Address: name + ":8000"})
	}
	r := recorder.Recorder{DB: store.DB{Path: s.db, Scratch: true}, Now: clock.Now, Transport: network}
	for tick := range int64(12) {
		for _, server := range network {
			if tick == 5 {
				server.Restart()
			}
			server.Serve(sim.Request{Prompt: 1_000_000_007 + tick, Cached: 64, Generation: 300 + tick})
		}
		clock.Advance(5*time.Minute + time.Millisecond)
		if _, err := r.Record(s.t.Context(), targets...); err != nil {
			s.t.Fatal(err)
		}
	}
	if _, err := r.Import(s.t.Context(), []recorder.ImportFile{{Content: strings.NewReader(lines.String())}}, options); err != nil {
		s.t.Fatal(err)
	}
	return clock.Now().Add(time.Minute)
}

func usageAsExportedSeries(s *sandbox) map[exportedSeries]float64 {
	var report struct {
		Rows []struct {
			Target, Model string
			Cached        int64 `json:"cached_tokens"`
			counts
		}
	}
	if err := json.Unmarshal([]byte(s.run("query", "usage", "--since", "all", "--format", "json")), &report); err != nil {
		s.t.Fatal(err)
	}
	totals := map[exportedSeries]float64{}
	for _, row := range report.Rows {
		for family, count := range map[string]int64{
			"prompt_tokens": row.Prompt, "cached_tokens": row.Cached, "generation_tokens": row.Generation, "requests": row.Requests,
		} {
			totals[exportedSeries{"tokrec_" + family + "_total", row.Target, row.Model}] = float64(count)
		}
	}
	return totals
}

func startPeerWith(t *testing.T, peer peers.Peer, files []string) *peers.Server {
	if err := peer.Installed(); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	dir := t.TempDir()
	if err := peer.Load(t.Context(), dir, files...); err != nil {
		t.Fatal(err)
	}
	server, err := peer.Start(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	return server
}
