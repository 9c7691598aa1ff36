package codec

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
)

// Totals reads a column as running totals. It steps over whole groups by their
// sums and decodes only the group that is asked about, so it is quickest when
// asked in ascending order. After malformed data its results mean nothing, and Err says so.
type Totals struct {
	code []byte
	rows int
	// sum and highest are from the column's head.
	sum, highest int64
	center       int64
	centered     bool
	failed       bool

	// The current group is rows [from, to), and before and after are the totals at its ends.
	from, to      int
	before, after int64
	// mask has a bit for each row of the group that has a code. The other rows hold center.
	mask      uint64
	parameter uint
	// codeOffset is what was taken from each value before coding: 1 in a sparse group, else 0.
	codeOffset int64
	// positionBits is where the group's next code begins, and nextGroupAt the byte where the next group does.
	positionBits uint
	nextGroupAt  int

	// deviations[n] adds up the distances from center of the group's first n coded rows, for n up to decoded.
	deviations [groupLength + 1]int64
	decoded    int
}

// Open points t at one of a block's columns. TotalOf is not applied.
func (t *Totals) Open(b *Block, c *Column) {
	t.code = b.codes[c.from:c.to]
	t.rows = b.Rows
	t.sum = c.Sum
	t.highest = c.Max
	t.failed = false
	t.rewind()
}

// Err returns ErrMalformed if anything that was read since Open was malformed.
func (t *Totals) Err() error {
	if t.failed {
		return ErrMalformed
	}
	return nil
}

// rewind goes back to before the first group. A constant column is one group of all rows.
func (t *Totals) rewind() {
	t.from, t.to = 0, 0
	t.before, t.after = 0, 0
	t.mask = 0
	t.decoded = 0
	if len(t.code) == 0 {
		t.to = t.rows
		t.center = t.highest
		t.after = t.sum
		return
	}
	r := reader{data: t.code}
	t.centered = r.count(modeCentered) == modeCentered
	t.center = 0
	if t.centered {
		t.center = r.signed()
	}
	t.nextGroupAt = r.at
	t.failed = t.failed || r.failed
}

func (t *Totals) nextGroup() {
	t.from = t.to
	t.to = min(t.to+groupLength, t.rows)
	t.before = t.after
	t.after += t.center * int64(t.to-t.from)
	t.mask = 0
	t.decoded = 0
	switch code := t.code[t.nextGroupAt:]; {
	case len(code) == 0:
		t.failed = true
	case code[0] == zeroGroup:
		t.nextGroupAt++
	default:
		t.readGroupHead(code)
	}
	if t.to == t.rows && (t.nextGroupAt != len(t.code) || t.after != t.sum) {
		t.failed = true
	}
}

// readGroupHead uses no reader, because stepping over groups is much of a long scan's time.
func (t *Totals) readGroupHead(code []byte) {
	sum, sumBytes := binary.Varint(code[1:])
	length, lengthBytes := binary.Uvarint(code[1+max(sumBytes, 0):])
	headBytes := 1 + sumBytes + lengthBytes
	sparse := code[0]&sparseGroup != 0
	t.parameter = uint(code[0] &^ sparseGroup)
	if t.parameter > maxParameter || sumBytes <= 0 || lengthBytes <= 0 || length > uint64(len(code)-headBytes) || sparse && length < maskBytes {
		t.failed = true
		return
	}
	t.after += sum
	t.mask = lowestBits(t.to - t.from)
	t.codeOffset = 0
	t.positionBits = 8 * uint(t.nextGroupAt+headBytes)
	if sparse {
		t.mask &= binary.LittleEndian.Uint64(code[headBytes:])
		t.codeOffset = 1
		t.positionBits += 8 * maskBytes
	}
	t.nextGroupAt += headBytes + int(length)
}

// lowestBits returns a mask of count bits, or of all 64 if count is more.
func lowestBits(count int) uint64 { return 1<<uint(count) - 1 }

// decode goes on through the group until it has decoded at least count codes.
func (t *Totals) decode(count int) {
	const readAhead = 3 // the next rows are usually asked for too
	codes := bits.OnesCount64(t.mask)
	deviation := t.deviations[t.decoded]
	values := t.deviations[t.decoded+1 : min(count+readAhead, codes)+1]
	t.positionBits = decodeRice(values, t.code, t.positionBits, t.parameter)
	t.decoded += len(values)
	for i, v := range values {
		v += t.codeOffset
		if t.centered {
			v = unzigzag(uint64(v))
		}
		deviation += v
		values[i] = deviation
	}
	if t.decoded == codes {
		total := t.before + t.center*int64(t.to-t.from) + deviation
		if total != t.after || (t.positionBits+7)/8 != uint(t.nextGroupAt) {
			t.failed = true
		}
	}
}

// codesBefore counts the current group's coded rows before a row.
func (t *Totals) codesBefore(row int) int { return bits.OnesCount64(t.mask & lowestBits(row-t.from)) }

// Before returns the sum of the first rows, from none to all.
func (t *Totals) Before(row int) int64 {
	if row < t.from {
		t.rewind()
	}
	for row > t.to {
		t.nextGroup()
	}
	if row == t.to {
		return t.after
	}
	codes := t.codesBefore(row)
	if codes > t.decoded {
		t.decode(codes)
	}
	return t.before + t.center*int64(row-t.from) + t.deviations[codes]
}

// Sum returns the sum of rows [from, to).
func (t *Totals) Sum(from, to int) int64 {
	before := t.Before(from)
	return t.Before(to) - before
}

// SumAndMax returns the sum and the highest of rows [from, to), of which there is at least one.
func (t *Totals) SumAndMax(from, to int) (sum, highest int64) {
	before := t.Before(from)
	highest = math.MinInt64
	for from < to {
		if from == t.to {
			t.nextGroup()
		}
		until := min(to, t.to)
		firstCode := t.codesBefore(from)
		endCode := t.codesBefore(until)
		if endCode > t.decoded {
			t.decode(endCode)
		}
		if endCode-firstCode < until-from {
			highest = max(highest, t.center)
		}
		for n := firstCode; n < endCode; n++ {
			highest = max(highest, t.center+t.deviations[n+1]-t.deviations[n])
		}
		from = until
	}
	return t.Before(to) - before, highest
}

// Read fills values with the rows from a row on.
func (t *Totals) Read(values []int64, from int) {
	t.Before(from)
	for len(values) > 0 {
		if from == t.to {
			t.nextGroup()
		}
		count := min(len(values), t.to-from)
		t.readInGroup(values[:count], from)
		values = values[count:]
		from += count
	}
}

// readInGroup is Read for rows that all lie in the current group.
func (t *Totals) readInGroup(values []int64, from int) {
	center := t.center
	for i := range values {
		values[i] = center
	}
	endCode := t.codesBefore(from + len(values))
	if endCode > t.decoded {
		t.decode(endCode)
	}
	coded := t.mask >> (from - t.from)
	for n := t.codesBefore(from); n < endCode; n++ {
		values[bits.TrailingZeros64(coded)] += t.deviations[n+1] - t.deviations[n]
		coded &= coded - 1
	}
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
	if t.before >= limit {
		return 0
	}

	// Rows are usually about equal, so a guess in proportion is at most a step or two off.
	share := float64(limit-t.before) / float64(t.after-t.before)
	row := t.from + min(max(int(share*float64(t.to-t.from)), 0), t.to-t.from-1)
	for row > t.from && t.Before(row) >= limit {
		row--
	}
	for row+1 < t.to && t.Before(row+1) < limit {
		row++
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

// Read fills two slices of one length with the times of the rows from a row on.
func (t *Timeline) Read(startsMs, endsMs []int64, from int) {
	previousEndMs := t.EndMs(from - 1)
	t.starts.Read(startsMs, from)
	t.ends.Read(endsMs, from)
	for i := range endsMs {
		startsMs[i] += previousEndMs
		endsMs[i] += previousEndMs
		previousEndMs = endsMs[i]
	}
}

// RowsBefore counts the rows that end before a time.
func (t *Timeline) RowsBefore(timeMs int64) int {
	return t.ends.RowsBelow(max(timeMs, t.firstMs) - t.firstMs)
}
