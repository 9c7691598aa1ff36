package store

import (
	"iter"
	"slices"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// An interval's columns are its fields, then a range of IDs for each histogram:
// the sum first, then the buckets. Each histogram also has a list: its metric,
// then its bounds.
const histogramColumnRange = 1024

func histogramColumn(histogram, offset int) int { return (histogram+1)*histogramColumnRange + offset }

// sameShape reports whether two intervals can share a block. All rows of a
// block have the same columns, so that unknown never has to be stored.
func sameShape(a, b *Interval) bool {
	sameBuckets := func(a, b Histogram) bool {
		return a.Metric == b.Metric && slices.Equal(a.BoundsNs, b.BoundsNs) && (a.SumMs == Unknown) == (b.SumMs == Unknown)
	}
	return a.Known == b.Known && slices.EqualFunc(a.Histograms, b.Histograms, sameBuckets)
}

// groupByModel splits intervals by model, keeping their order.
func groupByModel(intervals []Interval) [][]Interval {
	var groups [][]Interval
	for rest := intervals; len(rest) > 0; {
		length := 1
		for length < len(rest) && rest[length].Model == rest[0].Model {
			length++
		}
		run := rest[:length:length]
		rest = rest[length:]
		if at := slices.IndexFunc(groups, func(group []Interval) bool { return group[0].Model == run[0].Model }); at >= 0 {
			groups[at] = append(groups[at], run...)
		} else {
			groups = append(groups, run)
		}
	}
	return groups
}

// intervalTables yields one model's intervals as tables that each fit a block.
func intervalTables(intervals []Interval) iter.Seq[*codec.Table] {
	return func(yield func(*codec.Table) bool) {
		for rest := intervals; len(rest) > 0; {
			length := 1
			for length < min(len(rest), sealedRows) && sameShape(&rest[0], &rest[length]) {
				length++
			}
			if !yield(intervalTable(rest[:length])) {
				return
			}
			rest = rest[length:]
		}
	}
}

// counted returns the field whose running total an imported counter nearly is.
func (f Field) counted() Field {
	switch f {
	case ShownPromptTokens:
		return UncachedTokens
	case ShownGenerationTokens:
		return GenerationTokens
	case ShownCachedTokens:
		return CachedTokens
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
		if histogram.SumMs != Unknown {
			add(histogramColumn(h, 0), 0, func(i *Interval) int64 { return i.Histograms[h].SumMs })
		}
		for bucket := range histogram.Counts {
			add(histogramColumn(h, 1+bucket), 0, func(i *Interval) int64 { return i.Histograms[h].Counts[bucket] })
		}
	}
	return table
}

// intervalAt returns a row's fields, without histograms.
func intervalAt(model string, table *codec.Table, row int) Interval {
	interval := Interval{Model: model, StartMs: table.StartsMs[row], EndMs: table.EndsMs[row], Readings: 1}
	for _, column := range table.Numbers {
		if column.ID < fieldLimit {
			interval.Add(Field(column.ID), column.Values[row])
		}
	}
	return interval
}

func histogramsAt(table *codec.Table, row int) []Histogram {
	var histograms []Histogram
	for h, list := range table.Lists {
		histogram := Histogram{Metric: Metric(list[0]), BoundsNs: list[1:], Counts: make([]int64, len(list)), SumMs: Unknown}
		for _, column := range table.Numbers {
			offset := column.ID - histogramColumn(h, 0)
			if offset == 0 {
				histogram.SumMs = column.Values[row]
			} else if offset > 0 && offset <= len(histogram.Counts) {
				histogram.Counts[offset-1] = column.Values[row]
			}
		}
		histograms = append(histograms, histogram)
	}
	return histograms
}
