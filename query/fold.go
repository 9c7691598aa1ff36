package query

import (
	"slices"

	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// addTarget folds one target's cells into the rows and the total.
func (g *grid) addTarget(t *store.Target) error {
	if g.probes {
		if err := g.addProbes(t); err != nil {
			return err
		}
	}
	attempts := t.Span()
	if attempts.LastReadingMs == 0 {
		return nil
	}
	events, err := g.tx.Events(t, g.sinceMs, g.untilMs)
	if err != nil {
		return err
	}
	tr, err := g.trustIn(t, events)
	if err != nil {
		return err
	}
	all, err := g.readCells(t)
	if err != nil {
		return err
	}

	lastMs := attempts.LastAttemptMs
	if !t.Retired {
		lastMs = max(lastMs, g.nowMs)
	}
	var earlier []*cell
	var shown bool
	for slice, present := range all {
		stretch := g.slice(slice)
		if len(present) == 0 && (stretch.UntilMs <= attempts.FirstAttemptMs || stretch.FromMs >= lastMs) {
			continue
		}
		if len(present) == 0 {
			blank, err := g.blankCell(t, stretch.FromMs, earlier)
			if err != nil {
				return err
			}
			if blank != nil {
				all[slice] = []*cell{blank}
			}
		}
		earlier = slices.Clone(all[slice])
		// A router's model that could not be read has a row too.
		for model, holes := range tr.holes {
			if model != "" && len(holes.Touching(stretch)) > 0 {
				all.at(slice, model).Known |= store.Fields(store.UncachedTokens, store.GenerationTokens)
			}
		}
		kept := slices.DeleteFunc(all[slice], func(c *cell) bool { return !passes(g.Models, c.model) })
		g.addSlice(t, &tr, slice, kept)
		shown, all[slice] = shown || len(kept) > 0, nil
		if len(g.rows) > maxRows {
			return errTooManyRows()
		}
	}
	if shown {
		g.facts.note(g.scope, t, events)
	}
	return nil
}

func (g *grid) addSlice(t *store.Target, tr *trust, slice int, cells []*cell) {
	type member struct {
		row    *row
		models []string
	}
	members := []member{{row: &g.total}}
	for _, c := range cells {
		r := g.rowOf(slice, t.Name, c.model)
		at := slices.IndexFunc(members, func(m member) bool { return m.row == r })
		if at < 0 {
			at, members = len(members), append(members, member{row: r})
		}
		for _, m := range []*member{&members[0], &members[at]} {
			m.models = append(m.models, c.model)
			m.row.Merge(&c.Sum)
			m.row.flows = append(m.row.flows, c.flows...)
			m.row.open = m.row.open || !tr.isFinal(c.model, m.row.PeriodEnd.UnixMilli())
		}
		r.flows = append(r.flows, c.carried...)
		r.estimated += c.estimated
		g.total.estimated += c.atWindow
		if g.cost && len(g.Billing.Prices) > 0 {
			cost, ok := inForce(g.Billing.Prices, t.Name, c.model, g.cutsMs[slice]).cost(&c.Sum)
			r.cost, r.unpriced = r.cost.Add(cost), r.unpriced || !ok
			g.total.cost, g.total.unpriced = g.total.cost.Add(cost), g.total.unpriced || !ok
			if !ok {
				g.facts.unpriced = appendNew(g.facts.unpriced, c.model+" on "+t.Name)
			}
		}
	}

	// A target weighs once in a row, however many of its models are in it.
	attempts := tally.Stretch{FromMs: t.Span().FirstAttemptMs, UntilMs: t.Span().LastAttemptMs}
	for _, m := range members {
		if len(m.models) > 0 {
			spanMs, coveredMs := tr.observed(g.slice(slice), m.models)
			m.row.spanMs += spanMs
			m.row.coveredMs += coveredMs
			m.row.period, m.row.attempts = m.row.period.Hull(g.slice(slice)), m.row.attempts.Hull(attempts)
		}
	}
}

func (g *grid) addProbes(t *store.Target) error {
	probes, err := g.tx.Probes(t, g.cutsMs[0], g.cutsMs[len(g.cutsMs)-1])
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
