package store

import (
	"math"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// cells points at a record's fields. A field's place, from 1, is its column in
// the file, so fields are only ever added at the end.
type cells struct {
	startMs, endMs *int64
	numbers        []*int64
	texts          []*string
}

func (a *Attempt) cells() cells {
	return cells{&a.AtMs, &a.AtMs, nil, []*string{(*string)(&a.State)}}
}

// eventKindColumn is the first of the texts below.
const eventKindColumn = 1

func (e *Event) cells() cells {
	return cells{
		&e.FromMs, &e.UntilMs,
		[]*int64{&e.PromptTokens, &e.CachedTokens, &e.GenerationTokens, &e.Requests},
		[]*string{(*string)(&e.Kind), &e.Model, &e.Detail},
	}
}

func (p *Probe) cells() cells {
	return cells{
		&p.AtMs, &p.AtMs,
		[]*int64{
			&p.TTFTUs, &p.TPOTUs, &p.EndToEndUs, &p.MaxGapUs, &p.PromptTokens, &p.GenerationTokens,
			&p.PrefillTokensPerHour, &p.DecodeTokensPerHour, &p.Running, &p.Waiting, &p.KVCacheBasisPoints,
		},
		[]*string{&p.Source, &p.Model, &p.Error},
	}
}

func tableOf[R Attempt | Event | Probe](records []R, cellsOf func(*R) cells) *codec.Table {
	first := cellsOf(&records[0])
	table := &codec.Table{Numbers: make([]codec.Numbers, len(first.numbers)), Texts: make([]codec.Texts, len(first.texts))}
	for row := range records {
		c := cellsOf(&records[row])
		table.StartsMs, table.EndsMs = append(table.StartsMs, *c.startMs), append(table.EndsMs, *c.endMs)
		for i, number := range c.numbers {
			table.Numbers[i] = codec.Numbers{ID: i + 1, Values: append(table.Numbers[i].Values, *number)}
		}
		for i, text := range c.texts {
			table.Texts[i] = codec.Texts{ID: i + 1, Values: append(table.Texts[i].Values, *text)}
		}
	}
	return table
}

// appendList appends the records of the chosen series that touch [sinceMs, untilMs).
func appendList[R Attempt | Event | Probe](
	records []R, tx *Tx, t *Target, chosen func(seriesName) bool, sinceMs, untilMs int64, cellsOf func(*R) cells,
) ([]R, error) {
	var record R
	c := cellsOf(&record)
	read := func(table *codec.Table) error {
		for row := range table.Rows() {
			if *c.startMs, *c.endMs = table.StartsMs[row], table.EndsMs[row]; *c.startMs >= untilMs || *c.endMs < sinceMs {
				continue
			}
			for i, number := range c.numbers {
				*number = table.Number(row, i+1, Unknown)
			}
			for i, text := range c.texts {
				*text = table.Text(row, i+1)
			}
			records = append(records, record)
		}
		return nil
	}
	for i := range t.series {
		if s := &t.series[i]; chosen(s.seriesName) {
			if err := tx.walkTables(t.Name, s, sinceMs, untilMs, read); err != nil {
				return nil, err
			}
		}
	}
	return records, nil
}

// AppendEvents appends the stored and pending events that touch [sinceMs, untilMs), in no order.
func (tx *Tx) AppendEvents(events []Event, t *Target, sinceMs, untilMs int64) ([]Event, error) {
	events, err := appendList(events, tx, t, func(s seriesName) bool { return s.Kind == eventSeries }, sinceMs, untilMs, (*Event).cells)
	for _, e := range t.Pending {
		if e.FromMs < untilMs && e.UntilMs >= sinceMs {
			events = append(events, e)
		}
	}
	return events, err
}

// Probes returns the probes sent in [sinceMs, untilMs), in the order they were stored.
func (tx *Tx) Probes(t *Target, sinceMs, untilMs int64) ([]Probe, error) {
	return appendList(nil, tx, t, func(s seriesName) bool { return s.Kind == probeSeries }, sinceMs, untilMs, (*Probe).cells)
}

// ImportedHistory visits each imported interval, model by model, and returns
// the imported attempts that left none.
func (tx *Tx) ImportedHistory(t *Target, visit func(*Interval)) ([]Attempt, error) {
	for i := range t.series {
		s := &t.series[i]
		if !s.Imported || s.Kind != intervalSeries {
			continue
		}
		err := tx.walkTables(t.Name, s, 0, math.MaxInt64, func(table *codec.Table) error {
			visitIntervals(s.Model, table, visit)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	imported := func(s seriesName) bool { return s.Imported && s.Kind == attemptSeries }
	return appendList(nil, tx, t, imported, 0, math.MaxInt64, (*Attempt).cells)
}
