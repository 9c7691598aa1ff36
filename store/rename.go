package store

import (
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
)

// Rename gives a target another name. If that name is taken, the two are joined
// when one holds only imported history and the other only what was recorded after it.
func (tx *Tx) Rename(t *Target, name string) error {
	oldName := t.Name
	holder := func(ClosedMonth) string { return oldName }
	if tx.Has(name) {
		imported, err := tx.Target(name)
		if err != nil {
			return err
		}
		if t.Live == (Span{}) {
			t, imported = imported, t
		}
		liveName := t.Name
		importedName := imported.Name
		if err := tx.join(t, imported, name); err != nil {
			return err
		}
		holder = func(m ClosedMonth) string {
			if m.SinceMs <= t.Imported.LastAttemptMs {
				return importedName
			}
			return liveName
		}
	}
	if err := tx.renameInMonths(oldName, name, holder); err != nil {
		return err
	}
	if err := tx.renameInWeights(oldName, name); err != nil {
		return err
	}
	tx.guard.rename(oldName, name)
	t.Name = name
	if err := tx.unlist(oldName); err != nil {
		return err
	}
	return tx.Save(t, Batch{})
}

// join adds one target's imported history to another's live one.
func (tx *Tx) join(live, imported *Target, name string) error {
	importEndMs := imported.Imported.LastAttemptMs
	overlaps := live.Live.FirstCountedMs != 0 && importEndMs >= live.Live.FirstCountedMs
	if live.Imported != (Span{}) || imported.Live != (Span{}) || overlaps {
		return fmt.Errorf("a target named %s exists already, and only an imported history can be joined "+
			"to one recorded after it; choose another name", name)
	}
	// Between the two histories, two targets' rows would become one, or time would become uncovered.
	liveStartMs := live.Live.FirstAttemptMs
	between := timerange.Range{FromMs: min(importEndMs, liveStartMs), UntilMs: max(importEndMs, liveStartMs)}
	for _, month := range tx.guard.months {
		if importEndMs != 0 && liveStartMs != 0 && between.FromMs < month.UntilMs && between.UntilMs > month.SinceMs {
			return errChangesMonth(name, month.Name)
		}
	}
	live.Imported = imported.Imported
	live.ImportedPending = imported.ImportedPending
	live.Importer = imported.Importer
	live.series = slices.Concat(live.series, imported.series)
	live.FinalMs = max(live.FinalMs, min(imported.FinalMs, importEndMs))
	live.Problems = slices.Concat(imported.Problems, live.Problems)
	return nil
}
