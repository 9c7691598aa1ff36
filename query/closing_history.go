package query

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
)

// Action is what was done to a month.
type Action string

// The actions. Forced is a closing in spite of problems that no waiver covered.
const (
	Closed   Action = "closed"
	Forced   Action = "forced"
	Reopened Action = "reopened"
)

// Closing is one entry in the history of a month. It is stored as JSON, so the tags are part of the file's format.
type Closing struct {
	Month  string `json:"month"`
	AtMs   int64  `json:"at_ms"`
	Action Action `json:"action"`
	// Waived names the targets that needed a waiver, and Problems are those that were waived or overridden.
	Waived   []string `json:"waived,omitempty"`
	Problems []string `json:"problems,omitempty"`
	Note     string   `json:"note,omitempty"`
	// MinCoverage is nil unless it was lowered.
	MinCoverage *float64 `json:"min_coverage,omitempty"`
	// Charges are the owners' just afterwards. They are nil if they could not be read.
	Charges []Charge `json:"charges"`
	// Moved is what has changed since the month's entry before.
	Moved []Move `json:"-"`
}

// Charge is the total of an owner's statement.
type Charge struct {
	Owner  string `json:"owner"`
	Tokens int64  `json:"tokens"`
	// Cost is nil if it is unknown.
	Cost     *decimal.Decimal `json:"cost"`
	Currency string           `json:"currency"`
}

// String gives the cost and the tokens.
func (c Charge) String() string {
	tokens := plain.Count(c.Tokens, "token")
	switch {
	case c.Tokens == 0 && (c.Cost == nil || c.Cost.IsZero()):
		return "nothing"
	case c.Cost == nil:
		return tokens + " of unknown cost"
	}
	return plain.Grouped(c.Cost.StringFixed(2)) + " " + c.Currency + " for " + tokens
}

// Move is a change in one owner's charge.
type Move struct {
	Before Charge `json:"before"`
	After  Charge `json:"after"`
}

func (m Move) String() string {
	return fmt.Sprintf("%s had %s, and now has %s", cmp.Or(m.After.Owner, "no owner"), m.Before, m.After)
}

// HasUnknownCost reports whether the month was closed although the cost of some usage was unknown.
func (c Closing) HasUnknownCost() bool {
	return c.Action != Reopened && slices.ContainsFunc(c.Charges, func(charge Charge) bool { return charge.Cost == nil })
}

func (c Closing) store(tx *store.Tx) error {
	record, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return tx.AppendClosings(record)
}

// readClosings returns the history of each month, by its name.
func readClosings(tx *store.Tx) (map[string][]Closing, error) {
	records, err := tx.Closings()
	history := map[string][]Closing{}
	for _, record := range records {
		var entry Closing
		if err := json.Unmarshal(record, &entry); err != nil {
			return nil, fmt.Errorf("the history of closed months cannot be read: %w", err)
		}
		earlier := history[entry.Month]
		if len(earlier) > 0 {
			entry.Moved = movesBetween(earlier[len(earlier)-1].Charges, entry.Charges)
		}
		history[entry.Month] = append(earlier, entry)
	}
	return history, err
}

// recordFormerClosing gives a month that was closed before format 3 the first entry of its history.
func (s *scope) recordFormerClosing(name string, charges []Charge) error {
	month := s.Billing.MonthOf(s.Window())
	if month == nil || month.Rules != 0 {
		return nil
	}
	return Closing{Month: name, AtMs: month.ClosedAtMs, Action: Closed, Charges: charges}.store(s.Tx)
}

// charges returns the totals of the window's statements.
func (s *scope) charges() ([]Charge, error) {
	statements, err := s.statements()
	if err != nil {
		return nil, err
	}
	charges := []Charge{}
	for _, statement := range statements {
		charges = append(charges, Charge{statement.Owner, statement.Tokens, statement.Total, s.Billing.Currency(s.Window())})
	}
	return charges, nil
}

// movesBetween returns the charges that differ, or none if either list is unknown.
func movesBetween(before, after []Charge) (moves []Move) {
	if before == nil || after == nil {
		return nil
	}
	var owners []string
	for _, charge := range slices.Concat(before, after) {
		owners = plain.AppendNew(owners, charge.Owner)
	}
	for _, owner := range owners {
		if move := (Move{chargeOf(owner, before), chargeOf(owner, after)}); move.Before.String() != move.After.String() {
			moves = append(moves, move)
		}
	}
	return moves
}

// chargeOf returns a charge of nothing for an owner that has none.
func chargeOf(owner string, charges []Charge) Charge {
	nothing := Charge{Owner: owner, Cost: &decimal.Decimal{}}
	for _, charge := range charges {
		if charge.Owner == owner {
			return charge
		}
		nothing.Currency = charge.Currency
	}
	return nothing
}
