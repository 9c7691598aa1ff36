package store

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"iter"

	"github.com/tokrec/tokrec/internal/timerange"
)

// DeleteWeights deletes the chosen weights of a window. It fails with [ErrClosedMonth] if one is in a closed month.
func (tx *Tx) DeleteWeights(window timerange.Range, chosen func(*Weight) bool) error {
	return tx.ReplaceWeights(window, chosen, noWeights)
}

func noWeights(func(Weight) bool) {}

// ReplaceWeights deletes the chosen weights of a window, and adds others, which it reads several
// times. It fails with [ErrClosedMonth] unless each closed month would have the weights that it had.
func (tx *Tx) ReplaceWeights(window timerange.Range, chosen func(*Weight) bool, added iter.Seq[Weight]) error {
	// A month's sum of digests is 0 if it would gain the weights that it loses, in whatever order.
	seed := maphash.MakeSeed()
	digests := map[string]uint64{}
	for w := range added {
		digests[tx.closedMonthOf(&w)] += maphash.Comparable(seed, w)
	}
	err := tx.EachWeight(window, func(w *Weight) {
		if chosen(w) {
			digests[tx.closedMonthOf(w)] -= maphash.Comparable(seed, *w)
		}
	})
	if err != nil {
		return err
	}
	for _, month := range tx.guard.months {
		if digests[month.Name] != 0 {
			return fmt.Errorf("%w: this would change who used what in %s, so nothing was written; to allow it, run `tokrec close --reopen %[2]s`",
				ErrClosedMonth, month.Name)
		}
	}
	if digests[""] == 0 {
		return nil
	}
	isKept := func(w *Weight) bool { return !w.Range().Overlaps(window) || !chosen(w) || tx.closedMonthOf(w) != "" }
	return tx.rewriteWeights(isKept, func(yield func(Weight) bool) {
		for w := range added {
			if tx.closedMonthOf(&w) == "" && !yield(w) {
				return
			}
		}
	})
}

// closedMonthOf returns the name of a closed month that a weight has time in, or "".
func (tx *Tx) closedMonthOf(w *Weight) string {
	for _, month := range tx.guard.months {
		if month.timeRange().Overlaps(w.Range()) {
			return month.Name
		}
	}
	return ""
}

// RelabelWeights changes the keys of the weights that overlap a window. It does so in closed
// months too, so there the caller must keep the bills as they are. relabel may see a key twice.
func (tx *Tx) RelabelWeights(window timerange.Range, relabel func(*WeightKey)) error {
	var isChanged bool
	err := tx.EachWeight(window, func(w *Weight) {
		key := w.WeightKey
		relabel(&key)
		isChanged = isChanged || key != w.WeightKey
	})
	if err != nil || !isChanged {
		return err
	}
	return tx.rewriteWeights(func(w *Weight) bool {
		if w.Range().Overlaps(window) {
			relabel(&w.WeightKey)
		}
		return true
	}, noWeights)
}

// forgetWeights deletes the weights that a target served or showed, and that ended by a time.
func (tx *Tx) forgetWeights(target string, untilMs int64) error {
	isOld := func(w *Weight) bool { return (w.Target == target || w.Gateway == target) && w.UntilMs <= untilMs }
	return tx.DeleteWeights(timerange.Range{UntilMs: untilMs}, isOld)
}

func (tx *Tx) renameInWeights(oldName, newName string) error {
	return tx.RelabelWeights(allTime, func(k *WeightKey) {
		if k.Target == oldName {
			k.Target = newName
		}
		if k.Gateway == oldName {
			k.Gateway = newName
		}
	})
}

// rewriteWeights passes all weights through edit, and adds others after them. A stored
// row never changes within its series, so this writes a new one, in the same order.
func (tx *Tx) rewriteWeights(edit func(*Weight) (keep bool), added iter.Seq[Weight]) error {
	t, err := tx.Target(weightsName)
	if err != nil {
		return err
	}
	rewritten := t.newSeries(seriesName{Kind: weightSeries})
	var rows []Weight
	var writeErr error
	writeBlock := func() {
		if len(rows) > 0 && writeErr == nil {
			writeErr = tx.appendSealed(weightsName, &rewritten, recordTable(rows, (*Weight).cells))
		}
		rows = rows[:0]
	}
	write := func(w Weight) {
		rows = append(rows, w)
		if len(rows) == sealedRows {
			writeBlock()
		}
	}
	var edited Weight
	err = eachRecord(tx, t, seriesName.isWeights, allTime, (*Weight).cells, func(w *Weight) {
		edited = *w
		if edit(&edited) {
			write(edited)
		}
	})
	for w := range added {
		write(w)
	}
	writeBlock()
	if err := cmp.Or(err, writeErr, tx.dropSeries(t, series.isWeights)); err != nil {
		return err
	}
	t.series = append(t.series, rewritten)

	var pending []Weight
	for _, w := range t.PendingWeights {
		if edit(&w) {
			pending = append(pending, w)
		}
	}
	t.PendingWeights = pending
	return tx.Save(t, Batch{})
}
