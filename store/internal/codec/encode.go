package codec

import (
	"encoding/binary"
	"slices"
)

// AppendBlock appends the block that holds t, which has 1 to MaxRows rows.
func AppendBlock(dst []byte, link Link, t *Table) []byte {
	startMs := slices.Min(t.StartsMs)
	dst = binary.AppendVarint(dst, link.PreviousKeyMs)
	dst = appendBytes(dst, link.Label)
	dst = appendCount(dst, t.Rows())
	dst = binary.AppendVarint(dst, startMs)
	dst = binary.AppendVarint(dst, slices.Max(t.EndsMs)-startMs)

	dst = appendCount(dst, len(t.Lists))
	for _, list := range t.Lists {
		dst = appendCount(dst, len(list))
		for _, v := range list {
			dst = binary.AppendVarint(dst, v)
		}
	}

	e := columnEncoder{head: dst, scratch: make([]int64, t.Rows())}
	e.addSteps(t.EndsMs, t.EndsMs, startMs)
	e.addSteps(t.StartsMs, t.EndsMs, startMs)
	e.head = appendCount(e.head, len(t.Numbers))
	for _, column := range t.Numbers {
		e.head = appendCount(appendCount(e.head, column.ID), column.TotalOf)
		if column.TotalOf == 0 {
			e.add(column.Values)
		} else {
			e.addExceptions(column.Values, t.column(column.TotalOf))
		}
	}
	e.head = appendCount(e.head, len(t.Texts))
	for _, column := range t.Texts {
		e.head = appendCount(e.head, column.ID)
		e.addTexts(column.Values)
	}
	return append(e.head, e.codes...)
}

// columnEncoder keeps all totals in front of all codes, so that a reader who
// wants only totals stops early.
type columnEncoder struct {
	head, codes []byte
	scratch     []int64
}

func (e *columnEncoder) add(values []int64) {
	sum, highest, constant := int64(0), values[0], true
	for _, v := range values {
		sum, highest, constant = sum+v, max(highest, v), constant && v == values[0]
	}
	before := len(e.codes)
	if !constant {
		e.codes = appendValues(e.codes, values)
	}
	e.head = binary.AppendVarint(appendCount(e.head, len(e.codes)-before), highest)
	if !constant {
		e.head = binary.AppendVarint(e.head, sum)
	}
}

// addSteps adds times as distances from the previous row's end.
func (e *columnEncoder) addSteps(timesMs, endsMs []int64, previousMs int64) {
	for i, timeMs := range timesMs {
		e.scratch[i], previousMs = timeMs-previousMs, endsMs[i]
	}
	e.add(e.scratch)
}

func (e *columnEncoder) addExceptions(totals, increments []int64) {
	var previous int64
	for i, total := range totals {
		e.scratch[i], previous = total-previous-increments[i], total
	}
	e.add(e.scratch)
}

func (e *columnEncoder) addTexts(values []string) {
	var dictionary []byte
	indexes := map[string]int64{}
	for i, text := range values {
		if _, seen := indexes[text]; !seen {
			indexes[text] = int64(len(indexes))
			dictionary = appendBytes(dictionary, text)
		}
		e.scratch[i] = indexes[text]
	}
	e.head = appendBytes(e.head, dictionary)
	e.add(e.scratch)
}
