package codec

import (
	"encoding/binary"
	"slices"
)

// Encode returns the block that holds t, which has 1 to MaxRows rows, and the
// summary with which that block begins.
func Encode(link Link, t *Table) (block, summary []byte) {
	startMs := slices.Min(t.StartsMs)
	e := encoder{scratch: make([]int64, t.Rows())}
	e.addSigned(link.PreviousKeyMs)
	e.summary = appendBytes(e.summary, link.Label)
	e.addCount(t.Rows())
	e.addSigned(startMs)
	e.addSigned(slices.Max(t.EndsMs) - startMs)

	e.addCount(len(t.Lists))
	for _, list := range t.Lists {
		e.addCount(len(list))
		for _, v := range list {
			e.addSigned(v)
		}
	}

	e.addTimes(t.EndsMs, t.EndsMs, startMs)
	e.addTimes(t.StartsMs, t.EndsMs, startMs)
	e.addCount(len(t.Numbers))
	for _, column := range t.Numbers {
		e.addCount(column.ID)
		e.addCount(column.TotalOf)
		if column.TotalOf == 0 {
			e.addColumn(column.Values)
		} else {
			e.addExceptions(column.Values, t.column(column.TotalOf))
		}
	}
	e.addCount(len(t.Texts))
	for _, column := range t.Texts {
		e.addCount(column.ID)
		e.addTexts(column.Values)
	}
	return slices.Concat(e.summary, e.codes), e.summary
}

// encoder keeps all sums in front of all codes, so that a reader who wants only sums stops early.
type encoder struct {
	summary, codes []byte
	scratch        []int64
}

func (e *encoder) addSigned(v int64) { e.summary = binary.AppendVarint(e.summary, v) }
func (e *encoder) addCount(n int)    { e.summary = appendCount(e.summary, n) }

func (e *encoder) addColumn(values []int64) {
	var sum int64
	lowest, highest := values[0], values[0]
	for _, v := range values {
		sum += v
		lowest = min(lowest, v)
		highest = max(highest, v)
	}
	if lowest == highest {
		e.addCount(0)
		e.addSigned(highest)
		return
	}
	before := len(e.codes)
	e.codes = appendValues(e.codes, values)
	e.addCount(len(e.codes) - before)
	e.addSigned(highest)
	e.addSigned(sum)
}

// addTimes adds times as distances from the previous row's end.
func (e *encoder) addTimes(timesMs, endsMs []int64, previousEndMs int64) {
	for i, timeMs := range timesMs {
		e.scratch[i] = timeMs - previousEndMs
		previousEndMs = endsMs[i]
	}
	e.addColumn(e.scratch)
}

// addExceptions adds how far each rise of a running total differs from its increment.
func (e *encoder) addExceptions(totals, increments []int64) {
	var previous int64
	for i, total := range totals {
		e.scratch[i] = total - previous - increments[i]
		previous = total
	}
	e.addColumn(e.scratch)
}

func (e *encoder) addTexts(values []string) {
	var dictionary []byte
	indexes := map[string]int64{}
	for i, text := range values {
		if _, seen := indexes[text]; !seen {
			indexes[text] = int64(len(indexes))
			dictionary = appendBytes(dictionary, text)
		}
		e.scratch[i] = indexes[text]
	}
	e.summary = appendBytes(e.summary, dictionary)
	e.addColumn(e.scratch)
}
