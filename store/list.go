package store

import (
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store/internal/codec"
)

// AppendEvents appends the stored and pending events that touch [sinceMs, untilMs), in no order.
func (tx *Tx) AppendEvents(events []Event, t *Target, sinceMs, untilMs int64) ([]Event, error) {
	err := tx.EachEvent(t, sinceMs, untilMs, appender(&events))
	if err != nil {
		return nil, err
	}
	return events, nil
}

// EachEvent visits the events that [Tx.AppendEvents] would append. The event is reused, and must not be changed.
func (tx *Tx) EachEvent(t *Target, sinceMs, untilMs int64, visit func(*Event)) error {
	isEvents := func(s seriesName) bool { return s.Kind == eventSeries }
	if err := eachRecord(tx, t, isEvents, timerange.Range{FromMs: sinceMs, UntilMs: untilMs}, (*Event).cells, visit); err != nil {
		return err
	}
	pending := t.pendingEvents()
	for i := range pending {
		if e := &pending[i]; e.FromMs < untilMs && e.UntilMs >= sinceMs {
			visit(e)
		}
	}
	return nil
}

// Probes returns the probes sent in [sinceMs, untilMs), in the order they were stored.
func (tx *Tx) Probes(t *Target, sinceMs, untilMs int64) ([]Probe, error) {
	isProbes := func(s seriesName) bool { return s.Kind == probeSeries }
	return listRecords(tx, t, isProbes, timerange.Range{FromMs: sinceMs, UntilMs: untilMs}, (*Probe).cells)
}

// ImportedBetween visits the imported intervals that end in [sinceMs, untilMs), model by model and
// without histograms. It returns that time's imported attempts that left none. The interval is reused.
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
	return listRecords(tx, t, isImportedAttempts, timerange.Range{FromMs: sinceMs, UntilMs: untilMs}, (*Attempt).cells)
}

// appender returns a visitor that appends each record to a list.
func appender[R record](records *[]R) func(*R) {
	return func(r *R) {
		if len(*records) == cap(*records) {
			*records = slices.Grow(*records, len(*records)) // append would grow a long slice in many small steps
		}
		*records = append(*records, *r)
	}
}

// listRecords returns the records that [eachRecord] visits.
func listRecords[R record](tx *Tx, t *Target, chosen func(seriesName) bool, window timerange.Range, cellsOf func(*R) cells) (records []R, _ error) {
	if err := eachRecord(tx, t, chosen, window, cellsOf, appender(&records)); err != nil {
		return nil, err
	}
	return records, nil
}

// eachRecord visits the records of the chosen series that touch a window. The record is reused.
func eachRecord[R record](tx *Tx, t *Target, chosen func(seriesName) bool, window timerange.Range, cellsOf func(*R) cells, visit func(*R)) error {
	var decoder recordDecoder[R]
	decoder.cells = cellsOf(&decoder.current)
	read := func(block *codec.Block) error {
		if err := decoder.open(block); err != nil {
			return err
		}
		for row := range block.Rows {
			if decoder.startsMs[row] >= window.UntilMs || decoder.endsMs[row] < window.FromMs {
				continue
			}
			decoder.choose(row)
			visit(&decoder.current)
		}
		return nil
	}
	for i := range t.series {
		s := &t.series[i]
		if !chosen(s.seriesName) {
			continue
		}
		if err := tx.walk(t.Name, s, window.FromMs, window.UntilMs, read); err != nil {
			return err
		}
	}
	return nil
}
