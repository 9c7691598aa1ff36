package aggregate

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/store"
)

// LeftOut returns those of a target's events that tell of usage which is in no row: opening
// and switched events that nobody has dismissed, and lost and voided ones. They are in order of time.
func LeftOut(events []store.Event) (leftOut []store.Event) {
	var repairs []store.Event
	for _, e := range events {
		switch e.Kind {
		case store.Accepted:
			repairs = append(repairs, e)
		case store.Voided:
			repairs = append(repairs, e)
			leftOut = append(leftOut, e)
		case store.Opening, store.Switched, store.Lost:
			leftOut = append(leftOut, e)
		}
	}
	leftOut = slices.DeleteFunc(leftOut, func(e store.Event) bool {
		return slices.ContainsFunc(repairs, func(repair store.Event) bool { return dismisses(repair, e) })
	})
	slices.SortStableFunc(leftOut, func(a, b store.Event) int { return cmp.Compare(a.FromMs, b.FromMs) })
	return leftOut
}

// dismisses reports whether an accepted or voided event settles an opening or switched one.
func dismisses(repair, e store.Event) bool {
	if e.Kind != store.Opening && e.Kind != store.Switched {
		return false
	}
	if repair.Kind == store.Voided {
		return repair.FromMs <= e.FromMs && e.FromMs < repair.UntilMs
	}
	return repair.FromMs == e.FromMs && repair.Model == e.Model && repair.Source == e.Source
}

// HasTokens reports whether an event tells of any tokens.
func HasTokens(e store.Event) bool { return e.PromptTokens > 0 || e.GenerationTokens > 0 }
