// Package leftout finds the events that tell of usage which is in no row, or perhaps should be in none.
// Reports and repairs both use it, so that a report advises only what a repair will do.
package leftout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store"
)

// Events returns, of a target's events, the opening, switched and unusual ones that
// nobody has dismissed, and the lost and voided ones. They are in order of time.
func Events(events []store.Event) (leftOut []store.Event) {
	var repairs []store.Event
	for _, e := range events {
		switch e.Kind {
		case store.Accepted:
			repairs = append(repairs, e)
		case store.Voided:
			repairs = append(repairs, e)
			leftOut = append(leftOut, e)
		case store.Opening, store.Switched, store.Unusual, store.Lost:
			leftOut = append(leftOut, e)
		}
	}
	leftOut = slices.DeleteFunc(leftOut, func(e store.Event) bool {
		return slices.ContainsFunc(repairs, func(repair store.Event) bool { return dismisses(repair, e) })
	})
	slices.SortStableFunc(leftOut, func(a, b store.Event) int { return cmp.Compare(a.FromMs, b.FromMs) })
	return leftOut
}

// dismisses reports whether an accepted or voided event settles another.
func dismisses(repair, e store.Event) bool {
	if e.Kind == store.Unusual {
		return repair.Kind == store.Voided && repair.FromMs <= e.FromMs && e.UntilMs <= repair.UntilMs
	}
	if e.Kind != store.Opening && e.Kind != store.Switched {
		return false
	}
	if repair.Kind == store.Voided {
		return repair.FromMs <= e.FromMs && e.FromMs < repair.UntilMs
	}
	return repair.FromMs == e.FromMs && repair.Model == e.Model && repair.Source == e.Source
}

// Problems returns those of a target's switched and unusual events, among the ones of [Events].
func Problems(target string, events []store.Event, zone *time.Location) []problem.Problem {
	return append(switches(target, events, zone), unusual(target, events, zone)...)
}

// unusual names the first time to void. A void across several would take out the usage between them.
func unusual(target string, events []store.Event, zone *time.Location) []problem.Problem {
	var times []timerange.Range
	for _, e := range events {
		if e.Kind == store.Unusual {
			times = append(times, timerange.Range{FromMs: e.FromMs, UntilMs: max(e.UntilMs, e.FromMs+1)})
		}
	}
	joined := timerange.NewUnion(times)
	if len(joined) == 0 {
		return nil
	}
	taken := "them"
	if len(joined) > 1 {
		taken = "the first of " + plain.Count(len(joined), "time")
	}
	since := time.UnixMilli(joined[0].FromMs).In(zone).Format("2006-01-02 15:04")
	return []problem.Problem{problem.New(problem.Unusual, since, WindowFlags(joined[0].FromMs, joined[0].UntilMs-1, zone), taken).On(target)}
}

// switches returns one problem for the tokens that can be accepted, and one for
// those that an earlier release took back from several processes, which cannot.
func switches(target string, events []store.Event, zone *time.Location) (all []problem.Problem) {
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
