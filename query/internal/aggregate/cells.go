package aggregate

import (
	"cmp"
	"context"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// cell is what one model of one target has in one slice.
type cell struct {
	model string
	tally.Sum
	// estimatedInRow and estimatedInTotal differ, because fewer edges cut the total than cut a row.
	estimatedInRow, estimatedInTotal int64
	// flows are the intervals that begin in the slice, or in no earlier one of the window.
	// carriedFlows are those that an earlier row has too.
	flows, carriedFlows []tally.Flow
	// lastEndMs is the end of the cell's latest interval.
	lastEndMs int64

	upHours    float64
	hourlyCost decimal.Decimal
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
	fields |= tally.TokenFields() | store.Fields(store.Restarts, store.EstimatedTokens)
	for f := range fields.All() {
		if ofProbes, ok := f.OfProbes(); ok {
			fields |= store.Fields(ofProbes)
		}
	}
	return fields
}

// readCells replaces the aggregator's cells with those of a target.
func (a *aggregator) readCells(ctx context.Context, t *store.Target) error {
	a.cells.clear()
	scan := store.Scan{CutsMs: a.cutsMs, Fields: ScanFields(a.spec.Fields), Metrics: a.spec.Metrics, Singly: a.spec.Peak != 0}
	if err := a.scope.Tx.Scan(t, scan, func(i *store.Interval) { a.addInterval(t.Name, i) }); err != nil {
		return err
	}
	return ctx.Err()
}

// addInterval spreads an interval over the cells of the slices that it touches.
func (a *aggregator) addInterval(target string, i *store.Interval) {
	first := tally.IndexAt(a.cutsMs, i.StartMs)
	last := tally.IndexAt(a.cutsMs, max(i.StartMs, i.EndMs-1))
	isCutByWindow := i.StartMs < a.scope.SinceMs || i.EndMs > a.scope.UntilMs
	isCutInTotal := isCutByWindow || a.changesBetween(first, last, target, i.Model, (*placement).keepsLike)
	isCutInRow := isCutByWindow || a.changesRow(first, last, target, i.Model)

	// An interval's counts lie before its end, and its reading at its end. So one that ends
	// on a cut touches the slice after that cut only if its reading shows something.
	hasLength := i.StartMs < i.EndMs
	if hasLength && i.EndMs == a.cutsMs[0] {
		last = -1
	}
	readingMatters := i.Value(store.Restarts) > 0 || a.spec.Fields.Has(store.Running)
	if readingMatters && last+2 < len(a.cutsMs) && i.EndMs == a.cutsMs[last+1] {
		last++
	}

	options := tally.Options{IncludeProbes: a.spec.IncludeProbes, CountsOnly: a.spec.CountsOnly}
	flow := a.flowOf(i)
	for slice := first; slice <= last; slice++ {
		c := a.cells.at(slice, i.Model)
		part := c.Add(i, a.sliceRange(slice), options)
		c.lastEndMs = max(c.lastEndMs, i.EndMs)
		c.estimatedInRow += estimatedTokens(&part, isCutInRow)
		c.estimatedInTotal += estimatedTokens(&part, isCutInTotal)

		hasOnlyReading := hasLength && i.EndMs == a.cutsMs[slice]
		switch {
		case flow.Count == 0 || hasOnlyReading:
		case slice == first:
			c.flows = append(c.flows, flow)
		case a.changesRow(slice-1, slice, target, i.Model):
			c.carriedFlows = append(c.carriedFlows, flow)
		}
	}
}

// estimatedTokens returns all of a part's tokens if its interval is cut, and otherwise those recorded as estimated.
func estimatedTokens(part *tally.Counts, isCut bool) int64 {
	if isCut {
		return part.Tokens()
	}
	return part.Of(store.EstimatedTokens)
}

// flowOf returns an interval's count of the field whose peak is wanted.
func (a *aggregator) flowOf(i *store.Interval) tally.Flow {
	if a.spec.Peak == 0 {
		return tally.Flow{}
	}
	flow := tally.Flow{StartMs: i.StartMs, EndMs: i.EndMs, Count: i.Value(a.spec.Peak)}
	if ofProbes, ok := a.spec.Peak.OfProbes(); ok && a.spec.IncludeProbes {
		flow.Count += i.Value(ofProbes)
	}
	return flow
}

// addBlankCell gives a slice with no interval a cell of zeros, under the model that
// the target was last known to serve. earlier are the cells of the slice before, if any.
func (a *aggregator) addBlankCell(t *store.Target, slice int, earlier []cell) error {
	if len(earlier) > 0 {
		latest := slices.MaxFunc(earlier, func(a, b cell) int { return cmp.Compare(a.lastEndMs, b.lastEndMs) })
		a.cells.at(slice, latest.model).Known = latest.Known
		return nil
	}
	readingMs, model, err := a.scope.Tx.NearestReading(t, a.cutsMs[slice])
	if err != nil {
		return err
	}
	if readingMs == 0 { // every reading has been forgotten
		if len(t.Models) > 0 {
			a.cells.at(slice, t.Models[0]).Known = promptAndGeneration()
		}
		return nil
	}
	blank := a.cells.at(slice, model)
	scan := store.Scan{CutsMs: []int64{readingMs, readingMs + 1}, Fields: ScanFields(a.spec.Fields)}
	return a.scope.Tx.Scan(t, scan, func(i *store.Interval) {
		if i.Model == model && i.EndMs == readingMs {
			blank.Known = i.Known
		}
	})
}

// promptAndGeneration returns the fields that every engine reports.
func promptAndGeneration() store.FieldSet {
	return store.Fields(store.UncachedTokens, store.GenerationTokens)
}
