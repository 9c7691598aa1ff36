package query_test

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

// ledgerOfProbes stores probes a minute apart, and returns a request that covers them.
func ledgerOfProbes(t *testing.T, probes ...store.Probe) (store.DB, query.Request) {
	t.Helper()
	start := time.Date(2026, 11, 2, 8, 0, 0, 0, time.UTC)
	for i := range probes {
		probes[i].AtMs = start.Add(time.Duration(i) * time.Minute).UnixMilli()
	}
	db := store.DB{Path: filepath.Join(t.TempDir(), "test.db"), Scratch: true}
	writer, err := db.Lock(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Unlock()
	target := &store.Target{Name: "brain", Live: store.Span{FirstAttemptMs: probes[0].AtMs, LastAttemptMs: probes[len(probes)-1].AtMs}}
	if err := writer.Update(t.Context(), func(tx *store.Tx) error { return tx.Save(target, store.Batch{Probes: probes}) }); err != nil {
		t.Fatal(err)
	}
	return db, query.Request{Since: start, Now: start.Add(24 * time.Hour), Zone: time.UTC}
}

// probeTaking gives a probe that was timed end to end only.
func probeTaking(source string, ms int64) store.Probe {
	return store.Probe{Source: source, Model: "m", EndToEndUs: ms * 1000, TTFTUs: store.Unknown, TPOTUs: store.Unknown, MaxGapUs: store.Unknown}
}

func probeFailing(source string) store.Probe {
	p := probeTaking(source, 0)
	p.EndToEndUs = store.Unknown
	p.Error = "timed out"
	return p
}

func TestProbePercentilesInterpolateOverTheSuccesses(t *testing.T) {
	probes := []store.Probe{probeFailing("manual"), probeTaking("tick", 1000)}
	for _, ms := range []int64{7, 1, 6, 2, 5, 3, 4} {
		probes = append(probes, probeTaking("manual", ms))
	}
	db, request := ledgerOfProbes(t, probes...)
	request.Sources = []string{"manual"}
	request.Metrics = []string{"e2e"}
	request.Percentiles = []float64{1, 50, 95, 100}
	report, err := query.Latency(t.Context(), db, request)
	if err != nil || len(report.Rows) != 1 {
		t.Fatalf("%+v, %v", report, err)
	}
	row := report.Rows[0]
	if row.Count != 7 || *row.Failures != 1 || *row.MeanMs != 4 || *row.MaxMs != 7 {
		t.Errorf("%d samples, %d failures, mean %v, max %v", row.Count, *row.Failures, *row.MeanMs, *row.MaxMs)
	}
	for i, want := range []float64{1.06, 4, 6.7, 7} {
		if p := row.Percentiles[i]; math.Abs(*p.Ms-want) > 1e-9 {
			t.Errorf("p%v is %v, want %v", p.Percent, *p.Ms, want)
		}
	}
}

func TestPercentileIsMarkedUntilASampleLiesBeyondIt(t *testing.T) {
	for percent, needed := range map[float64]int{5: 20, 50: 2, 70: 4, 95: 20, 99: 100, 99.9: 1000} {
		for _, samples := range []int{needed - 1, needed} {
			db, request := ledgerOfProbes(t, slices.Repeat([]store.Probe{probeTaking("tick", 5)}, samples)...)
			request.Percentiles = []float64{percent}
			report, err := query.Latency(t.Context(), db, request)
			if err != nil {
				t.Fatal(err)
			}
			if few := report.Rows[0].Percentiles[0].Few; few != (samples < needed) || few != (len(report.Notes) == 1) {
				t.Errorf("p%v of %d samples: marked %v, with notes %q", percent, samples, few, report.Notes)
			}
		}
	}
}

func TestSlowestProbesComeFirst(t *testing.T) {
	db, request := ledgerOfProbes(t, probeTaking("tick", 20), probeFailing("tick"), probeTaking("tick", 10), probeTaking("tick", 30))
	request.Slowest = 2
	report, err := query.Probes(t.Context(), db, request)
	if err != nil {
		t.Fatal(err)
	}
	if rows := report.Rows; len(rows) != 2 || rows[0].EndToEndUs != 30_000 || rows[1].EndToEndUs != 20_000 {
		t.Errorf("got %+v", rows)
	}
}

func TestProbesTableNamesTheModelOnlyIfThereAreSeveral(t *testing.T) {
	for _, model := range []string{"m", "other"} {
		second := probeTaking("tick", 5)
		second.Model = model
		db, request := ledgerOfProbes(t, probeTaking("tick", 5), second)
		report, err := query.Probes(t.Context(), db, request)
		if err != nil {
			t.Fatal(err)
		}
		var table strings.Builder
		if err := report.Write(&table, query.Table, query.Style{}); err != nil || strings.Contains(table.String(), "Model") != (model != "m") {
			t.Errorf("with a probe of %s: %v\n%s", model, err, &table)
		}
	}
}
