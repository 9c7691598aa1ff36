package store

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tokrec/tokrec/store/internal/boltfile"
	"github.com/tokrec/tokrec/store/internal/codec"
)

// Findings is what a check or a salvage found.
type Findings struct {
	// Targets and Records count what is intact.
	Targets, Records int
	Damage           []*Damage
}

func (f *Findings) addTarget(t *Target) {
	if t.Name != weightsName {
		f.Targets++
	}
}

// Check reads and decodes everything. Damage is in the findings, not the error.
func (db DB) Check(ctx context.Context) (Findings, error) {
	var findings Findings
	// note moves damage to the findings, and passes any other error on.
	note := func(err error) error {
		if damage, ok := errors.AsType[*Damage](err); ok {
			findings.Damage = append(findings.Damage, damage)
			return nil
		}
		return err
	}
	err := note(db.View(ctx, func(tx *Tx) error {
		if err := tx.checkPages(); err != nil {
			findings.Damage = append(findings.Damage, &Damage{Path: db.Path, Cause: err.Error()})
		}
		for _, name := range tx.catalog.Targets {
			t, err := tx.Target(name)
			if err == nil {
				findings.addTarget(t)
				err = tx.checkTarget(t, &findings)
			}
			if err := note(err); err != nil {
				return err
			}
		}
		_, monthsErr := tx.ClosedMonths()
		_, closingsErr := tx.Closings()
		return cmp.Or(monthsErr, closingsErr)
	}))
	if err != nil || len(findings.Damage) == 0 {
		return findings, err
	}

	// A walk stops at its first damage. What a salvage would lose says which days are affected.
	if scan, err := db.scanForSalvage(ctx); err == nil {
		findings.Damage = mergeDamage(findings.Damage, scan.losses())
	}
	return findings, nil
}

// checkPages checks what a writer would, before it writes.
func (tx *Tx) checkPages() error {
	pages := tx.file.pages
	return cmp.Or(pages.CheckFreelist(),
		pages.CheckTree(uint64(tx.bolt.Cursor().Bucket().Root()), boltfile.Leaves),
		pages.CheckTree(uint64(tx.ledger.Root()), boltfile.Leaves))
}

func (tx *Tx) checkTarget(t *Target, findings *Findings) error {
	for i := range t.series {
		s := &t.series[i]
		err := tx.walkTables(t.Name, s, 0, math.MaxInt64, func(table *codec.Table) error {
			findings.Records += table.Rows()
			return nil
		})
		if err == nil && s.HasSummaries {
			always := func(*codec.Block) bool { return true }
			err = tx.walkSummaries(t.Name, s, 0, math.MaxInt64, always, func(*codec.Block) error { return nil })
		}
		if err == nil && s.SealedKeyMs != 0 {
			err = tx.checkTree(tx.bolt.Bucket(s.prefix()), boltfile.Leaves)
		}
		if damage, ok := errors.AsType[*Damage](err); ok {
			findings.Damage = append(findings.Damage, damage)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// mergeDamage replaces what a walk found with the exact losses, where those are of the same part.
func mergeDamage(found, losses []*Damage) []*Damage {
	var merged []*Damage
	for _, damage := range found {
		if !slices.ContainsFunc(losses, func(loss *Damage) bool { return loss.Target == damage.Target && loss.Part == damage.Part }) {
			merged = append(merged, damage)
		}
	}
	return append(merged, losses...)
}
