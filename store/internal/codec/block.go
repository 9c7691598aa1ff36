package codec

import (
	"math"
	"slices"
)

// Link places a block in its series.
type Link struct {
	// PreviousKeyMs is the key time of the block before, or 0. It reveals a lost block.
	PreviousKeyMs int64
	// Label says whose block this is, for when nothing else survives.
	Label []byte
}

// Block is an encoded table of which only the summary has been read: its times
// and each column's sum and maximum. It points into the bytes that it was parsed from.
type Block struct {
	Link
	Rows           int
	StartMs, EndMs int64
	Lists          [][]int64
	Columns        []Column
	Texts          []TextColumn

	ends, starts Column
	// codes holds the columns' codes, which take codeBytes together.
	codes     []byte
	codeBytes int
}

// Column is a column of numbers that is still encoded.
type Column struct {
	ID, TotalOf int
	// Sum and Max are of the column's values, unless TotalOf is set.
	Sum, Max int64

	// The column's code is Block.codes[from:to].
	from, to int
}

// IsConstant reports whether every row holds Max.
func (c *Column) IsConstant() bool { return c.from == c.to }

// TextColumn is a column of indexes into a dictionary.
type TextColumn struct {
	Column
	dictionary []byte
}

// Parse reads a block's summary into b, reusing b's memory.
func (b *Block) Parse(data []byte) error {
	if err := b.parse(data); err != nil || len(b.codes) != b.codeBytes {
		return ErrMalformed
	}
	return nil
}

// ParseSummary is Parse for a summary with no codes after it. No rows can be read from b.
func (b *Block) ParseSummary(data []byte) error {
	if err := b.parse(data); err != nil || len(b.codes) != 0 {
		return ErrMalformed
	}
	return nil
}

func (b *Block) parse(data []byte) error {
	r := reader{data: data}
	b.PreviousKeyMs = r.signed()
	b.Label = r.bytes()
	b.Rows = r.count(MaxRows)
	b.StartMs = r.signed()
	b.EndMs = b.StartMs + r.signed()

	b.Lists = nil
	for range r.listLength() {
		list := make([]int64, r.listLength())
		for i := range list {
			list[i] = r.signed()
		}
		b.Lists = append(b.Lists, list)
	}

	b.codeBytes = 0
	b.parseHead(&r, &b.ends)
	b.parseHead(&r, &b.starts)
	b.Columns = resize(b.Columns, r.listLength())
	for i := range b.Columns {
		c := &b.Columns[i]
		c.ID = r.count(math.MaxInt32)
		c.TotalOf = r.count(math.MaxInt32)
		b.parseHead(&r, c)
	}
	b.Texts = resize(b.Texts, r.listLength())
	for i := range b.Texts {
		c := &b.Texts[i]
		c.ID = r.count(math.MaxInt32)
		c.dictionary = r.bytes()
		b.parseHead(&r, &c.Column)
	}

	b.codes = r.rest()
	if r.failed || b.Rows == 0 {
		return ErrMalformed
	}
	return nil
}

func (b *Block) parseHead(r *reader, c *Column) {
	c.from = b.codeBytes
	b.codeBytes += r.count(math.MaxInt32 - b.codeBytes)
	c.to = b.codeBytes
	c.Max = r.signed()
	if c.IsConstant() {
		c.Sum = c.Max * int64(b.Rows)
	} else {
		c.Sum = r.signed()
	}
}

// resize returns a slice of the given length, in s's memory if that has room.
func resize[T any](s []T, length int) []T { return slices.Grow(s[:0], length)[:length] }

// Values decodes a column as it is stored, without applying TotalOf. It reuses buffer, which may be nil.
func (b *Block) Values(c *Column, buffer []int64) ([]int64, error) {
	values := resize(buffer, b.Rows)
	var totals Totals
	totals.Open(b, c)
	totals.Read(values, 0)
	return values, totals.Err()
}

// Times decodes when the rows start and end. It reuses the buffers, which may be nil.
func (b *Block) Times(startsBuffer, endsBuffer []int64) (startsMs, endsMs []int64, err error) {
	startsMs = resize(startsBuffer, b.Rows)
	endsMs = resize(endsBuffer, b.Rows)
	var times Timeline
	times.Open(b)
	times.Read(startsMs, endsMs, 0)
	return startsMs, endsMs, times.Err()
}

// Dictionary returns a text column's strings, having checked that its indexes fit them.
// The strings do not point into the block's bytes. It reuses buffer, which may be nil.
func (c *TextColumn) Dictionary(indexes []int64, buffer []string) ([]string, error) {
	dictionary := buffer[:0]
	all := string(c.dictionary) // one allocation for all the strings
	r := reader{data: c.dictionary}
	for len(r.rest()) > 0 {
		length := len(r.bytes())
		dictionary = append(dictionary, all[r.at-length:r.at])
	}
	if r.failed || slices.Min(indexes) < 0 || slices.Max(indexes) >= int64(len(dictionary)) {
		return nil, ErrMalformed
	}
	return dictionary, nil
}

// Table decodes the whole block. The result does not point into the block's bytes.
func (b *Block) Table() (*Table, error) {
	startsMs, endsMs, err := b.Times(nil, nil)
	if err != nil {
		return nil, err
	}
	t := &Table{StartsMs: startsMs, EndsMs: endsMs, Lists: b.Lists}
	for _, c := range b.Columns {
		values, err := b.Values(&c, nil)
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
	for _, c := range b.Texts {
		values, err := b.textValues(&c)
		if err != nil {
			return nil, err
		}
		t.Texts = append(t.Texts, Texts{c.ID, values})
	}
	return t, nil
}

func (b *Block) textValues(c *TextColumn) ([]string, error) {
	indexes, err := b.Values(&c.Column, nil)
	if err != nil {
		return nil, err
	}
	dictionary, err := c.Dictionary(indexes, nil)
	if err != nil {
		return nil, err
	}
	values := make([]string, b.Rows)
	for i, index := range indexes {
		values[i] = dictionary[index]
	}
	return values, nil
}
