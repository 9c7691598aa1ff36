package query

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/store"
)

const mixedCurrencies = "the window has costs in several currencies, which are not added up; ask for one month at a time"

// billingWarnings says what looks wrong with the prices and owners that a table was made with.
func (s *scope) billingWarnings(table *aggregate.Table) ([]string, error) {
	warnings := notes.Unpriced(table)
	if table.HasMixedCurrencies() {
		warnings = append(warnings, mixedCurrencies)
	}
	entries, err := s.entryWarnings(table)
	if err != nil {
		return nil, err
	}
	closed, err := s.closedMonthWarnings()
	return slices.Concat(warnings, entries, closed), err
}

// entryWarnings names the current entries that match nothing, or that another displaces.
func (s *scope) entryWarnings(table *aggregate.Table) ([]string, error) {
	terms := &s.Billing.Current
	if len(table.Rows) == 0 || !slices.Contains(s.Billing.During(s.Window()), terms) {
		return nil, nil
	}
	var shown []billing.ModelOnTarget
	for _, part := range table.Targets {
		for _, model := range part.Models {
			shown = append(shown, billing.ModelOnTarget{Target: part.Target.Name, Model: model})
		}
	}
	var warnings []string
	for _, atMs := range append(s.Billing.ChangesMs(s.Window()), s.SinceMs) {
		if atMs > s.NowMs {
			continue
		}
		for _, warning := range terms.DisplacedEntries(shown, atMs) {
			warnings = appendNew(warnings, warning)
		}
	}
	if len(terms.UnmatchedEntries(shown, s.NowMs)) == 0 {
		return warnings, nil
	}
	// An entry may be for a model outside this window or filter.
	all, err := s.everyModel()
	if _, isDamaged := errors.AsType[*store.Damage](err); isDamaged {
		return warnings, nil // the damage lies outside the report, which stands
	}
	return append(warnings, terms.UnmatchedEntries(all, s.NowMs)...), err
}

// everyModel returns each model that the ledger has ever had, and each target with an empty model.
func (s *scope) everyModel() (all []billing.ModelOnTarget, _ error) {
	for _, name := range s.Tx.Names() {
		t, err := s.Tx.Target(name)
		if err != nil {
			return nil, err
		}
		models := append([]string{""}, t.Models...)
		err = s.Tx.Scan(t, store.Scan{CutsMs: []int64{0, math.MaxInt64}}, func(i *store.Interval) { models = appendNew(models, i.Model) })
		if err != nil {
			return nil, err
		}
		for _, model := range models {
			all = append(all, billing.ModelOnTarget{Target: name, Model: model})
		}
	}
	return all, nil
}

// closedMonthWarnings names the closed months for which the current prices, owners and names would give another bill.
func (s *scope) closedMonthWarnings() (warnings []string, _ error) {
	for _, month := range s.Billing.Closed {
		closed := s.withoutPeriods(Owner, Target, Model)
		during := month.Within(s.Window())
		closed.SinceMs, closed.UntilMs = during.FromMs, during.UntilMs
		asClosed, err := closed.aggregate(usageSpec())
		if err != nil {
			return nil, err
		}
		reopened := *closed
		reopened.Billing.Closed = nil
		asConfigured, err := reopened.aggregate(usageSpec())
		if err != nil {
			return nil, err
		}
		if !slices.Equal(billLines(asClosed), billLines(asConfigured)) {
			warnings = append(warnings, fmt.Sprintf("%s is closed, and keeps its prices and owners, though the config would now give "+
				"another bill; to use the config's, run `tokrec close --reopen %[1]s`", month.Name))
		}
	}
	return warnings, nil
}

// billLine is what an owner has used of one model, and is charged for it.
type billLine struct {
	key    aggregate.Key
	tokens int64
	cost   string
}

// billLines leaves out the rows that have neither tokens nor cost.
func billLines(table *aggregate.Table) (lines []billLine) {
	for _, row := range table.Rows {
		line := billLine{key: *row.Key, tokens: row.Tokens()}
		if cost := row.Cost(); cost != nil && !cost.IsZero() {
			line.cost = cost.String() + " " + row.Currency()
		}
		if line.tokens > 0 || line.cost != "" {
			lines = append(lines, line)
		}
	}
	return lines
}
