package notes

import (
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/store"
)

// ScopeWarnings returns the warnings that every report has.
func ScopeWarnings(s *aggregate.Scope) (warnings []string) {
	for _, pattern := range s.Filter.Targets {
		isMatch := func(t *store.Target) bool { return wildcard.Match(pattern, t.Name) }
		// With no target at all, the note for no rows says so.
		if len(s.Targets) > 0 && !slices.ContainsFunc(s.Targets, isMatch) {
			warnings = append(warnings, fmt.Sprintf("no target matches %q%s; `tokrec status` lists them", pattern, wildcard.Suggestion(pattern, s.OtherNames)))
		}
	}
	// With one pattern, the note for no rows says so.
	for _, pattern := range s.Filter.Owners {
		if len(s.Filter.Owners) > 1 && !s.Billing.MatchesAnOwner(pattern, s.Window()) {
			warnings = append(warnings, fmt.Sprintf("no owner matches %q%s; --by owner in place of --owner shows the owners",
				pattern, wildcard.Suggestion(pattern, ownerNames(s))))
		}
	}
	return append(warnings, problem.Lines(futureTimestamps(s))...)
}

// ForNoRows says why a window is empty, and what to do.
func ForNoRows(s *aggregate.Scope) Note {
	return New(problem.NoRows, nil, whyNoRows(s))
}

func whyNoRows(s *aggregate.Scope) string {
	hasBegun := s.Attempts.FirstAttemptMs < s.UntilMs
	switch {
	case len(s.Targets) == 0 && len(s.OtherNames) > 0:
		return "no target matches" + wildcard.Suggestion(s.Filter.Targets[0], s.OtherNames) + ". The database has " + plain.List(s.OtherNames)
	case len(s.Targets) == 0:
		return "nothing is recorded yet. Start with `tokrec setup`"
	case !slices.ContainsFunc(s.Targets, func(t *store.Target) bool { return t.Span().LastReadingMs != 0 }):
		return "no server has given a reading yet. `tokrec status` says why"
	case !slices.ContainsFunc(s.Targets, func(t *store.Target) bool { return !t.IsGateway }):
		return "a gateway has no usage of its own. Record the servers behind it, and see `tokrec query usage --by user`"
	case s.Filter.IsByUser() && hasBegun:
		return "no user or team matches in this window. Use --by team,user in place of the filter to see them, or try --since all"
	case len(s.Filter.Models) > 0 && hasBegun:
		return "no model matches in this window" + wildcard.Suggestion(s.Filter.Models[0], modelNames(s)) +
			". Leave out --model to see the models, or try --since all"
	case len(s.Filter.Owners) > 0 && hasBegun:
		return "no owner matches in this window" + wildcard.Suggestion(s.Filter.Owners[0], ownerNames(s)) +
			". Use --by owner in place of --owner to see the owners, or try --since all"
	}
	return fmt.Sprintf("no data in this window, which ends at %s. The history runs from %s to %s; `tokrec query --since all` shows it",
		minute(s, s.UntilMs), minute(s, s.Attempts.FirstAttemptMs), minute(s, s.Attempts.LastAttemptMs))
}

// modelNames returns the models that the scope's targets have in its window.
func modelNames(s *aggregate.Scope) (names []string) {
	for _, t := range s.Targets {
		// The names only serve a suggestion, which can do without those that cannot be read.
		_ = s.Tx.Scan(t, store.Scan{CutsMs: []int64{s.SinceMs, s.UntilMs}}, func(i *store.Interval) {
			names = plain.AppendNew(names, i.Model)
		})
	}
	return names
}

func ownerNames(s *aggregate.Scope) (names []string) {
	for _, terms := range s.Billing.During(s.Window()) {
		for _, owner := range terms.Owners {
			names = append(names, owner.Name)
		}
	}
	return names
}

// EventsCommand returns the command that lists the window's events, in backticks. By itself, that shows only the last day.
func EventsCommand(s *aggregate.Scope) string {
	if s.NowMs-s.SinceMs <= (24 * time.Hour).Milliseconds() {
		return "`tokrec query events`"
	}
	return "`tokrec query events --since " + s.Time(s.SinceMs).Format(time.DateOnly) + "`"
}

func minute(s *aggregate.Scope, timeMs int64) string { return s.Time(timeMs).Format(MinuteLayout) }
