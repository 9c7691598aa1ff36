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
		return a.HasBucketsOf(b) && (a.SumMs == Unknown) == (b.SumMs == Unknown)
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

// intervalTables yields one model's intervals as tables of at most maxRows rows.
func intervalTables(intervals []Interval, maxRows int) iter.Seq[*codec.Table] {
	return func(yield func(*codec.Table) bool) {
		for rest := intervals; len(rest) > 0; {
			length := 1
			for length < min(len(rest), maxRows) && sameShape(&rest[0], &rest[length]) {
				length++
			}
			if !yield(intervalTable(rest[:length])) {
				return
			}
			rest = rest[length:]
		}
	}
}

// intervalTable returns intervals of one shape as columns.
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
	columns := len(fieldTable)
	for _, histogram := range shape.Histograms {
		columns += 1 + len(histogram.Counts)
	}
	table.Numbers = make([]codec.Numbers, 0, columns)
	for f := range Field(fieldLimit) {
		if !shape.Known.Has(f) {
			continue
		}
		totalOf := fieldTable[f].totalOf
		if !shape.Known.Has(totalOf) {
			totalOf = 0
		}
		add(int(f), totalOf, func(i *Interval) int64 { return i.Values[f] })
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

// histogramsAt returns a row's histograms. They share their bounds with the table.
func histogramsAt(table *codec.Table, row int) []Histogram {
	var histograms []Histogram
	for h, list := range table.Lists {
		histogram := emptyHistogram(list)
		for _, column := range table.Numbers {
			if slot := histogram.slot(column.ID - histogramColumn(h, 0)); slot != nil {
				*slot = column.Values[row]
			}
		}
		histograms = append(histograms, histogram)
	}
	return histograms
}

// emptyHistogram returns the histogram that a block's list describes, with no counts and an unknown sum.
func emptyHistogram(list []int64) Histogram {
	return Histogram{Metric: Metric(list[0]), BoundsNs: list[1:], Counts: make([]int64, len(list)), SumMs: Unknown}
}

// slot returns the number that an offset in the histogram's range of columns stands for, or nil.
func (h *Histogram) slot(offset int) *int64 {
	switch {
	case offset == 0:
		return &h.SumMs
	case offset > 0 && offset <= len(h.Counts):
		return &h.Counts[offset-1]
	}
	return nil
}
