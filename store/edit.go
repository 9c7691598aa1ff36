package store

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/tokrec/tokrec/store/internal/boltfile"
	"github.com/tokrec/tokrec/store/internal/codec"
)

// Delete removes a target and its history.
func (tx *Tx) Delete(t *Target) error {
	if err := tx.dropSeries(t, func(series) bool { return true }); err != nil {
		return err
	}
	return tx.unlist(t.Name)
}

func (tx *Tx) unlist(name string) error {
	tx.catalog.Targets = slices.DeleteFunc(tx.catalog.Targets, func(listed string) bool { return listed == name })
	tx.catalogChanged = true
	return tx.ledger.Delete([]byte(targetPrefix + name))
}

// DropImported removes a target's imported history. The caller saves the target.
func (tx *Tx) DropImported(t *Target) error {
	t.clearImported()
	return tx.dropSeries(t, func(s series) bool { return s.Imported })
}

func (tx *Tx) dropSeries(t *Target, chosen func(series) bool) error {
	tx.guard.suspect(t.Name, allTime)
	for _, s := range t.series {
		if chosen(s) {
			if err := tx.deleteBlocksAfter(&s, 0); err != nil {
				return err
			}
		}
	}
	t.series = slices.DeleteFunc(slices.Clone(t.series), chosen)
	return nil
}

// deleteBlocksAfter deletes a series' blocks whose key time is after keyMs. With 0 its bucket goes too.
func (tx *Tx) deleteBlocksAfter(s *series, keyMs int64) error {
	if sealed := tx.bolt.Bucket(s.prefix()); sealed != nil && keyMs < s.SealedKeyMs {
		err := tx.checkTree(sealed, boltfile.Leaves)
		switch {
		case err != nil:
		case keyMs == 0:
			err = tx.bolt.DeleteBucket(s.prefix())
		default:
			err = deleteKeysAfter(sealed, s, keyMs)
		}
		if err != nil {
			return err
		}
	}
	return deleteKeysAfter(tx.ledger, s, keyMs)
}

func deleteKeysAfter(bucket *bbolt.Bucket, s *series, keyMs int64) error {
	var keys [][]byte
	prefix := s.prefix()
	cursor := bucket.Cursor()
	for key, _ := cursor.Seek(s.key(keyMs + 1)); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
		keys = append(keys, key)
	}
	for _, key := range keys {
		if err := bucket.Delete(key); err != nil {
			return err
		}
	}
	return nil
}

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
		liveName, importedName := t.Name, imported.Name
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
	seam := timeRange{min(importEndMs, liveStartMs), max(importEndMs, liveStartMs)}
	for _, month := range tx.guard.months {
		if importEndMs != 0 && liveStartMs != 0 && seam.fromMs < month.UntilMs && seam.untilMs > month.SinceMs {
			return errChangesMonth(name, month.Name)
		}
	}
	live.Imported = imported.Imported
	live.ImportedPending = imported.ImportedPending
	live.Importer = imported.Importer
	live.series = slices.Concat(live.series, imported.series)
	live.Caveats = slices.Concat(imported.Caveats, live.Caveats)
	return nil
}

// Forget removes what ended before a time. An interval that crosses it stays
// whole, so that no later window changes. A target that is still being recorded
// keeps its counters, so that nothing is counted again.
func (tx *Tx) Forget(t *Target, beforeMs int64) error {
	if t.Span().LastAttemptMs < beforeMs && (t.Retired || t.Live == (Span{})) {
		return tx.Delete(t)
	}
	firstMs := beforeMs
	err := tx.rewrite(t, 0, func(kind seriesKind, table *codec.Table) {
		table.DropRows(func(row int) bool { return table.EndsMs[row] < beforeMs })
		if kind == intervalSeries && table.Rows() > 0 {
			firstMs = min(firstMs, table.StartsMs[0])
		}
	})
	if err != nil {
		return err
	}
	if t.Imported.LastAttemptMs < beforeMs {
		t.clearImported()
	}
	for _, span := range []*Span{&t.Live, &t.Imported} {
		if *span != (Span{}) {
			span.FirstAttemptMs = min(max(span.FirstAttemptMs, firstMs), span.LastAttemptMs)
		}
	}
	return tx.Save(t, Batch{})
}

// Rewind moves a target's stamps that lie after nowMs to even steps between its
// last earlier stamp and nowMs, keeping their order and all counts. It returns
// the mapping, or nil if there was nothing to move. The caller saves the target.
func (tx *Tx) Rewind(t *Target, nowMs int64) (func(int64) int64, error) {
	lastMs := t.Span().LastAttemptMs
	if lastMs <= nowMs {
		return nil, nil
	}
	futureMs := []int64{lastMs}
	var pastMs int64
	note := func(timesMs ...int64) {
		for _, timeMs := range timesMs {
			if timeMs > nowMs {
				futureMs = append(futureMs, timeMs)
			} else {
				pastMs = max(pastMs, timeMs)
			}
		}
	}
	for i := range t.series {
		err := tx.walkTables(t.Name, &t.series[i], 0, math.MaxInt64, func(table *codec.Table) error {
			note(table.StartsMs...)
			note(table.EndsMs...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(futureMs)
	futureMs = slices.Compact(futureMs)
	steps := int64(len(futureMs))
	if pastMs == 0 {
		// The clock was ahead from the start, so the history keeps its length.
		pastMs = max(nowMs-steps-(lastMs-futureMs[0]), 1)
	}
	move := func(timeMs int64) int64 {
		if timeMs <= nowMs {
			return timeMs
		}
		rank, _ := slices.BinarySearch(futureMs, timeMs)
		return pastMs + (nowMs-pastMs)*min(int64(rank)+1, steps)/steps
	}
	for _, span := range []*Span{&t.Live, &t.Imported} {
		*span = Span{move(span.FirstAttemptMs), move(span.LastAttemptMs), move(span.FirstCountedMs), move(span.LastReadingMs)}
	}
	t.LastTickMs = min(t.LastTickMs, nowMs)
	if t.UsualGapMs > nowMs-move(t.Span().FirstAttemptMs) {
		t.UsualGapMs = 0 // it was learnt from the jump
	}
	return move, tx.rewrite(t, nowMs, func(kind seriesKind, table *codec.Table) {
		table.DropRows(func(row int) bool {
			moved := table.EndsMs[row] > nowMs
			table.StartsMs[row], table.EndsMs[row] = move(table.StartsMs[row]), move(table.EndsMs[row])
			// The jump looked like a gap.
			return moved && kind == eventSeries && table.Text(row, eventKindColumn) == string(Gap) &&
				!Overdue(table.EndsMs[row]-table.StartsMs[row], t.UsualGapMs)
		})
	})
}

// rewrite passes each series that goes on past afterMs through edit, into a new series.
func (tx *Tx) rewrite(t *Target, afterMs int64, edit func(seriesKind, *codec.Table)) error {
	tx.guard.suspect(t.Name, allTime)
	t.series = slices.Clone(t.series)
	for i, old := range t.series {
		if old.LastKeyMs <= afterMs {
			continue
		}
		t.series[i] = newSeries(old.seriesName)
		t.series[i].AfterKeyMs = old.AfterKeyMs
		if err := copySeries(tx, &old, tx, &t.series[i], t.Name, edit); err != nil {
			return err
		}
		if err := tx.deleteBlocksAfter(&old, 0); err != nil {
			return err
		}
	}
	t.series = slices.DeleteFunc(t.series, func(s series) bool { return s.LastKeyMs == 0 && s.AfterKeyMs == 0 })
	return nil
}

// copySeries repacks a whole series into an empty one. edit may be nil.
func copySeries(from *Tx, source *series, to *Tx, destination *series, target string, edit func(seriesKind, *codec.Table)) error {
	out := packer{tx: to, target: target, series: destination}
	err := from.walkTables(target, source, 0, math.MaxInt64, func(table *codec.Table) error {
		if edit != nil {
			edit(source.Kind, table)
		}
		return out.add(table)
	})
	if err != nil {
		return err
	}
	return out.flush()
}
