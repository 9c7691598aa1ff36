package notes

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/store"
)

// tokenSum adds up the tokens of events, and lists their targets.
type tokenSum struct {
	targets                      []string
	events                       int
	prompt, generation, requests int64
	// firstMs and lastMs are the times of the first target's first and last event.
	firstMs, lastMs int64
}

// sumEvents adds up the table's left-out events that pass a test.
func sumEvents(t *aggregate.Table, test func(store.Event) bool) (sum tokenSum) {
	for _, part := range t.Targets {
		before := sum.events
		for _, e := range part.LeftOut {
			if !test(e) {
				continue
			}
			if len(sum.targets) == 0 {
				sum.firstMs = cmp.Or(sum.firstMs, e.FromMs)
				sum.lastMs = e.FromMs
			}
			sum.events++
			sum.prompt += max(e.PromptTokens, 0)
			sum.generation += max(e.GenerationTokens, 0)
			sum.requests += max(e.Requests, 0)
		}
		if sum.events > before {
			sum.targets = append(sum.targets, part.Target.Name)
		}
	}
	return sum
}

func (s tokenSum) tokens() string { return Counts(s.prompt, s.generation, store.Unknown) }

// repairCommand returns, in backticks, the `db accept` or `db void` that reaches the first target's events up to lastMs.
func (s tokenSum) repairCommand(verb string, lastMs int64, zone *time.Location) string {
	return fmt.Sprintf("`tokrec db %s --target %s %s`", verb, plain.Arguments(s.targets[0]), leftout.WindowFlags(s.firstMs, lastMs, zone))
}

// acceptAdvice says how to count the events' tokens.
func (s tokenSum) acceptAdvice(zone *time.Location) string {
	which := "them"
	if len(s.targets) > 1 {
		which = "those of " + s.targets[0]
	}
	return s.repairCommand("accept", s.lastMs, zone) + " counts " + which
}

// dismissAdvice names only the first event, since a void across several would take out the usage between them.
func (s tokenSum) dismissAdvice(zone *time.Location) string {
	which := "them"
	if s.firstMs != s.lastMs || len(s.targets) > 1 {
		which = "the first of " + plain.Count(s.events, "event")
	}
	return s.repairCommand("void", s.firstMs, zone) + " dismisses " + which
}

// ForOpening gives each opening balance while they are few or all that there is to show, and otherwise their sum.
func ForOpening(t *aggregate.Table) (each []Note) {
	const advice = "; `tokrec db accept` counts them"
	isBalance := func(e store.Event) bool { return e.Kind == store.Opening && leftout.HasTokens(e) }
	const few = 2
	if sum := sumEvents(t, isBalance); sum.events > few && t.Total.Tokens() > 0 {
		return []Note{New(OpeningBalance, sum.targets, plain.Count(sum.events, "opening balance")+", in no window: "+sum.tokens()+advice)}
	}
	for _, part := range t.Targets {
		for _, e := range part.LeftOut {
			if !isBalance(e) {
				continue
			}
			name := part.Target.Name
			if slices.ContainsFunc(part.LeftOut, func(other store.Event) bool { return other.Kind == store.Opening && other.Model != e.Model }) {
				name = ModelName(name, e.Model)
			}
			each = append(each, New(OpeningBalance, []string{part.Target.Name},
				"opening balance of "+name+", in no window: "+Counts(e.PromptTokens, e.GenerationTokens, store.Unknown)+advice))
		}
	}
	return each
}

// switched has a note for the tokens that can be accepted, and one for those that cannot.
func switched(t *aggregate.Table) (all []Note) {
	sumSwitches := func(ofSeveralProcesses bool) tokenSum {
		return sumEvents(t, func(e store.Event) bool {
			return e.Kind == store.Switched && leftout.HasTokens(e) && e.Shared == ofSeveralProcesses
		})
	}
	zone := t.Scope.Zone
	if sum := sumSwitches(false); sum.events > 0 {
		all = append(all, New(Switched, sum.targets, fmt.Sprintf("another server answered in place of %s, and its %s are left out. %s, and %s",
			List(sum.targets), sum.tokens(), sum.acceptAdvice(zone), sum.dismissAdvice(zone))))
	}
	if sum := sumSwitches(true); sum.events > 0 {
		all = append(all, New(Switched, sum.targets, "several processes answered at the address of "+List(sum.targets)+
			", and tokens that could not be told apart are left out. "+sum.dismissAdvice(zone)))
	}
	return all
}

func lost(t *aggregate.Table) []Note {
	sum := sumEvents(t, func(e store.Event) bool { return e.Kind == store.Lost })
	what := "some requests"
	if sum.requests > 0 {
		what = plain.Count(sum.requests, "request")
	}
	return aboutTargets(Lost, sum.targets, "the records of "+what+" were lost, so tokens are estimated or missing; see "+EventsCommand(t.Scope))
}

func voided(t *aggregate.Table) []Note {
	sum := sumEvents(t, func(e store.Event) bool { return e.Kind == store.Voided && leftout.HasTokens(e) })
	return aboutTargets(Voided, sum.targets, "usage in this window was taken out with `tokrec db void`; see "+EventsCommand(t.Scope))
}

// ForCaveats has a note for each lasting reason why tokens of the window are left out. It
// covers targets with no rows too, since a caveat can be the reason that there are none.
func ForCaveats(t *aggregate.Table) (all []Note) {
	// Targets with the same cause share a note, whenever it began.
	var causes []store.Caveat
	targets := map[store.Caveat][]string{}
	for _, target := range t.Scope.Targets {
		for _, caveat := range target.Caveats {
			if !applies(t, target, caveat) {
				continue
			}
			cause := store.Caveat{Kind: caveat.Kind, Detail: caveat.Detail}
			if caveat.UntilMs != 0 && caveat.UntilMs < t.Scope.UntilMs && caveat.UntilMs < target.Span().LastAttemptMs {
				if caveat.Kind == store.NeedsLog { // its advice has been followed
					cause.Detail = "it had no log, so cached prompt tokens, embeddings and cancelled output are left out"
				}
				cause.Detail = "until " + minute(t.Scope, caveat.UntilMs) + ", " + cause.Detail
			}
			if targets[cause] == nil {
				causes = append(causes, cause)
			}
			targets[cause] = append(targets[cause], target.Name)
		}
	}
	for _, cause := range causes {
		all = append(all, aboutTargets(Kind(cause.Kind), slices.Compact(targets[cause]), cause.Detail)...)
	}
	return all
}

// applies reports whether a target's caveat can have left tokens out of a table.
func applies(t *aggregate.Table, target *store.Target, caveat store.Caveat) bool {
	during := aggregate.CaveatRange(caveat).Within(t.Scope.Window())
	if during.Ms() == 0 || !t.Scope.Includes(target.Name, "", during.FromMs) {
		return false
	}
	at := slices.IndexFunc(t.Targets, func(p *aggregate.TargetPart) bool { return p.Target == target })
	switch {
	case at < 0:
		return caveat.Kind != store.NeedsLog
	case caveat.Kind == store.NoTokenCounters && caveat.UntilMs != 0:
		// A later reading of the same process may have made up for that time.
		spanMs, coveredMs := t.Targets[at].Coverage.Observed(during, t.Targets[at].Models)
		uncounted, err := t.Scope.MiscountedTime(target, caveat)
		return coveredMs < spanMs || len(uncounted) > 0 || err != nil
	}
	return true
}
