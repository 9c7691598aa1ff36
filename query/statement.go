package query

import (
	"github.com/tokrec/tokrec/query/internal/page"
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

// standing says whether the window's statements are the bill of a closed month.
func (s *scope) standing(isFinal bool) page.Figure {
	figure := page.Figure{Label: "The month is", Value: "open", Detail: "the amounts can still change", Flagged: true}
	month := s.Billing.MonthOf(s.Window())
	r := s.request
	switch {
	case len(r.Targets)+len(r.Models) > 0 || r.Prices != nil || r.IncludeProbes:
		return page.Figure{Label: "This is", Value: "no bill", Detail: "it was made with a filter, other prices or probes", Flagged: true}
	case month != nil:
		return page.Figure{Label: figure.Label, Value: "closed", Detail: "since " + s.Time(month.ClosedAtMs).Format("2 January 2006")}
	case isFinal:
		figure.Detail = "usage is final, but prices and owners can still change"
	}
	return figure
}
