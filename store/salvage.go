package store

import (
	"bytes"
	"cmp"
	"context"
	"os"

	"github.com/gofrs/flock"

	"github.com/tokrec/tokrec/store/internal/boltfile"
	"github.com/tokrec/tokrec/store/internal/codec"
)

// Salvage copies all that is intact into a new file, and leaves this one as it
// is. It needs nothing of bbolt's structure. Time whose records are lost is
// marked as uncovered, and a closed month whose bill is lost is open again.
func (db DB) Salvage(ctx context.Context, path string) (Findings, error) {
	scan, err := db.scanForSalvage(ctx)
	if err != nil {
		return Findings{}, err
	}
	findings := Findings{Damage: scan.losses()}
	err = DB{Path: path, Scratch: db.Scratch}.createCopy(func(tx *Tx) error {
		for _, t := range scan.targets {
			if err := ctx.Err(); err != nil {
				return err
			}
			records, err := tx.restoreTarget(scan, t)
			if err != nil {
				return err
			}
			findings.addTarget(t.Target)
			findings.Records += records
		}
		return cmp.Or(tx.addMonths(scan.months), tx.AppendClosings(scan.closings...))
	})
	return findings, err
}

// scanForSalvage reads the whole file while it keeps writers out. Where there
// is no lock to take, as beside a backup, there is no writer either.
func (db DB) scanForSalvage(ctx context.Context) (*salvageScan, error) {
	if info, err := os.Stat(db.Path); err != nil || !info.Mode().IsRegular() {
		_, err := db.inspect(false)
		return nil, cmp.Or(err, db.errMissing())
	}
	lock := flock.New(db.realPath()+writerSuffix, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	err := db.wait(ctx, anotherWriter, func() (bool, error) {
		locked, err := lock.TryRLock()
		return locked || err != nil, nil
	})
	if err != nil {
		return nil, err
	}
	raw, err := os.ReadFile(db.Path)
	if err != nil {
		return nil, fileError("read", db.Path, err)
	}
	var index reachableIndex
	if pages, err := boltfile.Inspect(bytes.NewReader(raw)); err == nil {
		index.serial = pages.Transaction
	}
	_ = db.View(ctx, index.read) // what it cannot read is looked for in the raw bytes
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return scanEnvelopes(db.Path, raw, index)
}

// reachableIndex is the catalog and the target records that bbolt still leads to.
// They are known to be the newest that were committed, which no envelope can say of itself.
type reachableIndex struct {
	// serial is the newest transaction's, or 0 if the header pages do not tell.
	serial  uint64
	catalog *catalog
	targets []*Target
}

func (index *reachableIndex) read(tx *Tx) error {
	index.catalog = &tx.catalog
	for _, name := range tx.catalog.Targets {
		if t, err := tx.Target(name); err == nil {
			index.targets = append(index.targets, t)
		}
	}
	return nil
}

// restoreTarget writes what was recovered of a target, and returns the number of its records.
func (tx *Tx) restoreTarget(scan *salvageScan, recovered *recoveredTarget) (records int, err error) {
	t := *recovered.Target
	t.series = nil
	liveLosses := Batch{}
	importedLosses := Batch{Imported: true}
	for _, old := range recovered.series {
		s := t.newSeries(old.seriesName)
		rows, err := tx.restoreSeries(t.Name, &s, &old, scan.blocks[old.ID])
		if err != nil {
			return 0, err
		}
		records += rows
		t.series = append(t.series, s)

		// Lost events may have marked time as uncovered, so they count like lost intervals.
		if old.Kind != intervalSeries && old.Kind != eventSeries {
			continue
		}
		losses := &liveLosses
		if old.Imported {
			losses = &importedLosses
		}
		for _, gap := range scan.gaps(recovered, &old) {
			losses.Events = append(losses.Events, Event{Kind: Uncovered, FromMs: gap.FromMs, UntilMs: gap.UntilMs})
		}
	}
	if err := tx.appendBatch(&t, importedLosses); err != nil {
		return 0, err
	}
	return records, tx.Save(&t, liveLosses)
}

// restoreSeries writes the blocks that were found of an old series into a new one, and returns the number of their rows.
func (tx *Tx) restoreSeries(target string, s, old *series, blocks []foundBlock) (rows int, err error) {
	out := packer{tx: tx, target: target, series: s}
	if old.Kind == intervalSeries && len(blocks) == 0 && old.LastKeyMs != 0 {
		// With no interval at all, reports would leave the model out instead of showing its loss.
		out.pending = intervalTable([]Interval{{StartMs: old.LastKeyMs, EndMs: old.LastKeyMs}})
	}
	var block codec.Block
	for _, found := range blocks {
		if err := block.Parse(found.payload); err != nil {
			return 0, err
		}
		table, err := block.Table()
		if err != nil {
			return 0, err
		}
		rows += table.Rows()
		if err := out.add(table); err != nil {
			return 0, err
		}
	}
	return rows, out.flush()
}
