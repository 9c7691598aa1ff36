package store

import "github.com/tokrec/tokrec/store/internal/codec"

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
	imported := func(s seriesName) bool { return s.Imported && s.Kind == attemptSeries }
	return appendRecords(nil, tx, t, imported, timeRange{sinceMs, untilMs}, (*Attempt).cells)
}
