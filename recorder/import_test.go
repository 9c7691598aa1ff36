package recorder_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// The counters are few and small, so that falls, zeros and missing ones meet in every way.
func TestImportInPiecesEqualsImportAtOnce(t *testing.T) {
	counter := rapid.SampledFrom([]string{"null", "0", "0", "1", "2", "5"})
	seeded.Check(t, func(r *rapid.T) {
		lines := make([]string, rapid.IntRange(3, 12).Draw(r, "lines"))
		for i := range lines {
			lines[i] = fmt.Sprintf(`{"ts": %d, "model": "brain", "prompt_tokens_total": %d, "generation_tokens_total": %s, `+
				`"request_success_total": %s, "num_requests_running": %s}`, 1761984000+300*i,
				rapid.IntRange(0, 3).Draw(r, "prompt"), counter.Draw(r, "generation"), counter.Draw(r, "requests"), counter.Draw(r, "running"))
		}
		from := rapid.IntRange(1, len(lines)-2).Draw(r, "from")
		until := rapid.IntRange(from+1, len(lines)-1).Draw(r, "until")
		ends := rapid.Permutation([][]string{lines[:from], lines[until:]}).Draw(r, "ends")

		ledger := recorder.Recorder{DB: store.DB{Path: filepath.Join(t.TempDir(), "test.db")}}
		history := func(prefix string, pieces ...[]string) (intervals []store.Interval) {
			var taken int
			for _, piece := range pieces {
				file := recorder.ImportFile{Content: strings.NewReader(strings.Join(rapid.Permutation(piece).Draw(r, "piece"), "\n"))}
				imported, err := ledger.Import(t.Context(), []recorder.ImportFile{file}, recorder.ImportOptions{Prefix: prefix})
				if err != nil {
					r.Fatal(err)
				}
				taken += imported.Targets[0].Taken
			}
			err := ledger.DB.View(t.Context(), func(tx *store.Tx) error {
				target, err := tx.Target(prefix + "brain")
				if err == nil {
					_, err = tx.ImportedBetween(target, 0, math.MaxInt64, func(i *store.Interval) { intervals = append(intervals, *i) })
				}
				return err
			})
			if err != nil || taken != len(lines) {
				r.Fatalf("took %d of %d lines: %v", taken, len(lines), err)
			}
			return intervals
		}
		if diff := cmp.Diff(history("whole/", lines), history("pieces/", lines[from:until], slices.Concat(ends[0], lines[from:until]), ends[1])); diff != "" {
			r.Fatal(diff)
		}
	})
}
