package store

import (
	"bytes"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/store/internal/boltfile"
	"github.com/tokrec/tokrec/store/internal/codec"
)

// Delete removes a target and its history.
func (tx *Tx) Delete(t *Target) error {
	if err := tx.dropSeries(t, func(series) bool { return true }); err != nil {
		return err
	}
	if err := tx.forgetWeights(t.Name, allTime.UntilMs); err != nil {
		return err
	}
	return tx.unlist(t.Name)
}

// unlist removes a target's record and its entry in the catalog.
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
			err = tx.deleteKeysAfter(sealed, s, keyMs)
		}
		if err != nil {
			return err
		}
	}
	return tx.deleteKeysAfter(tx.ledger, s, keyMs)
}

func (tx *Tx) deleteKeysAfter(bucket *bbolt.Bucket, s *series, keyMs int64) error {
	var keys [][]byte
	prefix := s.prefix()
	cursor := bucket.Cursor()
	for key, _ := cursor.Seek(s.key(keyMs + 1)); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
		keys = append(keys, key)
	}
	for _, key := range keys {
		if err := tx.deleteBlock(bucket, key); err != nil {
			return err
		}
	}
	return nil
}

// deleteBlock deletes the block under a key, with its summary if it is sealed.
func (tx *Tx) deleteBlock(bucket *bbolt.Bucket, key []byte) error {
	if bucket != tx.ledger {
		if err := bucket.Delete(summaryKey(key)); err != nil {
			return err
		}
	}
	return bucket.Delete(key)
}

// Forget removes what ended before a time. An interval that crosses it stays
// whole, so that no later window changes. A target that is still being recorded
// keeps its counters, so that nothing is counted again.
func (tx *Tx) Forget(t *Target, beforeMs int64) error {
	if t.Span().LastAttemptMs < beforeMs && !t.isBeingRecorded() {
		return tx.Delete(t)
	}
	if err := tx.forgetWeights(t.Name, beforeMs); err != nil {
		return err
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
	t.Problems = slices.DeleteFunc(slices.Clone(t.Problems), func(c problem.Problem) bool { return c.UntilMs != 0 && c.UntilMs < beforeMs })
	return tx.Save(t, Batch{})
}
