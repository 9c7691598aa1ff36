package codec

import (
	"math"
	"slices"
)

// Link places a block in its series.
type Link struct {
	// PreviousKeyMs is the key of the block before, or 0. A lost block shows by it.
	PreviousKeyMs int64
	// Label says whose block this is, for when nothing else survives.
	Label []byte
}

// Block is an encoded table of which only the head has been read. It points
// into the bytes that it was parsed from.
type Block struct {
	Link
	Rows           int
	StartMs, EndMs int64
	Lists          [][]int64
	Columns        []Column

	ends, starts Column
	texts        []textColumn
}

// Column is a column of numbers that is still encoded.
type Column struct {
	ID, TotalOf int
	// Sum and Max are of the column's values, unless TotalOf is set.
	Sum, Max int64

	from, to int
	code     []byte
}

type textColumn struct {
	dictionary []byte
	indexes    Column
}

// Parse reads a block's head into b, reusing b's memory.
func (b *Block) Parse(data []byte) error {
	r := reader{rest: data}
	b.PreviousKeyMs, b.Label = r.signed(), r.bytes()
	b.Rows, b.StartMs = r.count(MaxRows), r.signed()
	b.EndMs = b.StartMs + r.signed()

	b.Lists = nil
	for range r.items() {
		list := make([]int64, r.items())
		for i := range list {
			list[i] = r.signed()
		}
		b.Lists = append(b.Lists, list)
	}

	codeLength := 0
	column := func(id, totalOf int) Column {
		c := Column{ID: id, TotalOf: totalOf, from: codeLength}
		codeLength += r.items()
		c.to, c.Max = codeLength, r.signed()
		if c.Sum = c.Max * int64(b.Rows); c.to > c.from {
			c.Sum = r.signed()
		}
		return c
	}
	b.ends, b.starts = column(0, 0), column(0, 0)
	b.Columns, b.texts = b.Columns[:0], b.texts[:0]
	for range r.items() {
		b.Columns = append(b.Columns, column(r.count(math.MaxInt32), r.count(math.MaxInt32)))
	}
	for range r.items() {
		id, dictionary := r.count(math.MaxInt32), r.bytes()
		b.texts = append(b.texts, textColumn{dictionary, column(id, 0)})
	}
	if r.failed || b.Rows == 0 || codeLength != len(r.rest) {
		return ErrMalformed
	}

	b.ends.locate(r.rest)
	b.starts.locate(r.rest)
	for i := range b.Columns {
		b.Columns[i].locate(r.rest)
	}
	for i := range b.texts {
		b.texts[i].indexes.locate(r.rest)
	}
	return nil
}

func (c *Column) locate(codes []byte) { c.code = codes[c.from:c.to] }

// values decodes what is stored of a column.
func (b *Block) values(c *Column) ([]int64, error) {
	if len(c.code) == 0 {
		return slices.Repeat([]int64{c.Max}, b.Rows), nil
	}
	var totals Totals
	totals.Open(b, c)
	values, before := make([]int64, b.Rows), int64(0)
	for row := range values {
		after := totals.Before(row + 1)
		values[row], before = after-before, after
	}
	return values, totals.Err()
}

func (b *Block) times() (startsMs, endsMs []int64, err error) {
	if startsMs, err = b.values(&b.starts); err != nil {
		return nil, nil, err
	}
	if endsMs, err = b.values(&b.ends); err != nil {
		return nil, nil, err
	}
	previousMs := b.StartMs
	for i := range endsMs {
		startsMs[i] += previousMs
		previousMs += endsMs[i]
		endsMs[i] = previousMs
	}
	return startsMs, endsMs, nil
}

// Table decodes the whole block. The result does not point into the block's bytes.
func (b *Block) Table() (*Table, error) {
	startsMs, endsMs, err := b.times()
	if err != nil {
		return nil, err
	}
	t := &Table{StartsMs: startsMs, EndsMs: endsMs, Lists: b.Lists}
	for _, c := range b.Columns {
		values, err := b.values(&c)
		if err != nil {
			return nil, err
		}
		if c.TotalOf != 0 {
			increments := t.column(c.TotalOf)
			if increments == nil {
				return nil, ErrMalformed
			}
			var total int64
			for i, exception := range values {
				total += increments[i] + exception
				values[i] = total
			}
		}
		t.Numbers = append(t.Numbers, Numbers{c.ID, c.TotalOf, values})
	}
	for _, c := range b.texts {
		values, err := b.textValues(c)
		if err != nil {
			return nil, err
		}
		t.Texts = append(t.Texts, Texts{c.indexes.ID, values})
	}
	return t, nil
}

func (b *Block) textValues(c textColumn) ([]string, error) {
	var dictionary []string
	for r := (reader{rest: c.dictionary}); len(r.rest) > 0; {
		dictionary = append(dictionary, string(r.bytes()))
	}
	indexes, err := b.values(&c.indexes)
	if err != nil {
		return nil, err
	}
	values := make([]string, b.Rows)
	for i, index := range indexes {
		if uint64(index) >= uint64(len(dictionary)) {
			return nil, ErrMalformed
		}
		values[i] = dictionary[index]
	}
	return values, nil
}
