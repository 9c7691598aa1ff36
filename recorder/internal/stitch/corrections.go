package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/store"
)

// correction changes the counts of the rows that end at RowMs.
type correction struct {
	RowMs          int64
	Removed, Added []amount
}

// amount is one count of one model.
type amount struct {
	Model string      `json:"model"`
	Field store.Field `json:"field"`
	Value int64       `json:"value"`
}

// amountsOf returns the counts and restarts of intervals, but for those that are zero.
func amountsOf(intervals []store.Interval) (amounts []amount) {
	fields := store.CountFields() | store.Fields(store.Restarts)
	for i := range intervals {
		for f := range (intervals[i].Known & fields).All() {
			if value := intervals[i].Value(f); value != 0 {
				amounts = append(amounts, amount{intervals[i].Model, f, value})
			}
		}
	}
	return amounts
}

// correct applies corrections to the rows that are still in memory, and keeps them for the stored ones.
func (h *History) correct(corrections []correction) {
	for _, c := range corrections {
		isDeferred := h.applyCorrection(c, h.Deferred)
		isInBatch := h.applyCorrection(c, h.Batch.Intervals)
		if !isDeferred && !isInBatch {
			h.corrections = append(h.corrections, c)
		}
	}
}

func (h *History) correctStoredRows(tx *store.Tx) error {
	if len(h.corrections) == 0 {
		return nil
	}
	byRow := func(a, b correction) int { return cmp.Compare(a.RowMs, b.RowMs) }
	sinceMs := slices.MinFunc(h.corrections, byRow).RowMs
	untilMs := slices.MaxFunc(h.corrections, byRow).RowMs
	return tx.Replace(h.Target, h.Batch.Imported, sinceMs, untilMs, func(rows []store.Interval) ([]store.Interval, error) {
		for _, c := range h.corrections {
			h.applyCorrection(c, rows)
		}
		return rows, nil
	})
}

// applyCorrection reports whether the rows hold those that the correction is for.
func (h *History) applyCorrection(c correction, rows []store.Interval) (found bool) {
	for i := range rows {
		row := &rows[i]
		if row.EndMs != c.RowMs {
			continue
		}
		found = true
		for _, a := range c.Added {
			if a.Model == row.Model {
				row.Add(a.Field, a.Value)
			}
		}
		for _, a := range c.Removed {
			if a.Model == row.Model && row.Known.Has(a.Field) {
				h.remove(row, a)
				row.Histograms = nil // there is no telling which samples were withdrawn
			}
		}
		capEstimated(row)
	}
	return found
}

// remove takes an amount out of a row. What the row had booked as probes' is
// owed again, since those tokens are in a reading that is yet to be counted.
func (h *History) remove(row *store.Interval, a amount) {
	fromUsers := min(a.Value, row.Value(a.Field))
	row.Add(a.Field, -fromUsers)
	ofProbes, ok := a.Field.OfProbes()
	if fromProbes := min(a.Value-fromUsers, row.Value(ofProbes)); ok && fromProbes > 0 {
		row.Add(ofProbes, -fromProbes)
		owed := probeUsage{Interval: store.Interval{Model: row.Model}}
		owed.Add(a.Field, fromProbes)
		h.Unapplied = append(slices.Clip(h.Unapplied), owed)
	}
}
