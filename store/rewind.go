package store

import (
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/spread"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store/internal/codec"
)

// Rewind moves a target's timestamps that lie after nowMs to even steps between
// its last earlier one and nowMs, keeping their order and all counts. It is the
// one operation that can move FinalMs back. It returns the mapping, or nil if
// there was nothing to move. The caller saves the target.
func (tx *Tx) Rewind(t *Target, nowMs int64) (func(int64) int64, error) {
	// FinalMs alone is in the future if the target was retired under a wrong clock.
	if t.Span().LastAttemptMs <= nowMs && t.FinalMs <= nowMs+ClockSlack.Milliseconds() {
		return nil, nil
	}
	plan, err := tx.planRewind(t, nowMs)
	if err != nil {
		return nil, err
	}
	plan.moveRecord(t)
	err = tx.RelabelWeights(timerange.Range{FromMs: max(nowMs, tx.ClosedUntilMs()), UntilMs: math.MaxInt64}, func(k *WeightKey) {
		if k.Gateway == t.Name && k.FromMs > nowMs {
			k.FromMs = min(max(plan.pastMs, tx.ClosedUntilMs()), nowMs-1)
			k.UntilMs = nowMs
		}
	})
	if err != nil {
		return nil, err
	}
	return plan.move, tx.rewrite(t, nowMs, func(kind seriesKind, table *codec.Table) {
		table.DropRows(func(row int) bool {
			wasInFuture := table.EndsMs[row] > nowMs
			table.StartsMs[row] = plan.move(table.StartsMs[row])
			table.EndsMs[row] = plan.move(table.EndsMs[row])
			// The clock's jump was recorded as a gap, and no longer is one.
			isGap := kind == eventSeries && table.Text(row, eventKindColumn) == string(Gap)
			return wasInFuture && isGap && !Overdue(table.EndsMs[row]-table.StartsMs[row], t.UsualGapMs)
		})
	})
}

// rewindPlan spreads the times in futureMs, which ascend, evenly over (pastMs, nowMs].
type rewindPlan struct {
	pastMs, nowMs int64
	futureMs      []int64
}

func (tx *Tx) planRewind(t *Target, nowMs int64) (rewindPlan, error) {
	lastMs := max(t.Span().LastAttemptMs, nowMs+1)
	plan := rewindPlan{nowMs: nowMs, futureMs: []int64{lastMs}}
	note := func(table *codec.Table) error {
		for _, timeMs := range slices.Concat(table.StartsMs, table.EndsMs) {
			if timeMs > nowMs {
				plan.futureMs = append(plan.futureMs, timeMs)
			} else {
				plan.pastMs = max(plan.pastMs, timeMs)
			}
		}
		return nil
	}
	for i := range t.series {
		if err := tx.walkTables(t.Name, &t.series[i], 0, math.MaxInt64, note); err != nil {
			return rewindPlan{}, err
		}
	}
	slices.Sort(plan.futureMs)
	plan.futureMs = slices.Compact(plan.futureMs)
	if plan.pastMs == 0 {
		// The clock was ahead from the start, so the history keeps its length.
		lengthMs := lastMs - plan.futureMs[0]
		plan.pastMs = max(nowMs-lengthMs-int64(len(plan.futureMs)), 1)
	}
	return plan, nil
}

// step returns the time to which the first count future times have been spread.
func (p rewindPlan) step(count int) int64 {
	return p.pastMs + spread.Before(p.nowMs-p.pastMs, 0, int64(len(p.futureMs)), int64(count))
}

// move maps a time to its new place. A time between two stored ones goes with the later.
func (p rewindPlan) move(timeMs int64) int64 {
	if timeMs <= p.nowMs {
		return timeMs
	}
	earlier, _ := slices.BinarySearch(p.futureMs, timeMs)
	return p.step(earlier + 1)
}

// moveFinal maps FinalMs. It goes with the earlier of two stored times, so that no row becomes final by a rewind.
func (p rewindPlan) moveFinal(finalMs int64) int64 {
	if finalMs <= p.pastMs {
		return finalMs
	}
	notLater, _ := slices.BinarySearch(p.futureMs, finalMs+1)
	return p.step(notLater)
}

// moveRecord moves the times in a target's own record.
func (p rewindPlan) moveRecord(t *Target) {
	for _, span := range []*Span{&t.Live, &t.Imported} {
		*span = Span{p.move(span.FirstAttemptMs), p.move(span.LastAttemptMs), p.move(span.FirstCountedMs), p.move(span.LastReadingMs)}
	}
	for _, events := range []*[]Event{&t.Pending, &t.ImportedPending} {
		*events = slices.Clone(*events)
		for i, e := range *events {
			(*events)[i].FromMs = p.move(e.FromMs)
			(*events)[i].UntilMs = p.move(e.UntilMs)
		}
	}
	t.Stalls = nil // the next readings find a hang again
	t.Problems = slices.Clone(t.Problems)
	for i, c := range t.Problems {
		t.Problems[i].FromMs = p.move(c.FromMs)
		t.Problems[i].UntilMs = p.move(c.UntilMs)
	}
	t.FinalMs = p.moveFinal(t.FinalMs)
	t.LastTickMs = min(t.LastTickMs, p.nowMs)
	if t.UsualGapMs > p.nowMs-t.Span().FirstAttemptMs {
		t.UsualGapMs = 0 // it was learnt from the clock's jump
	}
}
