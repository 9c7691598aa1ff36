package billing

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
)

// ModelOnTarget names one model of one target.
type ModelOnTarget struct{ Target, Model string }

// UnmatchedEntries returns a warning for each entry that has begun and fits none of some models.
func (t *Terms) UnmatchedEntries(models []ModelOnTarget, nowMs int64) []string {
	return append(unmatched("price", t.Prices, models, nowMs), unmatched("owner", t.Owners, models, nowMs)...)
}

func unmatched[E entry](table string, entries []E, models []ModelOnTarget, nowMs int64) (warnings []string) {
	for _, e := range entries {
		m := e.match()
		if m.From.UnixMilli() > nowMs || m.Target+m.Model == "" {
			continue
		}
		if !slices.ContainsFunc(models, func(name ModelOnTarget) bool { return m.fits(name.Target, name.Model) }) {
			warnings = plain.AppendNew(warnings, fmt.Sprintf("the [[%s]] for %s matches nothing that is recorded; "+
				"`tokrec query usage --since all` shows the names", table, m.Describe()))
		}
	}
	return warnings
}

// DisplacedEntries returns a warning for each entry with an exact name that a more specific pattern displaces at a time.
func (t *Terms) DisplacedEntries(models []ModelOnTarget, atMs int64) []string {
	return append(displaced(t, "price", t.Prices, models, atMs), displaced(t, "owner", t.Owners, models, atMs)...)
}

// RepeatedEntries finds where the entry that holds at a time contradicts an earlier one with the same match, which never holds.
func (t *Terms) RepeatedEntries(models []ModelOnTarget, atMs int64) (problems []problem.Problem) {
	for _, name := range models {
		price := inForce(t, t.Prices, name.Target, name.Model, atMs)
		if price != nil && slices.ContainsFunc(t.Prices, func(p Price) bool { return p.equal(price.Match) && p.Rates() != price.Rates() }) {
			problems = append(problems, problem.New(problem.RepeatedPrice, price.Describe()))
		}
		owner := inForce(t, t.Owners, name.Target, name.Model, atMs)
		if owner == nil || owner.Share != nil {
			continue
		}
		for _, other := range partnersOf(t.Owners, owner.Match) {
			if other.Name != owner.Name {
				problems = append(problems, problem.New(problem.RepeatedOwner, strconv.Quote(other.Name), strconv.Quote(owner.Name), owner.Describe()))
			}
		}
	}
	return problems
}

func displaced[E entry](t *Terms, table string, entries []E, models []ModelOnTarget, atMs int64) (warnings []string) {
	for _, name := range models {
		holder := inForce(t, entries, name.Target, name.Model, atMs)
		if holder == nil || !(*holder).match().hasPattern() {
			continue
		}
		wide := (*holder).match()
		for _, e := range entries {
			m := e.match()
			isMoreExact := isExact(m.Target) && !isExact(wide.Target) || isExact(m.Model) && !isExact(wide.Model)
			if isMoreExact && !m.namesUsers() && m.From.UnixMilli() <= atMs && m.fits(name.Target, name.Model) {
				warnings = plain.AppendNew(warnings, fmt.Sprintf("the [[%s]] for %s is displaced by the one for %s; "+
					"if that is not meant, give it both a target and a model", table, m.Describe(), wide.Describe()))
			}
		}
	}
	return warnings
}

func (m Match) hasPattern() bool { return strings.Contains(m.Target+m.Model, "*") }
