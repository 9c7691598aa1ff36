package store

import (
	"slices"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// An interval's columns are its fields, then a range of IDs for each histogram:
// the sum first, then the buckets. Each histogram also has a list: its metric,
// then its bounds.
const histogramColumnRange = 1024

func histogramColumn(histogram, offset int) int { return (histogram+1)*histogramColumnRange + offset }

// sameShapeLength counts the leading intervals that can share a block. All rows
// of a block have the same columns, so that unknown never has to be stored.
func sameShapeLength(intervals []Interval) int {
	first := &intervals[0]
	for i := range intervals {
		other := &intervals[i]
		if other.Model != first.Model || other.Known != first.Known ||
			!slices.EqualFunc(first.Histograms, other.Histograms, func(a, b Histogram) bool {
				return a.Metric == b.Metric && slices.Equal(a.BoundsNs, b.BoundsNs)
			}) {
			return i
		}
	}
	return len(intervals)
}

// counted returns the field whose running total an imported counter nearly is.
func (f Field) counted() Field {
	switch f {
	case ShownPromptTokens:
		return UncachedTokens
	case ShownGenerationTokens:
		return GenerationTokens
	case ShownRequests:
		return Requests
	}
	return 0
}

// intervalTable takes intervals of one shape.
func intervalTable(intervals []Interval) *codec.Table {
	column := func(value func(*Interval) int64) []int64 {
		values := make([]int64, len(intervals))
		for i := range intervals {
			values[i] = value(&intervals[i])
		}
		return values
	}
	table := &codec.Table{
		StartsMs: column(func(i *Interval) int64 { return i.StartMs }),
		EndsMs:   column(func(i *Interval) int64 { return i.EndMs }),
	}
	add := func(id int, totalOf Field, value func(*Interval) int64) {
		table.Numbers = append(table.Numbers, codec.Numbers{ID: id, TotalOf: int(totalOf), Values: column(value)})
	}
	shape := &intervals[0]
	for f := range Field(fieldLimit) {
		if !shape.Known.Has(f) {
			continue
		}
		totalOf := f.counted()
		if !shape.Known.Has(totalOf) {
			totalOf = 0
		}
		add(int(f), totalOf, func(i *Interval) int64 { return i.Value(f) })
	}
	for h, histogram := range shape.Histograms {
		table.Lists = append(table.Lists, append([]int64{int64(histogram.Metric)}, histogram.BoundsNs...))
		add(histogramColumn(h, 0), 0, func(i *Interval) int64 { return i.Histograms[h].SumMs })
		for bucket := range histogram.Counts {
			add(histogramColumn(h, 1+bucket), 0, func(i *Interval) int64 { return i.Histograms[h].Counts[bucket] })
		}
	}
	return table
}

// visitIntervals visits each row's fields, without histograms.
func visitIntervals(model string, table *codec.Table, visit func(*Interval)) {
	var interval Interval
	for row := range table.Rows() {
		interval = Interval{Model: model, StartMs: table.StartsMs[row], EndMs: table.EndsMs[row], Readings: 1}
		for _, column := range table.Numbers {
			if column.ID < fieldLimit {
				interval.Add(Field(column.ID), column.Values[row])
			}
		}
		visit(&interval)
	}
}
