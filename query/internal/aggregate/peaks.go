package aggregate

import (
	"cmp"
	"time"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// findPeaks gives the rows and the total the rate of their busiest minute.
//
// A minute's count adds up all of a row's targets, so their intervals must be in
// memory together. They are read for one stretch of time after another, so that
// memory does not grow with the window.
func (a *aggregator) findPeaks() error {
	if a.spec.Peak == 0 {
		return nil
	}
	whole := timerange.Range{FromMs: a.cutsMs[0], UntilMs: a.cutsMs[len(a.cutsMs)-1]}
	lengthMs := a.stretchMs()
	finder := peakFinder{aggregator: a}
	lastMs := min(whole.UntilMs-1, a.scope.Attempts.LastAttemptMs)
	for fromMs := max(whole.FromMs, a.scope.Attempts.FirstAttemptMs); fromMs <= lastMs; fromMs += lengthMs {
		// Stretches overlap, so that every minute lies wholly in one.
		stretch := timerange.Range{FromMs: fromMs, UntilMs: fromMs + lengthMs + tally.PeakWindowMs}.Within(whole)
		for _, part := range a.table.Targets {
			if err := finder.gather(part.Target, stretch); err != nil {
				return err
			}
		}
		finder.settle()
	}
	return nil
}

// stretchMs returns a length of time in which the table's targets have about as many intervals as should be in memory.
func (a *aggregator) stretchMs() int64 {
	const wantedIntervals = 50_000
	var intervalsPerMs float64
	for _, part := range a.table.Targets {
		intervalsPerMs += 1 / float64(cmp.Or(part.Target.UsualGapMs, time.Minute.Milliseconds()))
	}
	const shortest, longest = time.Hour, 30 * 24 * time.Hour
	return int64(min(max(wantedIntervals/intervalsPerMs, float64(shortest.Milliseconds())), float64(longest.Milliseconds())))
}

// peakFinder gathers one stretch's intervals in the rows that they belong to.
type peakFinder struct {
	*aggregator
	// rows are those that hold any.
	rows []*Row
}

func (f *peakFinder) gather(t *store.Target, stretch timerange.Range) error {
	counted := store.Fields(f.spec.Peak)
	if ofProbes, ok := f.spec.Peak.OfProbes(); ok && f.spec.IncludeProbes {
		counted |= store.Fields(ofProbes)
	}
	// Most intervals have the model and the slice of the one before, and so its placement.
	var p *placement
	var placedModel string
	var placedSlice int
	scan := store.Scan{CutsMs: []int64{stretch.FromMs, stretch.UntilMs}, Fields: counted | store.Fields(store.EstimatedTokens), Singly: true}
	return f.scope.Tx.Scan(t, scan, func(i *store.Interval) {
		flow := tally.Flow{StartMs: i.StartMs, EndMs: i.EndMs}
		for field := range counted.All() {
			flow.Count += i.Values[field]
		}
		endsAtWindowStart := i.StartMs < i.EndMs && i.EndMs == f.cutsMs[0]
		if flow.Count == 0 || endsAtWindowStart || tally.IsUndated(i) {
			return
		}
		first := timerange.IndexAt(f.cutsMs, i.StartMs)
		last := timerange.IndexAt(f.cutsMs, max(i.StartMs, i.EndMs-1))
		for slice := first; slice <= last; slice++ {
			if p == nil || i.Model != placedModel || slice != placedSlice {
				p = f.placementAt(t.Name, i.Model, f.cutsMs[slice])
				placedModel = i.Model
				placedSlice = slice
			}
			if slice == first && len(p.destinations) > 0 {
				f.add(&f.table.Total, flow, p.kept)
			}
			if slice == first || f.changesRow(slice-1, slice, t.Name, i.Model) {
				for _, d := range p.destinations {
					f.add(f.rowOf(d.group, f.periodOf(slice)), flow, d.portion)
				}
			}
		}
	})
}

func (f *peakFinder) add(row *Row, flow tally.Flow, portion billing.Portion) {
	if row.flows == nil {
		f.rows = append(f.rows, row)
	}
	flow.Count = portion.Count(flow.Count)
	row.flows = append(row.flows, flow)
}

// settle raises the rows' peaks to those of the stretch, and frees its intervals.
func (f *peakFinder) settle() {
	for _, row := range f.rows {
		row.peakPerSecond = tally.RaisePeak(row.peakPerSecond, row.flows)
		row.flows = nil
	}
	f.rows = f.rows[:0]
}
