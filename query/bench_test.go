package query_test

import (
	"bytes"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// BenchmarkAYearOfTenServers is for profiling; internal/cmd/bench times whole processes.
func BenchmarkAYearOfTenServers(b *testing.B) {
	end := time.Date(2025, 12, 20, 0, 0, 0, 0, time.UTC)
	var lines bytes.Buffer
	if _, err := sim.WriteSnapshots(&lines, sim.SnapshotOptions{End: end}); err != nil {
		b.Fatal(err)
	}
	db := store.DB{Path: filepath.Join(b.TempDir(), "year.db"), Scratch: true}
	if _, err := (recorder.Recorder{DB: db}).Import(b.Context(), []recorder.ImportFile{{Content: &lines}}, recorder.ImportOptions{}); err != nil {
		b.Fatal(err)
	}
	for name, by := range map[string][]query.Dimension{"whole": {query.Model}, "by day": {query.Day, query.Model}} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				report, err := query.Usage(b.Context(), db, query.Request{Until: end, By: by})
				if err == nil {
					err = report.Write(io.Discard, query.CSV, query.Style{})
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
