package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
)

// ReplaceWeights deletes the chosen weights of a window, and adds others. That fails
// with [ErrClosedMonth] unless each closed month would have the weights that it had.
func (tx *Tx) ReplaceWeights(window timerange.Range, chosen func(*Weight) bool, added []Weight) error {
	closedBefore := map[Weight]bool{}
	closedAfter := map[Weight]bool{}
	var open []Weight
	for _, w := range added {
		if tx.closedMonthOf(&w) == "" {
			open = append(open, w)
		} else {
			closedAfter[w] = true
		}
	}
	err := tx.editWeights(window, open, func(w *Weight) (keep bool) {
		if !chosen(w) {
			return true
		}
		if tx.closedMonthOf(w) == "" {
			return false
		}
		closedBefore[*w] = true
		return true
	})
	if err != nil {
		return err
	}
	var months []string
	for _, w := range slices.Concat(slices.Collect(maps.Keys(closedBefore)), slices.Collect(maps.Keys(closedAfter))) {
		if closedBefore[w] != closedAfter[w] {
			months = append(months, tx.closedMonthOf(&w))
		}
	}
	if len(months) > 0 {
		return fmt.Errorf("%w: this would change who used what in %s, so nothing was written; to allow it, run `tokrec close --reopen %[2]s`",
			ErrClosedMonth, slices.Min(months))
	}
	return nil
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
	return tx.editWeights(window, nil, func(w *Weight) bool {
		relabel(&w.WeightKey)
		return true
	})
}

// forgetWeights deletes the weights that a target served or showed, and that ended by a time.
func (tx *Tx) forgetWeights(target string, untilMs int64) error {
	isOld := func(w *Weight) bool { return (w.Target == target || w.Gateway == target) && w.UntilMs <= untilMs }
	return tx.ReplaceWeights(timerange.Range{UntilMs: untilMs}, isOld, nil)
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

// editWeights passes the weights of a window through edit, and adds others after them. A stored
// row never changes within its series, so any change writes a new one, in the same order.
func (tx *Tx) editWeights(window timerange.Range, added []Weight, edit func(*Weight) (keep bool)) error {
	isChanged := len(added) > 0
	err := tx.EachWeight(window, func(stored *Weight) {
		w := *stored
		if !edit(&w) || w != *stored {
			isChanged = true
		}
	})
	if err != nil || !isChanged {
		return err
	}
	t, err := tx.Target(weightsName)
	if err != nil {
		return err
	}
	appendEdited := func(weights []Weight, w Weight) []Weight {
		if w.Range().Overlaps(window) && !edit(&w) {
			return weights
		}
		return append(weights, w)
	}

	rewritten := t.newSeries(seriesName{Kind: weightSeries})
	out := packer{tx: tx, target: weightsName, series: &rewritten}
	var rows []Weight
	var writeErr error
	writeRows := func() {
		for run := range slices.Chunk(rows, sealedRows) {
			writeErr = cmp.Or(writeErr, out.add(recordTable(run, (*Weight).cells)))
		}
		rows = rows[:0]
	}
	err = eachRecord(tx, t, seriesName.isWeights, allTime, (*Weight).cells, func(w *Weight) {
		rows = appendEdited(rows, *w)
		if len(rows) == sealedRows {
			writeRows()
		}
	})
	rows = append(rows, added...)
	writeRows()
	if err := cmp.Or(err, writeErr, out.flush(), tx.dropSeries(t, series.isWeights)); err != nil {
		return err
	}
	t.series = append(t.series, rewritten)

	var pending []Weight
	for _, w := range t.PendingWeights {
		pending = appendEdited(pending, w)
	}
	t.PendingWeights = pending
	return tx.Save(t, Batch{})
}
