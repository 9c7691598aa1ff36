package store

import (
	"fmt"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// splicer copies a model's stored rows to a new series, with new rows in place of those that touch the window.
type splicer struct {
	packer
	window closedRange
	// rows are the new rows, until they have been written.
	rows      []Interval
	lastEndMs int64
}

func (s *splicer) splice(table *codec.Table) error {
	later := table.Clone()
	later.DropRows(func(row int) bool { return later.StartsMs[row] <= s.window.untilMs })
	table.DropRows(func(row int) bool { return table.EndsMs[row] >= s.window.sinceMs })
	if err := s.addInOrder(table); err != nil || later.Rows() == 0 {
		return err
	}
	if err := s.addNewRows(); err != nil {
		return err
	}
	return s.addInOrder(later)
}

func (s *splicer) addNewRows() error {
	for table := range intervalTables(s.rows, sealedRows) {
		if err := s.addInOrder(table); err != nil {
			return err
		}
	}
	s.rows = nil
	return nil
}

func (s *splicer) addInOrder(table *codec.Table) error {
	for row, startMs := range table.StartsMs {
		endMs := table.EndsMs[row]
		if startMs < s.lastEndMs || endMs < startMs {
			return fmt.Errorf("the edited intervals of target %s, model %s overlap or are out of order at %d ms; this is a bug, please report it",
				s.target, s.series.Model, startMs)
		}
		s.lastEndMs = endMs
	}
	return s.add(table)
}

// finish writes what is left. The last rows of a live series stay open, so that ticks add to them.
func (s *splicer) finish() error {
	if err := s.addNewRows(); err != nil {
		return err
	}
	if s.pending != nil && !s.series.Imported {
		return s.tx.appendOpen(s.target, s.series, s.pending)
	}
	return s.flush()
}
