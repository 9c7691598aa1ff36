package codec

import (
	"cmp"
	"encoding/binary"
)

// Totals reads a column as running totals. It steps over whole groups by their
// sums and decodes only the group that is asked about, so it is quickest when
// asked in ascending order. After malformed data it gives nonsense, and Err says so.
type Totals struct {
	column   *Column
	rows     int
	center   int64
	centered bool
	// code is the column's groups, and next where the one after that at hand begins.
	code   []byte
	next   int
	failed bool

	// The group at hand is rows [from, to), and before and after are the totals at its ends.
	from, to      int
	before, after int64
	parameter     uint
	// running has the totals after the group's first decoded rows, whose bits end at position.
	running  [groupLength]int64
	decoded  int
	position uint
}

// Open points t at one of a block's columns. TotalOf is not applied.
func (t *Totals) Open(b *Block, c *Column) {
	t.column, t.rows, t.failed = c, b.Rows, false
	t.rewind()
}

// Err returns ErrMalformed if anything that was read since Open was so.
func (t *Totals) Err() error {
	if t.failed {
		return ErrMalformed
	}
	return nil
}

func (t *Totals) rewind() {
	t.from, t.to, t.before, t.after, t.center, t.parameter = 0, 0, 0, 0, 0, zeroGroup
	r := reader{rest: t.column.code}
	if len(t.column.code) == 0 {
		t.to, t.center, t.after = t.rows, t.column.Max, t.column.Sum
	} else if t.centered = r.count(modeCentered) == modeCentered; t.centered {
		t.center = r.signed()
	}
	t.code, t.next, t.failed = r.rest, 0, t.failed || r.failed
}

func (t *Totals) nextGroup() {
	t.from, t.to, t.before = t.to, min(t.to+groupLength, t.rows), t.after
	t.after += t.center * int64(t.to-t.from)
	t.parameter, t.decoded = zeroGroup, 0
	switch code := t.code[t.next:]; {
	case len(code) == 0:
		t.failed = true
	case code[0] == zeroGroup:
		t.next++
	default:
		t.readGroupHead(code)
	}
	if t.to == t.rows && (t.next != len(t.code) || t.after != t.column.Sum) {
		t.failed = true
	}
}

// readGroupHead does without a reader, since stepping over groups is most of a long scan.
func (t *Totals) readGroupHead(code []byte) {
	sum, sumSize := binary.Varint(code[1:])
	length, lengthSize := binary.Uvarint(code[1+max(sumSize, 0):])
	headSize := 1 + sumSize + lengthSize
	if code[0] > maxParameter || sumSize <= 0 || lengthSize <= 0 || length > uint64(len(code)-headSize) {
		t.failed = true
		return
	}
	t.parameter, t.after, t.position = uint(code[0]), t.after+sum, 8*uint(t.next+headSize)
	t.next += headSize + int(length)
}

// decode goes on through the group until it has so many rows, or a few more.
func (t *Totals) decode(rows int) {
	const ahead = 7
	total, values := t.before, t.running[t.decoded:min(rows+ahead, t.to-t.from)]
	if t.decoded > 0 {
		total = t.running[t.decoded-1]
	}
	t.position, t.decoded = decodeRice(values, t.code, t.position, t.parameter), t.decoded+len(values)
	for i, v := range values {
		if t.centered {
			v = t.center + (int64(uint64(v)>>1) ^ -(v & 1))
		}
		total += v
		values[i] = total
	}
	if t.decoded == t.to-t.from && (total != t.after || (t.position+7)/8 != uint(t.next)) {
		t.failed = true
	}
}

// Before returns the sum of the first rows, from none to all.
func (t *Totals) Before(row int) int64 {
	if row < t.from {
		t.rewind()
	}
	for row > t.to {
		t.nextGroup()
	}
	switch {
	case row == t.from:
		return t.before
	case row == t.to:
		return t.after
	case t.parameter == zeroGroup:
		return t.before + t.center*int64(row-t.from)
	case row-t.from > t.decoded:
		t.decode(row - t.from)
	}
	return t.running[row-t.from-1]
}

// Sum returns the sum of rows [from, to).
func (t *Totals) Sum(from, to int) int64 {
	before := t.Before(from)
	return t.Before(to) - before
}

// Max returns the highest of rows [from, to), of which there is one at least.
func (t *Totals) Max(from, to int) int64 {
	highest := t.Sum(from, from+1)
	for row := from + 1; row < to; row++ {
		highest = max(highest, t.Sum(row, row+1))
	}
	return highest
}

// RowsBelow counts the rows that leave the running total below a limit. No value may be negative.
func (t *Totals) RowsBelow(limit int64) int {
	if t.before >= limit {
		t.rewind()
	}
	for t.after < limit && t.to < t.rows {
		t.nextGroup()
	}
	if t.after < limit {
		return t.rows
	}
	const stride = 8
	row := t.from
	for _, step := range []int{stride, 1} {
		for row+step < t.to && t.Before(row+step) < limit {
			row += step
		}
	}
	return row
}

// Timeline reads the times of a block whose rows are in order, as Totals reads a column.
type Timeline struct {
	firstMs      int64
	starts, ends Totals
}

// Open points t at a block.
func (t *Timeline) Open(b *Block) {
	t.firstMs = b.StartMs
	t.starts.Open(b, &b.starts)
	t.ends.Open(b, &b.ends)
}

// Err is as for Totals.
func (t *Timeline) Err() error { return cmp.Or(t.starts.Err(), t.ends.Err()) }

// StartMs returns when a row starts.
func (t *Timeline) StartMs(row int) int64 {
	return t.firstMs + t.ends.Before(row) + t.starts.Sum(row, row+1)
}

// EndMs returns when a row ends.
func (t *Timeline) EndMs(row int) int64 { return t.firstMs + t.ends.Before(row+1) }

// RowsBefore counts the rows that end before a time.
func (t *Timeline) RowsBefore(timeMs int64) int {
	return t.ends.RowsBelow(max(timeMs, t.firstMs) - t.firstMs)
}
