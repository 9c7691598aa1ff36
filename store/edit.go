package store

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store/internal/codec"
)

// EditIntervals passes edit the whole intervals of t that touch a window, and
// stores what it returns in their place. The caller then saves t.
//
// Each call of edit gets one block's rows of one model, in order, so that memory
// does not grow with the window. It may change, split or drop them, and may reuse
// the slice. The rows must keep their model and order, and must not come to overlap.
func (tx *Tx) EditIntervals(t *Target, window timerange.Range, edit func([]Interval) []Interval) error {
	t.series = slices.Clone(t.series) // a copy of t stays usable if the transaction fails
	for _, name := range t.seriesNames() {
		if name.Kind != intervalSeries {
			continue
		}
		isTouched, err := tx.hasBlockIn(t, name, window)
		if err == nil && isTouched {
			err = tx.editSeries(t, name, window, edit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) hasBlockIn(t *Target, name seriesName, window timerange.Range) (bool, error) {
	for _, s := range t.seriesNamed(name) {
		err := tx.walk(t.Name, s, window.FromMs, window.UntilMs, func(*codec.Block) error { return errStopWalk })
		if errors.Is(err, errStopWalk) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}

// editSeries edits the rows of one model's live or imported history.
//
// It never writes a changed block under its old series ID, because a salvage
// could not tell it from the outdated copy in a free page. The old series is
// cut short instead, and all later rows move to a new series.
func (tx *Tx) editSeries(t *Target, name seriesName, window timerange.Range, edit func([]Interval) []Interval) error {
	cutKeyMs, err := tx.chooseCut(t, name, window.FromMs)
	if err != nil {
		return err
	}

	tail := t.newSeries(name)
	tail.AfterKeyMs = cutKeyMs
	out := rowEditor{packer: packer{tx: tx, target: t.Name, series: &tail}, window: window, edit: edit}
	tailIndex := len(t.series)
	for i := range t.series {
		s := &t.series[i]
		if s.seriesName != name {
			continue
		}
		tailIndex = i + 1
		if err := tx.walkTables(t.Name, s, cutKeyMs+1, math.MaxInt64, out.copyEdited); err != nil {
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

// rowEditor copies a model's blocks to a new series, and edits the rows that touch the window on their way.
type rowEditor struct {
	packer
	window    timerange.Range
	edit      func([]Interval) []Interval
	lastEndMs int64
	// rows is reused for each block.
	rows []Interval
}

func (e *rowEditor) copyEdited(table *codec.Table) error {
	// A block's rows are in order, so those that touch the window are a run.
	first, _ := slices.BinarySearch(table.EndsMs, e.window.FromMs)
	end, _ := slices.BinarySearch(table.StartsMs, e.window.UntilMs)
	if first >= end {
		return e.addInOrder(table)
	}
	e.rows = e.rows[:0]
	for row := range table.Rows() {
		interval := intervalAt(e.series.Model, table, row)
		interval.Histograms = histogramsAt(table, row)
		e.rows = append(e.rows, interval)
	}
	touching := e.rows[first:end:end]
	e.tx.noteIntervals(e.target, touching)
	edited := e.edit(touching)
	e.tx.noteIntervals(e.target, edited)
	e.rows = slices.Replace(e.rows, first, end, edited...)
	for table := range intervalTables(e.rows, importedRows) {
		if err := e.addInOrder(table); err != nil {
			return err
		}
	}
	return nil
}

func (e *rowEditor) addInOrder(table *codec.Table) error {
	for row, startMs := range table.StartsMs {
		endMs := table.EndsMs[row]
		if startMs < e.lastEndMs || endMs < startMs {
			return fmt.Errorf("the edited intervals of target %s, model %s overlap or are out of order at %d ms; this is a bug, please report it",
				e.target, e.series.Model, startMs)
		}
		e.lastEndMs = endMs
	}
	return e.add(table)
}

// finish writes what is left. The last rows of a live series stay open, so that ticks add to them.
func (e *rowEditor) finish() error {
	if e.pending != nil && !e.series.Imported {
		return e.tx.appendOpen(e.target, e.series, e.pending)
	}
	return e.flush()
}

// maxSeriesPerModel bounds how far repeated edits grow a target's record.
const maxSeriesPerModel = 8

// chooseCut returns the key time of the last block that can stay as it is, or 0 if none can.
func (tx *Tx) chooseCut(t *Target, name seriesName, firstChangeMs int64) (int64, error) {
	pieces := t.seriesNamed(name)
	if len(pieces) == 0 {
		return 0, nil
	}

	var cutKeyMs int64
	for _, s := range pieces {
		keyMs, err := tx.lastKeyBefore(t.Name, s, firstChangeMs)
		if err != nil {
			return 0, err
		}
		cutKeyMs = max(cutKeyMs, keyMs)
	}

	// An earlier cut is tidier: it leaves no open blocks behind, and it joins many series into one.
	var tidyKeyMs int64
	for _, s := range pieces {
		tidyKeyMs = max(tidyKeyMs, min(s.SealedKeyMs, cutKeyMs))
	}
	if len(pieces) >= maxSeriesPerModel {
		tidyKeyMs = min(tidyKeyMs, pieces[0].LastKeyMs)
	}
	for _, s := range pieces {
		if tx.walk(t.Name, s, tidyKeyMs+1, math.MaxInt64, func(*codec.Block) error { return nil }) != nil {
			return cutKeyMs, nil // damage before the change must not stop it
		}
	}
	return tidyKeyMs, nil
}

// lastKeyBefore returns the series' last key time before a time, or 0.
func (tx *Tx) lastKeyBefore(target string, s *series, timeMs int64) (int64, error) {
	keyMs := s.LastKeyMs
	err := tx.walk(target, s, timeMs, math.MaxInt64, func(block *codec.Block) error {
		keyMs = block.PreviousKeyMs
		return errStopWalk
	})
	if errors.Is(err, errStopWalk) {
		err = nil
	}
	return keyMs, err
}

// truncate deletes the series' blocks whose key time is after cutKeyMs.
func (tx *Tx) truncate(target string, s *series, cutKeyMs int64) error {
	if s.LastKeyMs <= cutKeyMs {
		return nil
	}
	lastKeyMs, err := tx.lastKeyBefore(target, s, cutKeyMs+1)
	if err != nil {
		return err
	}
	if err := tx.deleteBlocksAfter(s, lastKeyMs); err != nil {
		return err
	}
	s.LastKeyMs = lastKeyMs
	s.SealedKeyMs = min(s.SealedKeyMs, lastKeyMs)
	s.OpenRows = 0
	s.OpenBytes = 0
	return nil
}
