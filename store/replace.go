package store

import (
	"maps"
	"math"
	"slices"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// Replace passes edit the whole intervals of t's live or imported history that
// touch [sinceMs, untilMs], model by model and in order, and stores the result
// in their place. The caller then saves t.
//
// edit may change, split, drop or add rows, and may reuse the slice. Each model's
// rows must stay in order, and must not overlap each other or the rows that edit was not given.
func (tx *Tx) Replace(t *Target, imported bool, sinceMs, untilMs int64, edit func([]Interval) ([]Interval, error)) error {
	window := closedRange{sinceMs, untilMs}
	stored, err := tx.intervalsTouching(t, imported, window)
	if err != nil {
		return err
	}
	edited, err := edit(cloneIntervals(stored))
	if err != nil {
		return err
	}

	before := indexByModel(stored)
	after := indexByModel(edited)
	models := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(models)

	t.series = slices.Clone(t.series) // a copy of t stays usable if the transaction fails
	for _, model := range slices.Compact(models) {
		if slices.EqualFunc(before[model], after[model], sameInterval) {
			continue
		}
		tx.noteIntervals(t.Name, before[model])
		tx.noteIntervals(t.Name, after[model])
		if err := tx.replaceRows(t, seriesName{intervalSeries, model, imported}, window, after[model]); err != nil {
			return err
		}
	}
	return nil
}

// closedRange is a range of time that includes both its ends.
type closedRange struct{ sinceMs, untilMs int64 }

func (r closedRange) touches(startMs, endMs int64) bool {
	return endMs >= r.sinceMs && startMs <= r.untilMs
}

func (tx *Tx) intervalsTouching(t *Target, imported bool, window closedRange) ([]Interval, error) {
	var found []Interval
	for i := range t.series {
		s := &t.series[i]
		if s.Kind != intervalSeries || s.Imported != imported {
			continue
		}
		walkUntilMs := min(window.untilMs, math.MaxInt64-1) + 1
		err := tx.walkTables(t.Name, s, window.sinceMs, walkUntilMs, func(table *codec.Table) error {
			for row := range table.Rows() {
				if window.touches(table.StartsMs[row], table.EndsMs[row]) {
					interval := intervalAt(s.Model, table, row)
					interval.Histograms = histogramsAt(table, row)
					found = append(found, interval)
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func cloneIntervals(intervals []Interval) []Interval {
	clones := slices.Clone(intervals)
	for i := range clones {
		histograms := slices.Clone(clones[i].Histograms)
		for h := range histograms {
			histograms[h].BoundsNs = slices.Clone(histograms[h].BoundsNs)
			histograms[h].Counts = slices.Clone(histograms[h].Counts)
		}
		clones[i].Histograms = histograms
	}
	return clones
}

func indexByModel(intervals []Interval) map[string][]Interval {
	index := map[string][]Interval{}
	for _, rows := range groupByModel(intervals) {
		model := storedModel(rows[0].Model)
		index[model] = append(index[model], rows...)
	}
	return index
}

func sameInterval(a, b Interval) bool {
	sameCounts := func(a, b Histogram) bool { return a.SumMs == b.SumMs && slices.Equal(a.Counts, b.Counts) }
	return sameShape(&a, &b) && a.StartMs == b.StartMs && a.EndMs == b.EndMs &&
		a.Values == b.Values && slices.EqualFunc(a.Histograms, b.Histograms, sameCounts)
}

// replaceRows puts rows in place of one model's rows that touch the window.
//
// It never writes a changed block under its old series ID, because a salvage
// could not tell it from the outdated copy in a free page. The old series is
// cut short instead, and all later rows move to a new series.
func (tx *Tx) replaceRows(t *Target, name seriesName, window closedRange, rows []Interval) error {
	firstChangeMs := window.sinceMs
	if len(rows) > 0 {
		firstChangeMs = min(firstChangeMs, rows[0].StartMs)
	}
	cutKeyMs, err := tx.chooseCut(t, name, firstChangeMs)
	if err != nil {
		return err
	}

	tail := t.newSeries(name)
	tail.AfterKeyMs = cutKeyMs
	out := splicer{packer: packer{tx: tx, target: t.Name, series: &tail}, window: window, rows: rows}
	tailIndex := len(t.series)
	for i := range t.series {
		s := &t.series[i]
		if s.seriesName != name {
			continue
		}
		tailIndex = i + 1
		if err := tx.walkTables(t.Name, s, cutKeyMs+1, math.MaxInt64, out.splice); err != nil {
			return err
		}
		if err := tx.truncate(t.Name, s, cutKeyMs); err != nil {
			return err
		}
	}
	if err := out.finish(); err != nil {
		return err
	}

	// The tail stays even if it is empty, so that later rows do not go to a series that was cut.
	t.series = slices.Insert(t.series, tailIndex, tail)
	t.series = slices.DeleteFunc(t.series, func(s series) bool {
		return s.seriesName == name && s.LastKeyMs == 0 && s.ID != tail.ID
	})
	return nil
}
