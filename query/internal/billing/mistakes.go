package billing

import (
	"fmt"
	"slices"
	"strings"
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
			warnings = appendNew(warnings, fmt.Sprintf("the [[%s]] for %s matches nothing that is recorded; "+
				"`tokrec query usage --since all` shows the names", table, m.Describe()))
		}
	}
	return warnings
}

// DisplacedEntries returns a warning for each entry that names a model or its target
// exactly, but does not hold for it at a time because an entry with a pattern does.
func (t *Terms) DisplacedEntries(models []ModelOnTarget, atMs int64) []string {
	return append(displaced("price", t.Prices, models, atMs), displaced("owner", t.Owners, models, atMs)...)
}

func displaced[E entry](table string, entries []E, models []ModelOnTarget, atMs int64) (warnings []string) {
	for _, name := range models {
		holder := inForce(entries, name.Target, name.Model, atMs)
		if holder == nil || !(*holder).match().hasPattern() {
			continue
		}
		wide := (*holder).match()
		for _, e := range entries {
			m := e.match()
			isMoreExact := isExact(m.Target) && !isExact(wide.Target) || isExact(m.Model) && !isExact(wide.Model)
			if isMoreExact && m.From.UnixMilli() <= atMs && m.fits(name.Target, name.Model) {
				warnings = appendNew(warnings, fmt.Sprintf("the [[%s]] for %s is displaced by the one for %s; "+
					"if that is not meant, give it both a target and a model, and list it later", table, m.Describe(), wide.Describe()))
			}
		}
	}
	return warnings
}

func (m Match) hasPattern() bool { return strings.Contains(m.Target+m.Model, "*") }

func isExact(name string) bool { return name != "" && !strings.Contains(name, "*") }

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
