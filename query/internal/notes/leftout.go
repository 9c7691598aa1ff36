package notes

import (
	"slices"

	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/store"
)

// tokenSum adds up the tokens of events, and lists their targets.
type tokenSum struct {
	targets                      []string
	prompt, generation, requests int64
}

// sumEvents adds up the table's left-out events that pass a test.
func sumEvents(t *aggregate.Table, test func(store.Event) bool) (sum tokenSum) {
	for _, part := range t.Targets {
		for _, e := range part.LeftOut {
			if test(e) {
				sum.targets = plain.AppendNew(sum.targets, part.Target.Name)
				sum.prompt += max(e.PromptTokens, 0)
				sum.generation += max(e.GenerationTokens, 0)
				sum.requests += max(e.Requests, 0)
			}
		}
	}
	return sum
}

// ForOpening adds up the opening balances, which the JSON and the events give one by one.
func ForOpening(t *aggregate.Table) []Note {
	sum := sumEvents(t, func(e store.Event) bool { return e.Kind == store.Opening && leftout.HasTokens(e) })
	share := float64(sum.prompt+sum.generation) / float64(max(t.Total.Tokens(), 1))
	return Of(problem.New(problem.OpeningBalance, Counts(sum.prompt, sum.generation, store.Unknown)).Touching(share).OnEach(sum.targets)...)
}

func switched(t *aggregate.Table) (all []problem.Problem) {
	for _, part := range t.Targets {
		all = append(all, leftout.Problems(part.Target.Name, part.LeftOut, t.Scope.Zone)...)
	}
	return all
}

func lost(t *aggregate.Table) []problem.Problem {
	sum := sumEvents(t, func(e store.Event) bool { return e.Kind == store.Lost })
	return leftout.Lost(sum.requests, EventsCommand(t.Scope)).OnEach(sum.targets)
}

func voided(t *aggregate.Table) []problem.Problem {
	sum := sumEvents(t, func(e store.Event) bool { return e.Kind == store.Voided && leftout.HasTokens(e) })
	return problem.New(problem.Voided, EventsCommand(t.Scope)).OnEach(sum.targets)
}

// ofTicks returns the problems that ticks have stored for the window's time.
func ofTicks(t *aggregate.Table) (all []problem.Problem) {
	for _, target := range t.Scope.Targets {
		for _, p := range target.Problems {
			if !p.Kind.Entry().HasHistory || !applies(t, target, p) {
				continue
			}
			if !p.Lasts() && p.UntilMs < t.Scope.UntilMs && p.UntilMs < target.Span().LastAttemptMs {
				p.Detail = "until " + minute(t.Scope, p.UntilMs) + ", " + p.Detail
			}
			all = append(all, p.On(target.Name))
		}
	}
	return all
}

// applies reports whether a target's problem can have changed a table's figures.
func applies(t *aggregate.Table, target *store.Target, p problem.Problem) bool {
	during := aggregate.TimeOf(p).Within(t.Scope.Window())
	if during.Ms() == 0 || !t.Scope.Includes(target.Name, "", during.FromMs) {
		return false
	}
	at := slices.IndexFunc(t.Targets, func(part *aggregate.TargetPart) bool { return part.Target == target })
	switch {
	case at < 0:
		return p.Kind != problem.NeedsLog
	case p.Kind == problem.NoTokenCounters && !p.Lasts():
		// A later reading of the same process may have made up for that time.
		spanMs, coveredMs := t.Targets[at].Coverage.Observed(during, t.Targets[at].Models)
		uncounted, err := t.Scope.MiscountedTime(target, p)
		return coveredMs < spanMs || len(uncounted) > 0 || err != nil
	}
	return true
}
