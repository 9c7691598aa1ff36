package aggregate

import (
	"cmp"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// cell is what one model of one target has in one slice.
type cell struct {
	model string
	tally.Sum
	// estimatedInRow and estimatedInTotal differ, because fewer edges cut the total than cut a row.
	estimatedInRow, estimatedInTotal int64
	// lastEndMs is the end of the cell's latest interval.
	lastEndMs int64

	upHours    float64
	hourlyCost decimal.Decimal

	// common is set in each part of a divided cell, and holds what is not divided.
	common *tally.Sum
}

// cells holds one target's cells, by slice.
type cells [][]cell

// at returns a model's cell in a slice, adding it if need be. The pointer is valid until the next call.
func (c cells) at(slice int, model string) *cell {
	for i := range c[slice] {
		if c[slice][i].model == model {
			return &c[slice][i]
		}
	}
	c[slice] = append(c[slice], cell{model: model})
	return &c[slice][len(c[slice])-1]
}

func (c cells) clear() {
	for slice := range c {
		c[slice] = c[slice][:0]
	}
}

// ScanFields adds to some fields those that every row is made of, and probes' share of each.
func ScanFields(fields store.FieldSet) store.FieldSet {
	return tally.WithProbes(fields | tally.TokenFields() | store.Fields(store.Restarts, store.EstimatedTokens, store.TokenlessRequests))
}

// cellReader is the [TargetReader] of a [Run]. Its Read changes nothing in the aggregator but the placements.
type cellReader struct {
	*aggregator
	// scope is the reader's own copy of the aggregator's.
	scope *Scope
	// part and cells are those of the target that was read last. part is nil if that has no reading.
	part  *TargetPart
	cells cells
}

// Read reads a target's events, coverage and cells.
func (r *cellReader) Read(t *store.Target) (err error) {
	r.part = nil
	if t.Span().LastReadingMs == 0 || t.IsGateway && t.Span().FirstCountedMs == 0 {
		return nil
	}
	r.part, err = r.scope.readEvents(t)
	if err != nil {
		return err
	}
	r.cells.clear()
	scan := store.Scan{CutsMs: r.cutsMs, Fields: ScanFields(r.spec.Fields), Metrics: r.spec.Metrics}
	if r.spec.Fields.Has(store.GenerationTokens) {
		scan.Fields |= store.Fields(store.Requests) // for the share of them that have no tokens
	}
	if !r.spec.CountsOnly {
		scan.Fields |= tally.UntimedFields()
	}
	if err := r.scope.Tx.Scan(t, scan, func(i *store.Interval) { r.addInterval(t.Name, i) }); err != nil {
		return err
	}
	if r.table.HasHourlyPrice {
		if err := r.addUptime(t, r.part.Coverage); err != nil {
			return err
		}
	}
	return r.addEmptyCells(t, r.part.Coverage)
}

// readEvents returns a target's part in a table, with what its events tell.
func (s *Scope) readEvents(t *store.Target) (part *TargetPart, err error) {
	found := newCoverageEvents(t)
	var mayLeaveOut []store.Event
	err = s.Tx.EachEvent(t, s.SinceMs, s.UntilMs, func(e *store.Event) {
		found.add(e)
		// Most events are of these kinds, and none tells of tokens.
		if e.Kind != store.Uncovered && e.Kind != store.Restart && e.Kind != store.Counted {
			mayLeaveOut = append(mayLeaveOut, *e)
		}
	})
	if err != nil {
		return nil, err
	}
	part = &TargetPart{Target: t}
	for _, e := range leftout.Events(mayLeaveOut) {
		endsAtStart := e.FromMs < e.UntilMs && e.UntilMs == s.SinceMs
		if !endsAtStart && s.Includes(t.Name, e.Model, e.FromMs) {
			part.LeftOut = append(part.LeftOut, e)
		}
	}
	part.Coverage, err = s.coverageWith(t, found)
	return part, err
}

// addInterval spreads an interval over the cells of the slices that it touches.
func (r *cellReader) addInterval(target string, i *store.Interval) {
	first := timerange.IndexAt(r.cutsMs, i.StartMs)
	last := timerange.IndexAt(r.cutsMs, max(i.StartMs, i.EndMs-1))
	isCutByWindow := i.StartMs < r.scope.SinceMs || i.EndMs > r.scope.UntilMs
	isCutInTotal := isCutByWindow || r.changesBetween(first, last, target, i.Model, (*placement).keepsLike)
	isCutInRow := isCutByWindow || r.changesRow(first, last, target, i.Model)

	// An interval's counts lie before its end, and its reading at its end. So one that ends
	// on a cut touches the slice after that cut only if its reading shows something.
	hasLength := i.StartMs < i.EndMs
	if hasLength && i.EndMs == r.cutsMs[0] {
		last = -1
	}
	readingMatters := i.Values[store.Restarts] > 0 || r.spec.Fields.Has(store.Running)
	if readingMatters && last+2 < len(r.cutsMs) && i.EndMs == r.cutsMs[last+1] {
		last++
	}

	options := tally.Options{IncludeProbes: r.spec.IncludeProbes, CountsOnly: r.spec.CountsOnly}
	for slice := first; slice <= last; slice++ {
		c := r.cells.at(slice, i.Model)
		part := c.Add(i, r.sliceRange(slice), options)
		c.lastEndMs = max(c.lastEndMs, i.EndMs)
		c.estimatedInRow += estimatedTokens(&part, isCutInRow)
		c.estimatedInTotal += estimatedTokens(&part, isCutInTotal)
	}
}

// estimatedTokens returns all of a part's tokens if its interval is cut, and otherwise those recorded as estimated.
func estimatedTokens(part *tally.Counts, isCut bool) int64 {
	if isCut {
		return part.Tokens()
	}
	return part.Of(store.EstimatedTokens)
}

// addEmptyCells adds cells of zeros, so that a target has a row for all of its
// span, and a router's model has one for the time in which it could not be read.
func (r *cellReader) addEmptyCells(t *store.Target, coverage *Coverage) error {
	var earlier []cell
	for slice := range r.cells {
		during := r.sliceRange(slice)
		if len(r.cells[slice]) == 0 {
			if !coverage.expectsRow(during) {
				continue
			}
			if err := r.addBlankCell(t, slice, earlier); err != nil {
				return err
			}
		}
		earlier = r.cells[slice]
		for _, model := range coverage.modelsUncoveredIn(during) {
			r.cells.at(slice, model).Known |= promptAndGeneration()
		}
	}
	return nil
}

// addBlankCell gives a slice with no interval a cell of zeros, under the model that
// the target was last known to serve. earlier are the cells of the slice before, if any.
func (r *cellReader) addBlankCell(t *store.Target, slice int, earlier []cell) error {
	if len(earlier) > 0 {
		latest := slices.MaxFunc(earlier, func(a, b cell) int { return cmp.Compare(a.lastEndMs, b.lastEndMs) })
		r.cells.at(slice, latest.model).Known = latest.Known
		return nil
	}
	readingMs, model, err := r.scope.Tx.NearestReading(t, r.cutsMs[slice])
	if err != nil {
		return err
	}
	if readingMs == 0 { // every reading has been forgotten
		if len(t.Models) > 0 {
			r.cells.at(slice, t.Models[0]).Known = promptAndGeneration()
		}
		return nil
	}
	blank := r.cells.at(slice, model)
	scan := store.Scan{CutsMs: []int64{readingMs, readingMs + 1}, Fields: ScanFields(r.spec.Fields)}
	return r.scope.Tx.Scan(t, scan, func(i *store.Interval) {
		if i.Model == model && i.EndMs == readingMs {
			blank.Known = i.Known
		}
	})
}

// promptAndGeneration returns the fields that every engine reports.
func promptAndGeneration() store.FieldSet {
	return store.Fields(store.UncachedTokens, store.GenerationTokens)
}
