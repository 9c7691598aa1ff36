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
	// flags are number columns of 0 or 1. Their IDs begin at firstFlagColumn.
	flags []*bool
	// absent stands for a number whose column a block lacks.
	absent int64
}

const firstFlagColumn = 64

func (a *Attempt) cells() cells {
	return cells{startMs: &a.AtMs, endMs: &a.AtMs, texts: []*string{(*string)(&a.State)}}
}

// eventKindColumn is the first of the texts below.
const eventKindColumn = 1

func (e *Event) cells() cells {
	return cells{
		startMs: &e.FromMs,
		endMs:   &e.UntilMs,
		numbers: []*int64{&e.PromptTokens, &e.CachedTokens, &e.GenerationTokens, &e.Requests, &e.Sources},
		texts:   []*string{(*string)(&e.Kind), &e.Model, &e.Detail, &e.Source, &e.Process, &e.Version, &e.ModelFile},
		flags:   []*bool{&e.Shared},
	}
}

func (p *Probe) cells() cells {
	return cells{
		startMs: &p.AtMs,
		endMs:   &p.AtMs,
		numbers: []*int64{
			&p.TTFTUs, &p.TPOTUs, &p.EndToEndUs, &p.MaxGapUs, &p.PromptTokens, &p.GenerationTokens,
			&p.PrefillTokensPerHour, &p.DecodeTokensPerHour, &p.Running, &p.Waiting, &p.KVCacheBasisPoints,
		},
		texts:  []*string{&p.Source, &p.Model, &p.Error},
		absent: Unknown,
	}
}

func tableOf[R Attempt | Event | Probe](records []R, cellsOf func(*R) cells) *codec.Table {
	table := &codec.Table{}
	shape := cellsOf(&records[0])
	for i := range shape.numbers {
		table.Numbers = append(table.Numbers, codec.Numbers{ID: i + 1, Values: make([]int64, len(records))})
	}
	for i := range shape.flags {
		table.Numbers = append(table.Numbers, codec.Numbers{ID: firstFlagColumn + i, Values: make([]int64, len(records))})
	}
	for i := range shape.texts {
		table.Texts = append(table.Texts, codec.Texts{ID: i + 1, Values: make([]string, len(records))})
	}
	for row := range records {
		c := cellsOf(&records[row])
		table.StartsMs = append(table.StartsMs, *c.startMs)
		table.EndsMs = append(table.EndsMs, *c.endMs)
		for i, number := range c.numbers {
			table.Numbers[i].Values[row] = *number
		}
		for i, flag := range c.flags {
			if *flag {
				table.Numbers[len(c.numbers)+i].Values[row] = 1
			}
		}
		for i, text := range c.texts {
			table.Texts[i].Values[row] = *text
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
				*number = table.Number(row, i+1, c.absent)
			}
			for i, flag := range c.flags {
				*flag = table.Number(row, firstFlagColumn+i, 0) != 0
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
	for _, e := range t.pendingEvents() {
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
	var interval Interval
	for i := range t.series {
		s := &t.series[i]
		if !s.Imported || s.Kind != intervalSeries {
			continue
		}
		err := tx.walkTables(t.Name, s, 0, math.MaxInt64, func(table *codec.Table) error {
			for row := range table.Rows() {
				interval = intervalAt(s.Model, table, row)
				visit(&interval)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	imported := func(s seriesName) bool { return s.Imported && s.Kind == attemptSeries }
	return appendList(nil, tx, t, imported, 0, math.MaxInt64, (*Attempt).cells)
}
