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
	scanner := blockScanner{Scan: scan, visit: visit}
	sinceMs := scan.CutsMs[0]
	untilMs := scanner.untilMs()

	// With cuts this close nearly every block is cut, and reading its summary first would only add work.
	const closeCutsMs = 7 * 24 * 3600_000
	summaryIsEnough := scanner.arrivesWhole
	if scan.Singly || (untilMs-sinceMs)/int64(max(len(scan.CutsMs)-1, 1)) < closeCutsMs {
		summaryIsEnough = nil
	}

	for i := range t.series {
		s := &t.series[i]
		if s.Kind != intervalSeries {
			continue
		}
		scanner.model = s.Model
		if err := tx.walkSummaries(t.Name, s, sinceMs, untilMs, summaryIsEnough, scanner.read); err != nil {
			return err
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
	// batches has the current batch of each route, in a scan of single intervals.
	batches [][batchRows]int64
}

// batchRows is how many rows of a column are decoded at a time, in a scan of single intervals.
const batchRows = 64

// route leads from a block's column to its places in the interval. max is nil but for a gauge.
type route struct {
	column   *codec.Column
	sum, max *int64
}

// arrivesWhole reports whether a block is delivered as one interval, for which its summary is enough.
func (s *blockScanner) arrivesWhole(block *codec.Block) bool {
	return !s.Singly && block.EndMs < s.nextCut(block.StartMs)
}

func (s *blockScanner) read(block *codec.Block) error {
	if block.EndMs < s.CutsMs[0] {
		return nil
	}
	s.plan(block)
	if !s.arrivesWhole(block) {
		return s.readRows(block)
	}
	for _, r := range s.routes {
		*r.sum = r.column.Sum
		if r.max != nil {
			*r.max = r.column.Max
		}
	}
	s.deliver(block.StartMs, block.EndMs, block.Rows)
	return nil
}

// readRows delivers the rows that touch the window.
func (s *blockScanner) readRows(block *codec.Block) error {
	s.times.Open(block)
	s.totals = slices.Grow(s.totals[:0], len(s.routes))[:len(s.routes)]
	for i, r := range s.routes {
		s.totals[i].Open(block, r.column)
	}
	first := s.times.RowsBefore(s.CutsMs[0])
	if s.Singly {
		s.deliverSingly(first, block.Rows)
	} else {
		s.deliverMerged(first, block.Rows)
	}
	for i := range s.totals {
		if err := s.totals[i].Err(); err != nil {
			return err
		}
	}
	return s.times.Err()
}

// deliverMerged delivers the rows that reach a cut singly, and those between them merged.
func (s *blockScanner) deliverMerged(first, rows int) {
	for from := first; from < rows; {
		startMs := s.times.StartMs(from)
		if startMs >= s.untilMs() {
			return
		}
		to := max(from+1, s.times.RowsBefore(s.nextCut(startMs)))
		for i, r := range s.routes {
			if r.max != nil {
				*r.sum, *r.max = s.totals[i].SumAndMax(from, to)
			} else {
				*r.sum = s.totals[i].Sum(from, to)
			}
		}
		s.deliver(startMs, s.times.EndMs(to-1), to-from)
		from = to
	}
}

// deliverSingly decodes the columns in batches. Taking each value as a sum
// of one row was half the time of a month's incidents.
func (s *blockScanner) deliverSingly(first, rows int) {
	s.batches = slices.Grow(s.batches[:0], len(s.routes))[:len(s.routes)]
	var startsMs, endsMs [batchRows]int64
	for from := first; from < rows; from += batchRows {
		count := min(batchRows, rows-from)
		s.times.Read(startsMs[:count], endsMs[:count], from)
		for i := range s.routes {
			s.totals[i].Read(s.batches[i][:count], from)
		}
		for row := range count {
			if startsMs[row] >= s.untilMs() {
				return
			}
			s.setFromBatches(row)
			s.deliver(startsMs[row], endsMs[row], 1)
		}
	}
}

func (s *blockScanner) setFromBatches(row int) {
	batches := s.batches
	for i, r := range s.routes {
		*r.sum = batches[i][row]
		if r.max != nil {
			*r.max = batches[i][row]
		}
	}
}

func (s *blockScanner) untilMs() int64 { return s.CutsMs[len(s.CutsMs)-1] }

func (s *blockScanner) deliver(startMs, endMs int64, rows int) {
	s.interval.StartMs = startMs
	s.interval.EndMs = endMs
	s.interval.Readings = int64(rows)
	s.visit(&s.interval)
}

// nextCut returns the first cut after a time in or before the window.
func (s *blockScanner) nextCut(timeMs int64) int64 {
	return s.CutsMs[sort.Search(len(s.CutsMs)-1, func(i int) bool { return s.CutsMs[i] > timeMs })]
}

// plan gives the interval the block's fields and routes the wanted columns to them.
// A column of zeros needs no route. Columns that a later release added are skipped.
func (s *blockScanner) plan(block *codec.Block) {
	s.interval = Interval{Model: s.model}
	s.routes = s.routes[:0]
	wanted := s.Fields & summedFields
	for i := range block.Columns {
		column := &block.Columns[i]
		f := Field(column.ID)
		if column.ID >= fieldLimit || !wanted.Has(f) {
			continue
		}
		s.interval.Known |= Fields(f)
		if isAllZero(column) {
			continue
		}
		r := route{column: column, sum: &s.interval.Values[f]}
		if maximum := fieldTable[f].maximum; maximum != 0 {
			r.max = &s.interval.Values[maximum]
		}
		s.routes = append(s.routes, r)
	}
	if len(s.Metrics) > 0 {
		s.planHistograms(block)
	}
}

func isAllZero(column *codec.Column) bool { return column.Max == 0 && column.IsConstant() }

func (s *blockScanner) planHistograms(block *codec.Block) {
	s.interval.Histograms = make([]Histogram, 0, len(block.Lists)) // routes point into it, so it must not grow
	for h, list := range block.Lists {
		if len(list) == 0 || !slices.Contains(s.Metrics, Metric(list[0])) {
			continue
		}
		s.interval.Histograms = append(s.interval.Histograms, emptyHistogram(list))
		histogram := &s.interval.Histograms[len(s.interval.Histograms)-1]
		for i := range block.Columns {
			column := &block.Columns[i]
			slot := histogram.slot(column.ID - histogramColumn(h, 0))
			if slot == nil {
				continue
			}
			*slot = 0
			if !isAllZero(column) {
				s.routes = append(s.routes, route{column: column, sum: slot})
			}
		}
	}
}
