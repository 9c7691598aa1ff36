package store

import (
	"math"
	"slices"
	"testing"
)

func scanAll(t *testing.T, db DB, name string, scan Scan) (got []Interval) {
	scan.CutsMs = []int64{0, math.MaxInt64}
	target, _ := loadTarget(t, db, name)
	must(t, db.View(background, func(tx *Tx) error {
		return tx.Scan(target, scan, func(i *Interval) { got = append(got, cloneIntervals([]Interval{*i})...) })
	}))
	return got
}

func TestHistogramSumMayBeUnknown(t *testing.T) {
	db, intervals := newDB(t), ticksFrom(epochMs, 5)
	want := []int64{7, Unknown, Unknown, 0, 0}
	for n := range intervals {
		intervals[n].Histograms = []Histogram{{Queue, []int64{1e9}, []int64{1, 0}, want[n]}}
		must(t, appendTo(db, "a", Batch{Intervals: intervals[n : n+1]}))
	}
	sums := func(intervals []Interval) (sumsMs []int64) {
		for _, i := range intervals {
			sumsMs = append(sumsMs, i.Histograms[0].SumMs)
		}
		return sumsMs
	}
	if got := sums(scanAll(t, db, "a", Scan{Metrics: []Metric{Queue}})); !slices.Equal(got, []int64{7, Unknown, 0}) {
		t.Errorf("a scan gives %v", got)
	}
	must(t, editTarget(db, "a", func(tx *Tx, target *Target) error {
		return tx.Replace(target, false, 0, math.MaxInt64, func(stored []Interval) ([]Interval, error) {
			if got := sums(stored); !slices.Equal(got, want) {
				t.Errorf("Replace gives %v", got)
			}
			return stored, nil
		})
	}))
}
