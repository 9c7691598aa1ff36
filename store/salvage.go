package store

import (
	"context"
	"errors"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// Salvage copies all that is intact into a new file, and leaves this one as it
// is. It needs nothing of bbolt's structure. Time whose records are lost is
// marked as uncovered.
func (db DB) Salvage(ctx context.Context, path string) (Findings, error) {
	remains, err := db.readRemainsAtRest(ctx)
	if err != nil {
		return Findings{}, err
	}
	findings := Findings{Targets: len(remains.targets), Damage: remains.losses()}
	return findings, DB{Path: path, Scratch: db.Scratch}.create(func(tx *Tx) error {
		for _, t := range remains.targets {
			if err := tx.restore(remains, t, &findings); err != nil {
				return err
			}
		}
		return nil
	})
}

// readRemainsAtRest keeps writers out meanwhile. Where no lock can be made, as
// on a read-only disk, there is no writer either.
func (db DB) readRemainsAtRest(ctx context.Context) (*remains, error) {
	if err := db.inspect(); errors.Is(err, ErrNoDatabase) {
		return nil, err
	}
	lock := db.sideLock(writerSuffix)
	defer lock.Close()
	err := db.wait(ctx, anotherWriter, func() (bool, error) {
		locked, err := lock.TryLock()
		return locked || err != nil, nil
	})
	if err != nil {
		return nil, err
	}
	return db.readRemains()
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
