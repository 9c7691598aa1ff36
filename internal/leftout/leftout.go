// Package leftout finds the events that tell of usage which is in no row. Reports
// and repairs both use it, so that a report advises only what a repair will do.
package leftout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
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

// hadSeveralProcesses leaves out the tick that ended the problem, since only one process answered by then.
func hadSeveralProcesses(t *store.Target, atMs int64) bool {
	return slices.ContainsFunc(t.Problems, func(p problem.Problem) bool {
		return p.Kind == problem.SeveralProcesses && p.FromMs <= atMs && (p.Lasts() || atMs < p.UntilMs)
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

// Switches returns the problems of a target's switched events among those of [Events]: one
// for the tokens that can be accepted, and one for those of several processes, which cannot.
func Switches(target string, events []store.Event, zone *time.Location) (all []problem.Problem) {
	for _, isShared := range []bool{false, true} {
		var timesMs []int64
		var tokens int64
		for _, e := range events {
			if e.Kind == store.Switched && e.Shared == isShared && HasTokens(e) {
				timesMs = append(timesMs, e.FromMs)
				tokens += max(e.PromptTokens, 0) + max(e.GenerationTokens, 0)
			}
		}
		if timesMs != nil {
			all = append(all, Switch(tokens, timesMs, isShared, zone).On(target))
		}
	}
	return all
}

// Switch returns the problem of the tokens that the switched events at some times have left out.
func Switch(tokens int64, timesMs []int64, isShared bool, zone *time.Location) problem.Problem {
	first := WindowFlags(timesMs[0], timesMs[0], zone)
	every := WindowFlags(timesMs[0], timesMs[len(timesMs)-1], zone)
	// A void across several events would take out the usage between them.
	dismissed := "them"
	if first != every {
		dismissed = "the first of " + plain.Count(len(timesMs), "event")
	}
	if isShared {
		return problem.New(problem.Switched, plain.Count(tokens, "token"), "several processes answered at its address").
			Advising("`tokrec db void --target {target} " + first + " --yes` dismisses " + dismissed)
	}
	return problem.New(problem.Switched, plain.Count(tokens, "token"), "another server answered in its place", every, first, dismissed)
}

// Lost returns the problem of lost events. requests is 0 if their number is not known.
func Lost(requests int64, eventsCommand string) problem.Problem {
	what := "some requests"
	if requests > 0 {
		what = plain.Count(requests, "request")
	}
	return problem.New(problem.Lost, "the records of "+what+" were lost, so tokens are estimated or missing; see "+eventsCommand)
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
