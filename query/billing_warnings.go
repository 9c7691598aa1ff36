package query

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/users"
	"github.com/tokrec/tokrec/store"
)

// billingWarnings says what looks wrong with the prices and owners that a table was made with.
func (s *scope) billingWarnings(table *aggregate.Table) ([]string, error) {
	problems := s.repeatedEntries(table)
	if table.HasMixedCurrencies() {
		problems = append(problems, problem.New(problem.MixedCurrencies))
	}
	entries, err := s.entryWarnings(table)
	if err != nil {
		return nil, err
	}
	ofUsers, err := s.unknownUserWarnings(table)
	if err != nil {
		return nil, err
	}
	closed, err := s.closedMonthWarnings()
	return slices.Concat(notes.Unpriced(table), problem.Lines(problems), entries, ofUsers, closed), err
}

// unknownUserWarnings names the current owners whose user or team no weight has ever had, as when it is mistyped.
func (s *scope) unknownUserWarnings(table *aggregate.Table) (warnings []string, err error) {
	if table.Users == nil || len(table.Users.Seen) == 0 || len(s.openTariffsMs()) == 0 {
		return nil, nil
	}
	unknown := s.Billing.Current.OwnersOfUsers(s.NowMs)
	checked := map[users.Who]bool{}
	check := func(who users.Who) {
		if !checked[who] {
			checked[who] = true
			unknown = slices.DeleteFunc(unknown, func(o billing.Owner) bool { return o.FitsUser(who.User, who.Team) })
		}
	}
	for _, who := range table.Users.Seen {
		check(who)
	}
	if len(unknown) > 0 {
		err = s.Tx.EachWeight(timerange.Range{UntilMs: math.MaxInt64}, func(w *store.Weight) { check(users.Who{User: w.User, Team: w.Team}) })
	}
	for _, owner := range unknown {
		warnings = plain.AppendNew(warnings, fmt.Sprintf("the [[owner]] for %s matches nobody that a gateway has shown; "+
			"`tokrec query usage --since all --by team,user` shows the names", owner.Describe()))
	}
	return warnings, err
}

// openTariffsMs returns the times, up to the present, at which a tariff of the current terms begins in the window.
func (s *scope) openTariffsMs() []int64 {
	closed := s.Billing.ClosedTime()
	return slices.DeleteFunc(append(s.Billing.ChangesMs(s.Window()), s.SinceMs), func(atMs int64) bool {
		return atMs > s.NowMs || closed.MsWithin(timerange.Range{FromMs: atMs, UntilMs: atMs + 1}) > 0
	})
}

func modelsOf(table *aggregate.Table) (models []billing.ModelOnTarget) {
	for _, part := range table.Targets {
		for _, model := range part.Models {
			models = append(models, billing.ModelOnTarget{Target: part.Target.Name, Model: model})
		}
	}
	return models
}

// repeatedEntries finds the current entries that contradict each other for a model of the table.
func (s *scope) repeatedEntries(table *aggregate.Table) (problems []problem.Problem) {
	for _, atMs := range s.openTariffsMs() {
		problems = append(problems, s.Billing.Current.RepeatedEntries(modelsOf(table), atMs)...)
	}
	return problems
}

// entryWarnings names the current entries that match nothing, or that another displaces.
func (s *scope) entryWarnings(table *aggregate.Table) (warnings []string, _ error) {
	terms := &s.Billing.Current
	shown := modelsOf(table)
	timesMs := s.openTariffsMs()
	if len(shown) == 0 || len(timesMs) == 0 {
		return nil, nil
	}
	for _, atMs := range timesMs {
		for _, warning := range terms.DisplacedEntries(shown, atMs) {
			warnings = plain.AppendNew(warnings, warning)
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
		err = s.Tx.Scan(t, store.Scan{CutsMs: []int64{0, math.MaxInt64}}, func(i *store.Interval) { models = plain.AppendNew(models, i.Model) })
		if err != nil {
			return nil, err
		}
		for _, model := range models {
			all = append(all, billing.ModelOnTarget{Target: name, Model: model})
		}
	}
	return all, nil
}

// closedMonthWarnings names the closed months whose cost is unknown, and those for which the config would give another bill.
func (s *scope) closedMonthWarnings() (warnings []string, _ error) {
	var unknown, outdated []string
	for _, month := range s.Billing.Closed {
		if month.HasUnknownCost && s.request.Prices == nil {
			unknown = append(unknown, month.Name)
		}
		during := month.Within(s.Window())
		wouldChange, err := s.between(during.FromMs, during.UntilMs).wouldChangeIfReopened()
		if err != nil {
			return nil, err
		}
		if wouldChange {
			outdated = append(outdated, month.Name)
		}
	}
	if len(unknown) > 0 {
		warnings = append(warnings, plain.List(unknown)+": closed with --force although the cost is unknown; `tokrec close --list` says why")
	}
	if len(outdated) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s: closed with prices and owners that still hold, though the config would now give "+
			"another bill; to use the config's, run `tokrec close --reopen %s`", plain.List(outdated), outdated[0]))
	}
	return warnings, nil
}

// wouldChangeIfReopened reports whether the current prices, owners and names give an owner another bill for a window in a closed month.
func (s *scope) wouldChangeIfReopened() (bool, error) {
	month := s.Billing.MonthOf(s.Window())
	isRenamed := func(t *store.Target) bool { return month.NameAtClosing(t.Name) != t.Name }
	if month == nil || month.Terms.Equal(s.Billing.Current) && !slices.ContainsFunc(s.Targets, isRenamed) {
		return false, nil
	}
	asClosed, err := s.charges()
	if err != nil {
		return false, err
	}
	reopened := *s
	reopened.Billing.Closed = nil
	asConfigured, err := reopened.charges()
	isShown := func(move Move) bool { return wildcard.MatchAny(s.Filter.Owners, move.After.Owner) }
	return slices.ContainsFunc(movesBetween(asClosed, asConfigured), isShown), err
}
