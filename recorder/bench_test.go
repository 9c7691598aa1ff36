package recorder_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

func BenchmarkImportAMonth(b *testing.B) {
	var lines bytes.Buffer
	if _, err := sim.WriteSnapshots(&lines, sim.SnapshotOptions{Days: 30, End: time.Now()}); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		r := recorder.Recorder{DB: store.DB{Path: filepath.Join(b.TempDir(), "bench.db"), Scratch: true}}
		files := []recorder.ImportFile{{Content: bytes.NewReader(lines.Bytes())}}
		if _, err := r.Import(b.Context(), files, recorder.ImportOptions{}); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkTickOnThreeServers(b *testing.B) {
	clock := sim.NewClock(time.Now())
	network := sim.Network{}
	var targets []recorder.Target
	for i := range 3 {
		address := fmt.Sprintf("gpu%d:8000", i)
		network[address] = sim.New(sim.Config{Now: clock.Now, FullSize: true})
		targets = append(targets, recorder.Target{Address: address})
	}
	r := recorder.Recorder{DB: store.DB{Path: filepath.Join(b.TempDir(), "bench.db"), Scratch: true}, Now: clock.Now, Transport: network}
	for b.Loop() {
		clock.Advance(5 * time.Minute)
		if _, err := r.Record(b.Context(), targets...); err != nil {
			b.Fatal(err)
		}
	}
}
