package store

import (
	"errors"
	"testing"
)

func TestImportersStateFollowsTheImportedHistory(t *testing.T) {
	for name, drop := range map[string]targetEdit{
		"DropImported": func(tx *Tx, t *Target) error { return errors.Join(tx.DropImported(t), tx.Save(t, Batch{})) },
		"Forget":       func(tx *Tx, t *Target) error { return tx.Forget(t, epochMs) },
	} {
		db := newDB(t)
		must(t, appendTo(db, "a", Batch{Intervals: ticksFrom(epochMs, 2)}))
		must(t, editTarget(db, "old", func(tx *Tx, target *Target) error {
			target.Importer = []byte("counters\n")
			target.ImportedPending = []Event{{Kind: Uncovered, FromMs: importEpochMs, UntilMs: importEpochMs + 1}}
			return errors.Join(saveWithSpan(tx, target, Batch{Imported: true, Intervals: ticksFrom(importEpochMs, 2)}), tx.Rename(target, "a"))
		}))
		target, events := loadTarget(t, db, "a")
		if string(target.Importer) != "counters\n" || string(target.Recorder) != "state at 1767226200000" || len(events) != 1 {
			t.Errorf("after a join: %+v, %+v", target, events)
		}
		must(t, editTarget(db, "a", drop))
		if target, events := loadTarget(t, db, "a"); target.Importer != nil || len(target.Recorder) == 0 || len(events) != 0 {
			t.Errorf("after %s: %+v, %+v", name, target, events)
		}
	}
}
