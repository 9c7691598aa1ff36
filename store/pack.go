package store

import (
	"math"
	"slices"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// packer joins small tables into sealed blocks.
type packer struct {
	tx      *Tx
	target  string
	series  *series
	pending *codec.Table
}

// add takes rows, and may change the table later.
func (p *packer) add(rows *codec.Table) error {
	if rows.Rows() == 0 {
		return nil
	}
	// Sealing begins just after the open rows pass a block's size, so the slack lets them all share one.
	const slack = 2 * openBlockRows
	if p.pending != nil && p.pending.Rows()+rows.Rows() < p.series.rowsPerBlock()+slack && p.pending.Join(rows) {
		return nil
	}
	err := p.flush()
	p.pending = rows
	return err
}

func (p *packer) flush() error {
	rows := p.pending
	if rows == nil {
		return nil
	}
	p.pending = nil
	return p.tx.appendSealed(p.target, p.series, rows)
}

// seal repacks the open blocks of each of a target's series that has enough of them.
func (tx *Tx) seal(name string) error {
	t, err := tx.Target(name)
	if err != nil {
		return err
	}
	for i := range t.series {
		if s := &t.series[i]; s.needsSealing() {
			if err := tx.sealSeries(name, s); err != nil {
				return err
			}
		}
	}
	return tx.Save(t, Batch{})
}

func (tx *Tx) sealSeries(target string, s *series) error {
	open := *s
	s.LastKeyMs = s.SealedKeyMs
	s.OpenRows = 0
	s.OpenBytes = 0
	out := packer{tx: tx, target: target, series: s}
	if err := tx.walkTables(target, &open, open.SealedKeyMs+1, math.MaxInt64, out.add); err != nil {
		return err
	}
	if err := out.flush(); err != nil {
		return err
	}
	return tx.deleteKeysAfter(tx.ledger, &open, 0)
}

// rewrite passes the rows of each name that goes on past afterMs through edit, into one new series.
func (tx *Tx) rewrite(t *Target, afterMs int64, edit func(seriesKind, *codec.Table)) error {
	tx.guard.suspect(t.Name, allTime)
	var result []series
	for _, name := range t.seriesNames() {
		named := t.seriesNamed(name)
		if !slices.ContainsFunc(named, func(s *series) bool { return s.LastKeyMs > afterMs }) {
			for _, s := range named {
				result = append(result, *s)
			}
			continue
		}
		rewritten := t.newSeries(name)
		if err := copyRows(tx, t, tx, &rewritten, edit); err != nil {
			return err
		}
		for _, s := range named {
			if err := tx.deleteBlocksAfter(s, 0); err != nil {
				return err
			}
		}
		if rewritten.LastKeyMs != 0 {
			result = append(result, rewritten)
		}
	}
	t.series = result
	return nil
}

// copyRows repacks all of t's series that have the destination's name into that empty series. edit may be nil.
func copyRows(from *Tx, t *Target, to *Tx, destination *series, edit func(seriesKind, *codec.Table)) error {
	out := packer{tx: to, target: t.Name, series: destination}
	for _, source := range t.seriesNamed(destination.seriesName) {
		err := from.walkTables(t.Name, source, 0, math.MaxInt64, func(table *codec.Table) error {
			if edit != nil {
				edit(source.Kind, table)
			}
			return out.add(table)
		})
		if err != nil {
			return err
		}
	}
	return out.flush()
}
