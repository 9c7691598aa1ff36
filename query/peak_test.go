package query_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// Peaks are found in stretches of up to 30 days. This minute is half in the first and half in the second.
func TestPeakAddsUpTargetsAcrossStretches(t *testing.T) {
	start := time.Date(2025, time.March, 1, 0, 0, 0, 0, time.UTC)
	edge := start.AddDate(0, 0, 30)
	var lines strings.Builder
	for name, burstStart := range map[string]time.Time{"a": edge.Add(-31 * time.Second), "b": edge.Add(time.Second)} {
		write := func(at time.Time, tokens int) {
			fmt.Fprintf(&lines, `{"ts": %d, "model": %q, "generation_tokens_total": %d}`+"\n", at.Unix(), name, tokens)
		}
		write(start, 1)
		write(burstStart, 1)
		write(burstStart.Add(28*time.Second), 6001)
		write(edge.AddDate(0, 0, 40), 6001)
	}
	db := store.DB{Path: filepath.Join(t.TempDir(), "test.db"), Scratch: true}
	files := []recorder.ImportFile{{Content: strings.NewReader(lines.String())}}
	if _, err := (recorder.Recorder{DB: db}).Import(t.Context(), files, recorder.ImportOptions{}); err != nil {
		t.Fatal(err)
	}
	report, err := query.Throughput(t.Context(), db, query.Request{})
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintf("%.3f %.3f %.3f", *report.Rows[0].PeakGenerationTokensPerSecond,
		*report.Rows[1].PeakGenerationTokensPerSecond, *report.Total.PeakGenerationTokensPerSecond)
	if want := "100.000 100.000 200.000"; got != want {
		t.Errorf("the peaks are %s, want %s", got, want)
	}
}
