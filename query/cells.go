package query

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// cell is what one model of one target has in one slice.
type cell struct {
	model string
	tally.Sum
	// estimated are the tokens from intervals cut by the row's edges, and atWindow those cut by the window's.
	estimated, atWindow int64
	// flows are the intervals that begin in the slice, or in no earlier one of the window.
	// carried are those that an earlier row has too.
	flows, carried []tally.Flow
	lastEndMs      int64
}

// cells holds one target's cells at a time.
type cells struct {
	bySlice [][]*cell
	spare   []*cell
}

func (c *cells) at(slice int, model string) *cell {
	for _, present := range c.bySlice[slice] {
		if present.model == model {
			return present
		}
	}
	if len(c.spare) == 0 {
		c.spare = append(c.spare, &cell{})
	}
	added := c.spare[len(c.spare)-1]
	*added = cell{model: model}
	c.spare, c.bySlice[slice] = c.spare[:len(c.spare)-1], append(c.bySlice[slice], added)
	return added
}

// clear makes way for the next target.
func (c *cells) clear() {
	for slice, present := range c.bySlice {
		c.spare, c.bySlice[slice] = append(c.spare, present...), present[:0]
	}
}

// scanFields adds to what a report needs the fields that every row is made of.
func scanFields(fields store.FieldSet) store.FieldSet {
	fields |= store.Fields(store.UncachedTokens, store.CachedTokens, store.GenerationTokens, store.Restarts)
	for f := store.UncachedTokens; f <= store.DecodeMs; f++ {
		if ofProbes, _ := f.OfProbes(); fields.Has(f) {
			fields |= store.Fields(ofProbes)
		}
	}
	return fields
}

func (g *grid) readCells(r *reader) error {
	t := r.target
	r.cells.clear()
	scan := store.Scan{CutsMs: g.cutsMs, Fields: scanFields(g.fields), Metrics: g.metrics, Singly: g.peak != 0}
	return r.tx.Scan(t, scan, func(i *store.Interval) {
		// An interval's counts lie before its end, and its reading at its end.
		first, last := indexAt(g.cutsMs, i.StartMs), indexAt(g.cutsMs, max(i.StartMs, i.EndMs-1))
		cutByWindow := i.StartMs < g.sinceMs || i.EndMs > g.untilMs
		cutByRow := cutByWindow || g.changesRow(first, last, t.Name, i.Model)
		if i.EndMs == g.cutsMs[0] && i.StartMs < i.EndMs {
			last = -1
		}
		if last+2 < len(g.cutsMs) && i.EndMs == g.cutsMs[last+1] && (i.Values[store.Restarts] > 0 || g.fields.Has(store.Running)) {
			last++
		}
		for slice := first; slice <= last; slice++ {
			c := r.cells.at(slice, i.Model)
			part := c.Add(i, g.cutsMs[slice], g.cutsMs[slice+1], g.IncludeProbes)
			if c.lastEndMs = max(c.lastEndMs, i.EndMs); cutByRow {
				c.estimated += part.Tokens()
			}
			if cutByWindow {
				c.atWindow += part.Tokens()
			}
			switch flow := g.flowOf(i); {
			case flow.Count == 0 || i.StartMs < i.EndMs && i.EndMs == g.cutsMs[slice]:
			case slice == first:
				c.flows = append(c.flows, flow)
			case g.changesRow(slice-1, slice, t.Name, i.Model):
				c.carried = append(c.carried, flow)
			}
		}
	})
}

func (g *grid) changesRow(first, last int, target, model string) bool {
	for slice := first; slice < last; slice++ {
		if g.keyOf(slice, target, model) != g.keyOf(slice+1, target, model) {
			return true
		}
	}
	return false
}

func (g *grid) flowOf(i *store.Interval) tally.Flow {
	flow := tally.Flow{StartMs: i.StartMs, EndMs: i.EndMs, Count: i.Values[g.peak]}
	if ofProbes, ok := g.peak.OfProbes(); ok && g.IncludeProbes {
		flow.Count += i.Values[ofProbes]
	}
	return flow
}

// blankCell returns zeros under the model that the target was last known to serve.
func (g *grid) blankCell(tx *store.Tx, t *store.Target, atMs int64, earlier []*cell) (*cell, error) {
	if len(earlier) > 0 {
		last := slices.MaxFunc(earlier, func(a, b *cell) int { return cmp.Compare(a.lastEndMs, b.lastEndMs) })
		return &cell{model: last.model, Sum: tally.Sum{Known: last.Known}}, nil
	}
	readingMs, model, err := tx.NearestReading(t, atMs)
	if err != nil || readingMs == 0 && len(t.Models) == 0 {
		return nil, err
	}
	if readingMs == 0 { // every reading has been forgotten
		return &cell{model: t.Models[0], Sum: tally.Sum{Known: store.Fields(store.UncachedTokens, store.GenerationTokens)}}, nil
	}
	blank := &cell{model: model}
	return blank, tx.Scan(t, store.Scan{CutsMs: []int64{readingMs, readingMs + 1}, Fields: scanFields(g.fields)}, func(i *store.Interval) {
		if i.Model == model && i.EndMs == readingMs {
			blank.Known = i.Known
		}
	})
}
