package store

import (
	"math"
	"slices"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// AppendEvents appends the stored and pending events that touch [sinceMs, untilMs), in no order.
func (tx *Tx) AppendEvents(events []Event, t *Target, sinceMs, untilMs int64) ([]Event, error) {
	isEvents := func(s seriesName) bool { return s.Kind == eventSeries }
	events, err := appendRecords(events, tx, t, isEvents, timeRange{sinceMs, untilMs}, (*Event).cells)
	for _, e := range t.pendingEvents() {
		if e.FromMs < untilMs && e.UntilMs >= sinceMs {
			events = append(events, e)
		}
	}
	return events, err
}

// Probes returns the probes sent in [sinceMs, untilMs), in the order they were stored.
func (tx *Tx) Probes(t *Target, sinceMs, untilMs int64) ([]Probe, error) {
	isProbes := func(s seriesName) bool { return s.Kind == probeSeries }
	return appendRecords(nil, tx, t, isProbes, timeRange{sinceMs, untilMs}, (*Probe).cells)
}

// ImportedHistory visits each imported interval, model by model and without
// histograms, and returns the imported attempts that left none. The interval is reused.
func (tx *Tx) ImportedHistory(t *Target, visit func(*Interval)) ([]Attempt, error) {
	return tx.ImportedBetween(t, 0, math.MaxInt64, visit)
}

// ImportedBetween is [Tx.ImportedHistory] for the intervals and attempts that end in [sinceMs, untilMs).
func (tx *Tx) ImportedBetween(t *Target, sinceMs, untilMs int64, visit func(*Interval)) ([]Attempt, error) {
	var interval Interval
	for i := range t.series {
		s := &t.series[i]
		if !s.Imported || s.Kind != intervalSeries {
			continue
		}
		err := tx.walkTables(t.Name, s, sinceMs, untilMs, func(table *codec.Table) error {
			for row, endMs := range table.EndsMs {
				if endMs >= sinceMs && endMs < untilMs {
					interval = intervalAt(s.Model, table, row)
					visit(&interval)
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	isImportedAttempts := func(s seriesName) bool { return s.Imported && s.Kind == attemptSeries }
	return appendRecords(nil, tx, t, isImportedAttempts, timeRange{sinceMs, untilMs}, (*Attempt).cells)
}

// appendRecords appends the records of the chosen series that touch a window.
func appendRecords[R record](records []R, tx *Tx, t *Target, chosen func(seriesName) bool, window timeRange, cellsOf func(*R) cells) ([]R, error) {
	var decoder recordDecoder[R]
	decoder.cells = cellsOf(&decoder.current)
	read := func(block *codec.Block) error {
		if err := decoder.open(block); err != nil {
			return err
		}
		for row := range block.Rows {
			if decoder.startsMs[row] >= window.untilMs || decoder.endsMs[row] < window.fromMs {
				continue
			}
			if len(records) == cap(records) {
				records = slices.Grow(records, len(records)) // append would grow a long slice in many small steps
			}
			decoder.choose(row)
			records = append(records, decoder.current)
		}
		return nil
	}
	for i := range t.series {
		s := &t.series[i]
		if !chosen(s.seriesName) {
			continue
		}
		if err := tx.walk(t.Name, s, window.fromMs, window.untilMs, read); err != nil {
			return nil, err
		}
	}
	return records, nil
}
