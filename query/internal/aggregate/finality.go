package aggregate

import (
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/store"
)

// finality says up to when no tick can change one target's history.
type finality struct {
	// anyModelMs holds for whatever model the target has or may yet have.
	anyModelMs int64
	// byModelMs is set only for a target of format 1, which settled each model of a router
	// by itself. The entry of the empty name holds for the other models.
	byModelMs map[string]int64
}

// untilMs returns the time up to which a model is final. An empty model stands for any.
func (f finality) untilMs(model string) int64 {
	if model == "" || f.byModelMs == nil {
		return f.anyModelMs
	}
	if untilMs, isRouted := f.byModelMs[model]; isRouted {
		return untilMs
	}
	return f.byModelMs[""]
}

func (s *Scope) finalityOf(t *store.Target) (f finality, err error) {
	switch {
	case t.Retired:
		return finality{anyModelMs: s.presentMs()}, nil
	case t.Span().LastReadingMs == 0:
		// Its first reading will give it rows, and a part in coverage, from its first attempt on.
		return finality{}, nil
	case t.FinalMs == 0:
		return s.finalityOfFormat1(t)
	}
	f.anyModelMs, err = s.withoutFuture(t, t.FinalMs)
	return f, err
}

func (s *Scope) finalityOfFormat1(t *store.Target) (finality, error) {
	f := finality{byModelMs: map[string]int64{}}
	for _, settled := range append([]store.Settled{{UntilMs: t.Imported.LastReadingMs}}, t.Settled...) {
		untilMs, err := s.withoutFuture(t, settled.UntilMs)
		if err != nil {
			return f, err
		}
		f.byModelMs[settled.Model] = max(f.byModelMs[settled.Model], untilMs)
	}
	f.anyModelMs = f.byModelMs[""]
	for _, untilMs := range f.byModelMs {
		f.anyModelMs = min(f.anyModelMs, untilMs)
	}
	return f, nil
}

// withoutFuture moves a final time that lies in the future back to the last reading
// that does not. A clock that was ahead settles nothing, since `db rewind` will undo it.
func (s *Scope) withoutFuture(t *store.Target, finalMs int64) (int64, error) {
	if finalMs <= s.NowMs {
		return finalMs, nil
	}
	readingMs, _, err := s.Tx.NearestReading(t, s.NowMs)
	if readingMs > s.NowMs {
		return 0, err
	}
	return readingMs, err
}

// markOpenRows marks the rows that a tick could still change or add to. That
// takes in every target of the scope, also one that has no part in the row so far.
func (a *aggregator) markOpenRows() error {
	closed := a.scope.Billing.ClosedTime()
	// Where rows are by target, each target looks only at its own.
	rowsByTarget := map[string][]*Row{}
	if a.spec.Grouping.Has(ByTarget) {
		for _, row := range a.table.Rows {
			rowsByTarget[row.Target] = append(rowsByTarget[row.Target], row)
		}
	}
	for _, t := range a.scope.Targets {
		rows := a.table.Rows
		if a.spec.Grouping.Has(ByTarget) {
			rows = rowsByTarget[t.Name]
		}
		f, err := a.scope.finalityOf(t)
		if err != nil {
			return err
		}
		isOpen := func(row *Row, grouping Grouping) bool {
			fromMs := max(f.untilMs(row.Model), t.Span().FirstAttemptMs)
			open := row.Period.Within(timerange.Range{FromMs: fromMs, UntilMs: row.Period.UntilMs})
			return closed.MsWithin(open) < open.Ms() && a.couldAddTo(row, grouping, t.Name)
		}
		if isOpen(&a.table.Total, Grouping{}) {
			a.table.Total.canChange = true
			a.table.OpenTargets = append(a.table.OpenTargets, t.Name)
		}
		for _, row := range slices.Backward(rows) {
			if row.Period.UntilMs <= f.anyModelMs {
				break
			}
			row.canChange = row.canChange || isOpen(row, a.spec.Grouping)
		}
	}
	return nil
}

// couldAddTo reports whether usage of a target, of any model, could belong to a row
// that is not by target, or is one of that target.
func (a *aggregator) couldAddTo(row *Row, grouping Grouping, target string) bool {
	if len(a.scope.Filter.Owners) == 0 && !grouping.dependsOnBilling() {
		return true
	}
	last := timerange.IndexAt(a.tariffCutsMs, row.Period.UntilMs-1)
	for _, atMs := range a.tariffCutsMs[timerange.IndexAt(a.tariffCutsMs, row.Period.FromMs) : last+1] {
		tariffs := []billing.Tariff{a.scope.Billing.At(target, row.Model, atMs)}
		if !grouping.Has(ByModel) {
			tariffs = a.scope.Billing.Possible(target, atMs)
		}
		for _, tariff := range tariffs {
			for _, share := range a.scope.keptShares(tariff) {
				if grouping.keyOf(Key{Owner: share.Owner, Target: target, Model: row.Model, Price: tariff.Price.Rates()}) == *row.Key {
					return true
				}
			}
		}
	}
	return false
}
