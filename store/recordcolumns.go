package store

import (
	"slices"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// record is a kind of row other than an interval.
type record interface {
	Attempt | Event | Probe | Weight
}

// cells points at a record's fields. A field's place in its list, from 1, is its
// column in the file, so fields are only ever added at the end.
type cells struct {
	startMs, endMs *int64
	numbers        []*int64
	texts          []*string
	// flags are number columns of 0 or 1. Their IDs begin at firstFlagColumn.
	flags []*bool
}

const (
	firstFlagColumn = 64
	// eventKindColumn is the first of an event's texts.
	eventKindColumn = 1
)

func (a *Attempt) cells() cells {
	return cells{startMs: &a.AtMs, endMs: &a.AtMs, texts: []*string{(*string)(&a.State)}}
}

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
		texts: []*string{&p.Source, &p.Model, &p.Error},
	}
}

func recordTable[R record](records []R, cellsOf func(*R) cells) *codec.Table {
	var current R
	c := cellsOf(&current)
	table := &codec.Table{}
	for i := range c.numbers {
		table.Numbers = append(table.Numbers, codec.Numbers{ID: i + 1, Values: make([]int64, len(records))})
	}
	for i := range c.flags {
		table.Numbers = append(table.Numbers, codec.Numbers{ID: firstFlagColumn + i, Values: make([]int64, len(records))})
	}
	for i := range c.texts {
		table.Texts = append(table.Texts, codec.Texts{ID: i + 1, Values: make([]string, len(records))})
	}
	for row := range records {
		current = records[row]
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

// recordDecoder turns a block's rows into records. Every query decodes all
// events in its window, so it reuses its buffers and sets a constant column only once.
type recordDecoder[R record] struct {
	// current is the row last chosen, and cells points into it.
	current R
	cells   cells

	startsMs, endsMs []int64
	// varying holds the block's columns that differ from row to row.
	varying []decodedColumn
}

// decodedColumn is a column's values with the one cell that they go to.
type decodedColumn struct {
	values     []int64
	dictionary []string
	number     *int64
	flag       *bool
	text       *string
}

func (c *decodedColumn) set(row int) {
	switch {
	case c.number != nil:
		*c.number = c.values[row]
	case c.flag != nil:
		*c.flag = c.values[row] != 0
	case c.text != nil:
		*c.text = c.dictionary[c.values[row]]
	}
}

// cellAt returns a cell by its index, or nil for a column that a later release added.
func cellAt[T any](cells []*T, index int) *T {
	if index < 0 || index >= len(cells) {
		return nil
	}
	return cells[index]
}

// open decodes a block. A column that the block lacks is zero in its records.
func (d *recordDecoder[R]) open(block *codec.Block) (err error) {
	var blank R
	d.current = blank
	d.varying = d.varying[:0]
	d.startsMs, d.endsMs, err = block.Times(d.startsMs, d.endsMs)
	if err != nil {
		return err
	}
	for i := range block.Columns {
		stored := &block.Columns[i]
		column, err := d.decode(block, stored)
		if err != nil {
			return err
		}
		column.number = cellAt(d.cells.numbers, stored.ID-1)
		column.flag = cellAt(d.cells.flags, stored.ID-firstFlagColumn)
		column.set(0)
	}
	for i := range block.Texts {
		stored := &block.Texts[i]
		column, err := d.decode(block, &stored.Column)
		if err != nil {
			return err
		}
		column.dictionary, err = stored.Dictionary(column.values, column.dictionary)
		if err != nil {
			return err
		}
		column.text = cellAt(d.cells.texts, stored.ID-1)
		column.set(0)
	}
	return nil
}

// decode decodes a column into the next buffer, and adds it to varying unless it is constant.
func (d *recordDecoder[R]) decode(block *codec.Block, stored *codec.Column) (_ *decodedColumn, err error) {
	count := len(d.varying)
	d.varying = slices.Grow(d.varying, 1)
	column := &d.varying[:count+1][count]
	*column = decodedColumn{values: column.values, dictionary: column.dictionary}
	if stored.IsConstant() {
		column.values = append(column.values[:0], stored.Max)
		return column, nil
	}
	d.varying = d.varying[:count+1]
	column.values, err = block.Values(stored, column.values)
	return column, err
}

// choose makes current the record in a row.
func (d *recordDecoder[R]) choose(row int) {
	*d.cells.startMs = d.startsMs[row]
	*d.cells.endMs = d.endsMs[row]
	for i := range d.varying {
		d.varying[i].set(row)
	}
}
