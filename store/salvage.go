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
// marked as uncovered.
func (db DB) Salvage(ctx context.Context, path string) (Findings, error) {
	remains, err := db.readRemains(ctx)
	if err != nil {
		return Findings{}, err
	}
	findings := Findings{Targets: len(remains.targets), Damage: remains.losses()}
	return findings, DB{Path: path, Scratch: db.Scratch}.createCopy(func(tx *Tx) error {
		for _, t := range remains.targets {
			if err := cmp.Or(ctx.Err(), tx.restore(remains, t, &findings)); err != nil {
				return err
			}
		}
		return tx.addMonths(remains.months)
	})
}

// readRemains keeps writers out while it reads. Where there is no lock to take,
// as beside a backup, there is no writer either.
func (db DB) readRemains(ctx context.Context) (*remains, error) {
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
	var index liveIndex
	if pages, err := boltfile.Inspect(bytes.NewReader(raw)); err == nil {
		index.serial = pages.Transaction
	}
	_ = db.View(ctx, index.read) // what it cannot read is looked for in the raw bytes
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return sift(db.Path, raw, index)
}

// liveIndex is what bbolt still leads to. It is known to be the newest that was
// committed, which no envelope can say of itself.
type liveIndex struct {
	// serial is the newest transaction's, or 0 if the header pages do not tell.
	serial  uint64
	catalog *catalog
	targets []*Target
}

func (index *liveIndex) read(tx *Tx) error {
	index.catalog = &tx.catalog
	for _, name := range tx.Names() {
		if t, err := tx.Target(name); err == nil {
			index.targets = append(index.targets, t)
		}
	}
	return nil
}

func (tx *Tx) restore(r *remains, t *survivor, findings *Findings) error {
	var live, imported []Event
	for i, old := range t.series {
		for _, gap := range r.gaps(t, &old) {
			// Lost events may have marked time as uncovered, so all their time now is.
			if old.Kind != intervalSeries && old.Kind != eventSeries {
				continue
			}
			lost := Event{Kind: Uncovered, FromMs: gap.FromMs, UntilMs: gap.UntilMs}
			if old.Imported {
				imported = append(imported, lost)
			} else {
				live = append(live, lost)
			}
		}
		t.series[i] = newSeries(old.seriesName)
		out := packer{tx: tx, target: t.Name, series: &t.series[i]}
		for _, found := range r.blocks[old.ID] {
			table, err := decodeTable(found.payload)
			if err != nil {
				return err
			}
			findings.Records += table.Rows()
			if err := out.add(table); err != nil {
				return err
			}
		}
		if old.Kind == intervalSeries && len(r.blocks[old.ID]) == 0 && old.LastKeyMs != 0 {
			// With no interval at all, reports would leave the model out instead of showing its loss.
			out.pending = intervalTable([]Interval{{StartMs: old.LastKeyMs, EndMs: old.LastKeyMs}})
		}
		if err := out.flush(); err != nil {
			return err
		}
	}
	if err := tx.appendBatch(t.Target, Batch{Imported: true, Events: imported}); err != nil {
		return err
	}
	return tx.Save(t.Target, Batch{Events: live})
}

func decodeTable(payload []byte) (*codec.Table, error) {
	var block codec.Block
	if err := block.Parse(payload); err != nil {
		return nil, err
	}
	return block.Table()
}
