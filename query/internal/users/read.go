package users

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/spread"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wallclock"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// readPots returns what each model of each target served, by day.
func readPots(tx *store.Tx, spec Spec) ([][]*pot, error) {
	edgesMs := spec.DayEdgesMs
	byDay := make([][]*pot, len(edgesMs)-1)
	options := tally.Options{IncludeProbes: spec.IncludeProbes, CountsOnly: true}
	scan := store.Scan{CutsMs: edgesMs, Fields: tally.WithProbes(tally.TokenFields())}
	for _, t := range spec.Targets {
		err := tx.Scan(t, scan, func(i *store.Interval) {
			for day := timerange.IndexAt(edgesMs, i.StartMs); day <= timerange.IndexAt(edgesMs, i.EndMs); day++ {
				var counted tally.Sum
				counted.Add(i, timerange.Range{FromMs: edgesMs[day], UntilMs: edgesMs[day+1]}, options)
				if counted.Tokens() == 0 {
					continue
				}
				at := slices.IndexFunc(byDay[day], func(p *pot) bool { return p.model == i.Model && p.target == t.Name })
				if at < 0 {
					at = len(byDay[day])
					byDay[day] = append(byDay[day], &pot{place: place{t.Name, i.Model}})
				}
				byDay[day][at].served.add(TokensOf(&counted.Counts))
			}
		})
		if err != nil {
			return nil, err
		}
	}
	// Ties go to the earlier pot. Were they in order of name, renaming a target could change a closed month.
	for _, pots := range byDay {
		slices.SortStableFunc(pots, func(a, b *pot) int { return slices.Compare(b.served[:], a.served[:]) })
	}
	return byDay, nil
}

// place is a model of a target. In a weight, either may be empty.
type place struct{ target, model string }

// claimant is what the weights of one user in one place have in common.
type claimant struct {
	who *Who
	place
	address string
	// spanFromMs is the start of the time in which the place was recorded.
	spanFromMs int64
	// lastDay and lastIndex say where the claimant's latest claim is.
	lastDay, lastIndex int
}

// claim is a claimant's weights of one day.
type claim struct {
	*claimant
	tokens Tokens
}

// readClaims returns the weights by day, in the order in which they were stored.
func readClaims(tx *store.Tx, spec Spec) ([][]claim, error) {
	edgesMs := spec.DayEdgesMs
	byDay := make([][]claim, len(edgesMs)-1)
	spansFromMs := map[string]int64{}
	for _, t := range spec.Targets {
		fromMs := t.Span().FirstAttemptMs
		spansFromMs[t.Name] = fromMs
		spansFromMs[""] = min(cmp.Or(spansFromMs[""], fromMs), cmp.Or(fromMs, spansFromMs[""]))
	}
	// A user has few claimants, and searching those is quicker than hashing all of a weight's names.
	byUser := map[string][]*claimant{}
	claimantOf := func(w *store.Weight) *claimant {
		var who *Who
		for _, c := range byUser[w.User] {
			if c.who.Team != w.Team {
				continue
			}
			if c.target == w.Target && c.model == w.Model && c.address == w.Address {
				return c
			}
			who = c.who
		}
		if who == nil {
			who = &Who{w.User, w.Team}
		}
		c := &claimant{who: who, place: place{w.Target, w.Model}, address: w.Address, spanFromMs: spansFromMs[w.Target], lastDay: -1}
		byUser[w.User] = append(byUser[w.User], c)
		return c
	}

	wholeDays := wallclock.Day(edgesMs[0], spec.Zone).Hull(wallclock.Day(edgesMs[len(edgesMs)-1]-1, spec.Zone))
	err := tx.EachWeight(wholeDays, func(w *store.Weight) {
		c := claimantOf(w)
		during := narrowed(w.Range(), timerange.Range{FromMs: c.spanFromMs, UntilMs: spec.PresentMs}, spec.Zone)
		for day := timerange.IndexAt(edgesMs, during.FromMs); day < len(byDay) && edgesMs[day] < during.UntilMs; day++ {
			share := func(tokens int64) int64 {
				return spread.Before(tokens, during.FromMs, during.UntilMs, edgesMs[day+1]) - spread.Before(tokens, during.FromMs, during.UntilMs, edgesMs[day])
			}
			tokens := Tokens{share(w.PromptTokens), share(w.GenerationTokens)}
			if tokens.Sum() == 0 {
				continue
			}
			if c.lastDay != day {
				c.lastDay = day
				c.lastIndex = len(byDay[day])
				byDay[day] = append(byDay[day], claim{claimant: c})
			}
			byDay[day][c.lastIndex].tokens.add(tokens)
		}
	})
	return byDay, err
}

// narrowed moves a weight's time into the recorded time of its day. A
// window that begins with the history, or ends now, then has all of that day's weights.
func narrowed(weight, recorded timerange.Range, zone *time.Location) timerange.Range {
	if weight.Overlaps(recorded) {
		return weight.Within(recorded)
	}
	if day := wallclock.Day(weight.FromMs, zone); day.Overlaps(recorded) {
		return day.Within(recorded)
	}
	return weight
}
