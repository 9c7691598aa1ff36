package query

import (
	"slices"

	"github.com/tokrec/tokrec/query/internal/htmlreport"
	"github.com/tokrec/tokrec/query/internal/statement"
)

// statements returns what each owner is charged in the window, whatever owners the request asks for.
func (s *scope) statements() ([]statement.Statement, error) {
	everyOwner := s.withoutPeriods(Owner, Target, Model, ByPrice)
	everyOwner.Filter.Owners = nil
	table, err := everyOwner.aggregate(usageSpec())
	if err != nil {
		return nil, err
	}
	return statement.Of(table), nil
}

// statementsInput returns the statements, and says whether they are the bill of a closed month.
func (s *scope) statementsInput(isFinal bool) (input htmlreport.Statements, err error) {
	if input.All, err = s.statements(); err != nil {
		return input, err
	}
	const mostNamed = 8
	if input.Users, err = s.userShares(mostNamed, Owner); err != nil {
		return input, err
	}
	r := s.request
	input.IsFinal = isFinal
	input.IsNoBill = len(r.Targets)+len(r.Models) > 0 || s.Filter.IsByUser() || r.Prices != nil || r.IncludeProbes
	month := s.Billing.MonthOf(s.Window())
	if month == nil {
		return input, nil
	}
	input.ClosedAt = s.Time(month.ClosedAtMs)
	history, err := readClosings(s.Tx)
	if entries := history[month.Name]; len(entries) > 0 {
		closing := entries[len(entries)-1]
		input.IsForced = closing.Action == Forced
		input.IsWaived = func(target string) bool { return slices.Contains(closing.Waived, month.NameAtClosing(target)) }
		input.Note = closing.Note
	}
	return input, err
}
