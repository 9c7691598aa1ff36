package query

import (
	"slices"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// addTarget folds one target's cells into the rows and the total.
func (g *grid) addTarget(read *reader) error {
	t, tr := read.target, read.trust
	if g.probes {
		if err := g.addProbes(read.tx, t); err != nil {
			return err
		}
	}
	attempts := t.Span()
	if attempts.LastReadingMs == 0 {
		return nil
	}

	lastMs := g.spanEndMs(t)
	var earlier []*cell
	var lacking store.FieldSet
	all, members := read.cells.bySlice, make(members, len(g.edgesMs))
	for slice, present := range all {
		stretch := g.slice(slice)
		if len(present) == 0 && (stretch.UntilMs <= attempts.FirstAttemptMs || stretch.FromMs >= lastMs) {
			continue
		}
		if len(present) == 0 {
			blank, err := g.blankCell(read.tx, t, stretch.FromMs, earlier)
			if err != nil {
				return err
			}
			if blank != nil {
				*read.cells.at(slice, blank.model) = *blank
			}
		}
		earlier = all[slice]
		// A router's model that could not be read has a row too.
		for model, holes := range tr.holes {
			if model != "" && len(holes.Touching(stretch)) > 0 {
				read.cells.at(slice, model).Known |= store.Fields(store.UncachedTokens, store.GenerationTokens)
			}
		}
		for _, c := range all[slice] {
			if passes(g.Models, c.model) {
				g.addCell(t, slice, c, members)
				lacking |= c.Lacking
			}
		}
		if len(g.rows) > maxRows {
			return errTooManyRows()
		}
	}
	for r, models := range members {
		g.addTrust(t, &tr, r, models)
	}
	if len(members) > 0 {
		g.facts.note(g.scope, t, read.events)
		g.facts.noteLacking(t.Name, lacking)
	}
	if !g.hasPeriods() {
		g.memberships = append(g.memberships, membership{t, tr, members})
	}
	return nil
}

// members holds the models that one target has in each row, the total among them.
type members map[*row][]string

// membership is one target's part in the rows.
type membership struct {
	target *store.Target
	trust
	members members
}

func (g *grid) addCell(t *store.Target, slice int, c *cell, members members) {
	own := g.rowOf(slice, t.Name, c.model)
	own.flows = append(own.flows, c.carried...)
	own.estimated += c.estimated
	g.total.estimated += c.atWindow

	cost, priced := decimal.Decimal{}, true
	if g.cost && len(g.Billing.Prices) > 0 {
		if cost, priced = inForce(g.Billing.Prices, t.Name, c.model, g.cutsMs[slice]).cost(&c.Sum); !priced {
			g.facts.unpriced = appendNew(g.facts.unpriced, nameOf(t.Name, c.model))
		}
	}
	if own.Owner == "" && g.byOwner && c.Tokens() > 0 {
		g.facts.unowned = appendNew(g.facts.unowned, nameOf(t.Name, c.model))
	}
	for _, r := range []*row{own, &g.total} {
		members[r] = appendNew(members[r], c.model)
		r.Merge(&c.Sum)
		r.flows, r.unpriced = append(r.flows, c.flows...), r.unpriced || !priced
		if !cost.IsZero() {
			r.cost = r.cost.Add(cost)
		}
	}
}

// addTrust weighs a target once in a row, however many of its models are in it.
// The row's time is its whole period, less what belongs to another owner.
func (g *grid) addTrust(t *store.Target, tr *trust, r *row, models []string) {
	period := r.period()
	r.attempts = r.attempts.Hull(tally.Stretch{FromMs: t.Span().FirstAttemptMs, UntilMs: t.Span().LastAttemptMs})
	r.targets++
	for _, model := range models {
		r.open = r.open || !tr.isFinal(model, period.UntilMs)
	}
	observe := func(stretch tally.Stretch, models []string) {
		spanMs, coveredMs := tr.observed(stretch, models)
		r.spanMs, r.coveredMs = r.spanMs+spanMs, r.coveredMs+coveredMs
	}
	if r == &g.total || !g.byOwner {
		observe(period, models)
		return
	}
	for slice := indexAt(g.cutsMs, period.FromMs); slice+1 < len(g.cutsMs) && g.cutsMs[slice] < period.UntilMs; slice++ {
		owned := slices.DeleteFunc(slices.Clone(models), func(model string) bool {
			return g.Billing.ownerOf(t.Name, model, g.cutsMs[slice]) != r.Owner
		})
		if len(owned) > 0 {
			observe(g.slice(slice), owned)
		}
	}
}

func (g *grid) addProbes(tx *store.Tx, t *store.Target) error {
	probes, err := tx.Probes(t, g.cutsMs[0], g.cutsMs[len(g.cutsMs)-1])
	for i := range probes {
		if p := &probes[i]; passes(g.Models, p.Model) {
			r := g.rowOf(indexAt(g.cutsMs, p.AtMs), t.Name, p.Model)
			r.probes = append(r.probes, p)
			if t.Span().LastReadingMs != 0 {
				g.total.probes = append(g.total.probes, p)
			}
		}
	}
	return err
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
