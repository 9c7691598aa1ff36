package aggregate

import (
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wallclock"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/store"
)

// finalMsOf returns the time up to which no tick can change a target's history.
func (s *Scope) finalMsOf(t *store.Target) (int64, error) {
	switch {
	case t.Retired:
		return s.presentMs(), nil
	case t.Span().LastReadingMs == 0:
		// Its first reading will give it rows, and a part in coverage, from its first attempt on.
		return 0, nil
	case t.FinalMs <= s.NowMs:
		return t.FinalMs, nil
	}
	// The clock was ahead, which `db rewind` will undo. So only the readings before now are final.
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
		if t.IsGateway {
			continue // it adds no usage
		}
		rows := a.table.Rows
		if a.spec.Grouping.Has(ByTarget) {
			rows = rowsByTarget[t.Name]
		}
		finalMs, err := a.scope.finalMsOf(t)
		if err != nil {
			return err
		}
		if a.table.Users != nil {
			finalMs = wallclock.Day(finalMs, a.scope.Zone).FromMs
		}
		isOpen := func(row *Row, grouping Grouping) bool {
			fromMs := max(finalMs, t.Span().FirstAttemptMs)
			open := row.Period.Within(timerange.Range{FromMs: fromMs, UntilMs: row.Period.UntilMs})
			return closed.MsWithin(open) < open.Ms() && a.couldAddTo(row, grouping, t.Name)
		}
		if isOpen(&a.table.Total, Grouping{}) {
			a.table.Total.canChange = true
			a.table.OpenTargets = append(a.table.OpenTargets, t.Name)
		}
		for _, row := range slices.Backward(rows) {
			if row.Period.UntilMs <= finalMs {
				break
			}
			row.canChange = row.canChange || isOpen(row, a.spec.Grouping)
		}
	}
	for _, gateway := range a.gateways {
		a.markRowsOpenToGateway(gateway, closed)
	}
	return nil
}

// markRowsOpenToGateway marks the rows of the days that a gateway has not been read after. Its weights can go to any target.
func (a *aggregator) markRowsOpenToGateway(gateway *store.Target, closed timerange.Union) {
	finalMs := wallclock.Day(min(gateway.Live.LastReadingMs, a.scope.NowMs), a.scope.Zone).FromMs
	for _, row := range append(slices.Clip(a.table.Rows), &a.table.Total) {
		open := row.Period.Within(timerange.Range{FromMs: finalMs, UntilMs: row.Period.UntilMs})
		if closed.MsWithin(open) == open.Ms() {
			continue
		}
		row.canChange = true
		if row == &a.table.Total {
			a.table.OpenTargets = plain.AppendNew(a.table.OpenTargets, gateway.Name)
		}
	}
}

// couldAddTo reports whether usage of a target, of any model, could belong to a row
// that is not by target, or is one of that target.
func (a *aggregator) couldAddTo(row *Row, grouping Grouping, target string) bool {
	if a.table.Users != nil || len(a.scope.Filter.Owners) == 0 && !grouping.dependsOnBilling() {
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
