package notes

import (
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/store"
)

// ForUsage returns the notes that only a report of cost and finality has.
func ForUsage(t *aggregate.Table) []Note { return slices.Concat(cachedUnknown(t), notFinal(t)) }

func cachedUnknown(t *aggregate.Table) []Note {
	if len(t.Undiscounted) == 0 {
		return nil
	}
	var targets []string
	for _, name := range t.Undiscounted {
		targets = append(targets, name.Target)
	}
	return []Note{New(CachedUnknown, slices.Compact(targets), "cached tokens are unknown for "+listModels(t.Undiscounted)+
		", so the whole prompt is charged at the prompt price; to accept that, give it a [[price]] without `cached`")}
}

func notFinal(t *aggregate.Table) []Note {
	if len(t.OpenTargets) == 0 || len(t.Rows) == 0 {
		return nil
	}
	message := "the next reading of " + List(t.OpenTargets) + " can still add to this window; " +
		"for a server that is gone for good, run `tokrec db retire " + plain.Arguments(t.OpenTargets...) + "`"
	isOpenAndRecorded := func(target *store.Target) bool { return !target.Retired && slices.Contains(t.OpenTargets, target.Name) }
	if t.Scope.UntilMs > t.Scope.NowMs && !slices.ContainsFunc(t.Scope.Targets, isOpenAndRecorded) {
		message = "this window has not ended, and " + List(t.OpenTargets) + " can be recorded again before it does"
	}
	note := Note{Kind: NotFinal, Targets: t.OpenTargets, Message: "not final: " + message, Text: "+ Not final: " + message + "."}
	// The usual reason needs no names: the window reaches the present.
	if slices.ContainsFunc(t.Targets, func(p *aggregate.TargetPart) bool { return slices.Contains(t.OpenTargets, p.Target.Name) }) {
		note.Text = "+ Not final: the next reading can still add to this row."
	}
	return []Note{note}
}

// Unpriced returns a warning if some tokens have no price.
func Unpriced(t *aggregate.Table) []string {
	if len(t.Unpriced) == 0 {
		return nil
	}
	return []string{"no price covers tokens of " + listModels(t.Unpriced) +
		", so their rows have no cost; give each kind of token a price, in a [[price]] or with --price"}
}

// Unowned returns a warning if some usage has no owner.
func Unowned(t *aggregate.Table) []string {
	if len(t.Unowned) == 0 {
		return nil
	}
	return []string{"tokens of " + listModels(t.Unowned) + " have no owner; add an [[owner]] that covers them"}
}

// listModels names a few models and counts the rest.
func listModels(models []billing.ModelOnTarget) string {
	var names []string
	for _, m := range models {
		names = append(names, ModelName(m.Target, m.Model))
	}
	return List(names)
}
