package store

import (
	"slices"
	"sort"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// Scan says which intervals to read, and how much of each.
type Scan struct {
	// CutsMs are ascending times. The first and last are the window's ends.
	CutsMs []int64
	Fields FieldSet
	// Metrics are the histograms to read.
	Metrics []Metric
	// Singly asks for every interval by itself. Otherwise neighbours that lie
	// wholly between the same two cuts arrive as one, with their sums.
	Singly bool
}

// Scan visits the intervals that touch the window, model by model and within
// a model's live or imported history in order. The interval is reused.
func (tx *Tx) Scan(t *Target, scan Scan, visit func(*Interval)) error {
	reader := blockScanner{Scan: scan, visit: visit}
	for i := range t.series {
		if s := &t.series[i]; s.Kind == intervalSeries {
			reader.model = s.Model
			if err := tx.walk(t.Name, s, scan.CutsMs[0], scan.CutsMs[len(scan.CutsMs)-1], reader.read); err != nil {
				return err
			}
		}
	}
	return nil
}

type blockScanner struct {
	Scan
	model string
	visit func(*Interval)

	interval Interval
	routes   []route
	times    codec.Timeline
	// totals has a reader for each route.
	totals []codec.Totals
}

// route leads from a block's column to its place in the interval.
type route struct {
	column   *codec.Column
	sum, max *int64
}

func (s *blockScanner) read(block *codec.Block) error {
	s.plan(block)
	if !s.Singly && block.EndMs < s.nextCut(block.StartMs) {
		for _, r := range s.routes {
			if *r.sum = r.column.Sum; r.max != nil {
				*r.max = r.column.Max
			}
		}
		s.deliver(block.StartMs, block.EndMs, block.Rows)
		return nil
	}

	s.times.Open(block)
	s.totals = slices.Grow(s.totals[:0], len(s.routes))[:len(s.routes)]
	for i, r := range s.routes {
		s.totals[i].Open(block, r.column)
	}
	for from, to := s.times.RowsBefore(s.CutsMs[0]), 0; from < block.Rows; from = to {
		startMs := s.times.StartMs(from)
		if startMs >= s.CutsMs[len(s.CutsMs)-1] {
			break
		}
		if to = from + 1; !s.Singly {
			to = max(to, s.times.RowsBefore(s.nextCut(startMs)))
		}
		for i, r := range s.routes {
			if *r.sum = s.totals[i].Sum(from, to); r.max != nil {
				*r.max = s.totals[i].Max(from, to)
			}
		}
		s.deliver(startMs, s.times.EndMs(to-1), to-from)
	}
	for i := range s.totals {
		if err := s.totals[i].Err(); err != nil {
			return err
		}
	}
	return s.times.Err()
}

func (s *blockScanner) deliver(startMs, endMs int64, rows int) {
	s.interval.StartMs, s.interval.EndMs, s.interval.Readings = startMs, endMs, int64(rows)
	s.visit(&s.interval)
}

// nextCut returns the first cut after a time in or before the window.
func (s *blockScanner) nextCut(timeMs int64) int64 {
	return s.CutsMs[sort.Search(len(s.CutsMs)-1, func(i int) bool { return s.CutsMs[i] > timeMs })]
}

// plan shapes the interval like the block and routes the wanted columns to it.
// Columns that a later release added are passed over.
func (s *blockScanner) plan(block *codec.Block) {
	s.interval, s.routes = Interval{Model: s.model}, s.routes[:0]
	for i := range block.Columns {
		column := &block.Columns[i]
		if f := Field(column.ID); column.ID < fieldLimit && s.Fields.Has(f) && column.TotalOf == 0 {
			r := route{column: column, sum: s.interval.slot(f)}
			if f >= Running && f <= KVCacheBasisPoints {
				r.max = &s.interval.Values[f-Running+RunningMax]
			}
			s.interval.Known |= Fields(f)
			if column.Max != 0 {
				s.routes = append(s.routes, r)
			}
		}
	}
	s.interval.Histograms = make([]Histogram, 0, len(block.Lists)) // routes point into it
	for h, list := range block.Lists {
		if len(list) == 0 || !slices.Contains(s.Metrics, Metric(list[0])) {
			continue
		}
		s.interval.Histograms = append(s.interval.Histograms, Histogram{Metric(list[0]), list[1:], make([]int64, len(list)), Unknown})
		histogram := &s.interval.Histograms[len(s.interval.Histograms)-1]
		for i := range block.Columns {
			column := &block.Columns[i]
			switch offset := column.ID - histogramColumn(h, 0); {
			case offset < 0 || offset > len(histogram.Counts):
			case offset == 0:
				s.routes = append(s.routes, route{column: column, sum: &histogram.SumMs})
			case column.Max != 0:
				s.routes = append(s.routes, route{column: column, sum: &histogram.Counts[offset-1]})
			}
		}
	}
}
