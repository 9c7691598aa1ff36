// Package leftout finds the events that tell of usage which is in no row. Reports
// and repairs both use it, so that a report advises only what a repair will do.
package leftout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/store"
)

// Events returns, of a target's events, the opening and switched ones that nobody
// has dismissed, and the lost and voided ones. They are in order of time. A switch
// that only later turned out to be the first of many is marked as Shared too.
func Events(t *store.Target, events []store.Event) (leftOut []store.Event) {
	var repairs []store.Event
	for _, e := range events {
		switch e.Kind {
		case store.Accepted:
			repairs = append(repairs, e)
		case store.Voided:
			repairs = append(repairs, e)
			leftOut = append(leftOut, e)
		case store.Switched:
			e.Shared = e.Shared || hadSeveralProcesses(t, e.FromMs)
			leftOut = append(leftOut, e)
		case store.Opening, store.Lost:
			leftOut = append(leftOut, e)
		}
	}
	leftOut = slices.DeleteFunc(leftOut, func(e store.Event) bool {
		return slices.ContainsFunc(repairs, func(repair store.Event) bool { return dismisses(repair, e) })
	})
	slices.SortStableFunc(leftOut, func(a, b store.Event) int { return cmp.Compare(a.FromMs, b.FromMs) })
	return leftOut
}

// hadSeveralProcesses leaves out the tick that ended the caveat, since only one process answered by then.
func hadSeveralProcesses(t *store.Target, atMs int64) bool {
	return slices.ContainsFunc(t.Caveats, func(c store.Caveat) bool {
		return c.Kind == store.SeveralProcesses && c.FromMs <= atMs && (c.UntilMs == 0 || atMs < c.UntilMs)
	})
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

// WindowFlags returns the flags with which `db accept` or `db void` reaches the events from firstMs to
// lastMs. The window is exact to the millisecond, because `db void` also takes out all usage in it.
// With its offset, a time means the same in any zone and in an hour that repeats.
func WindowFlags(firstMs, lastMs int64, zone *time.Location) string {
	format := func(timeMs int64) string { return time.UnixMilli(timeMs).In(zone).Format(time.RFC3339Nano) }
	return fmt.Sprintf("--since %s --until %s", format(firstMs), format(lastMs+1))
}
