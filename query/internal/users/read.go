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

// readPots returns what each model of each target served, on each of some days.
func readPots(tx *store.Tx, spec Spec, dayEdgesMs []int64) ([][]*pot, error) {
	byDay := make([][]*pot, len(dayEdgesMs)-1)
	isOutside := func(ms int64) bool { return ms < dayEdgesMs[0] || ms > dayEdgesMs[len(byDay)] }
	edgesMs := slices.DeleteFunc(timerange.MergeCuts(dayEdgesMs, spec.CutsMs), isOutside)

	add := func(at place, atMs int64, served Tokens) {
		day := timerange.IndexAt(dayEdgesMs, atMs)
		i := slices.IndexFunc(byDay[day], func(p *pot) bool { return p.place == at })
		if i < 0 {
			i = len(byDay[day])
			byDay[day] = append(byDay[day], &pot{place: at, untilMs: dayEdgesMs[day+1]})
		}
		byDay[day][i].serve(timerange.IndexAt(spec.CutsMs, atMs), served)
	}
	options := tally.Options{IncludeProbes: spec.IncludeProbes, CountsOnly: true}
	scan := store.Scan{CutsMs: edgesMs, Fields: tally.WithProbes(tally.TokenFields())}
	for _, t := range spec.Targets {
		err := tx.Scan(t, scan, func(i *store.Interval) {
			for at := timerange.IndexAt(edgesMs, i.StartMs); at <= timerange.IndexAt(edgesMs, i.EndMs); at++ {
				counts := new(tally.Sum).Add(i, timerange.Range{FromMs: edgesMs[at], UntilMs: edgesMs[at+1]}, options)
				if counts.Tokens() > 0 {
					cached := counts.Of(store.CachedTokens)
					add(place{t.Name, i.Model}, edgesMs[at], Tokens{counts.Of(store.UncachedTokens) + cached, counts.Of(store.GenerationTokens), cached})
				}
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

// serve adds tokens that were served in a slice.
func (p *pot) serve(slice int, tokens Tokens) {
	at, found := slices.BinarySearchFunc(p.pieces, slice, func(other piece, slice int) int { return other.slice - slice })
	if !found {
		p.pieces = slices.Insert(p.pieces, at, piece{slice: slice})
	}
	p.pieces[at].served.add(tokens)
	p.served.add(tokens)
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
	// lastDayMs and lastIndex say where the claimant's latest claim is.
	lastDayMs int64
	lastIndex int
}

// claim is a claimant's weights of one day.
type claim struct {
	*claimant
	tokens Tokens
}

// claimReader reads a division's weights, some days at a time.
type claimReader struct {
	*Division
	// spansFromMs holds each target's first attempt, and under "" the first of all.
	spansFromMs map[string]int64
	// A user has few claimants, and searching those is quicker than hashing all of a weight's names.
	byUser     map[string][]*claimant
	ofLastUser []*claimant
}

func newClaimReader(d *Division) *claimReader {
	r := &claimReader{Division: d, spansFromMs: map[string]int64{}, byUser: map[string][]*claimant{}}
	for _, t := range d.spec.Targets {
		if fromMs := t.Span().FirstAttemptMs; fromMs != 0 {
			r.spansFromMs[t.Name] = fromMs
			r.spansFromMs[""] = min(cmp.Or(r.spansFromMs[""], fromMs), fromMs)
		}
	}
	return r
}

func (r *claimReader) claimantOf(w *store.Weight) *claimant {
	if len(r.ofLastUser) == 0 || r.ofLastUser[0].who.User != w.User {
		r.ofLastUser = r.byUser[w.User]
	}
	var who *Who
	for _, c := range r.ofLastUser {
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
		r.Seen = append(r.Seen, *who)
	}
	c := &claimant{who: who, place: place{w.Target, w.Model}, address: w.Address, spanFromMs: r.spansFromMs[w.Target]}
	r.ofLastUser = append(r.ofLastUser, c)
	r.byUser[w.User] = r.ofLastUser
	return c
}

// read returns the weights of each of some days, in the order in which they were stored.
func (r *claimReader) read(tx *store.Tx, edgesMs []int64) ([][]claim, error) {
	spec := &r.spec
	byDay := make([][]claim, len(edgesMs)-1)
	window := timerange.Range{FromMs: spec.CutsMs[0], UntilMs: spec.CutsMs[len(spec.CutsMs)-1]}
	wholeDays := wallclock.Day(edgesMs[0], spec.Zone).Hull(wallclock.Day(edgesMs[len(byDay)]-1, spec.Zone))
	err := tx.EachWeight(wholeDays, func(w *store.Weight) {
		c := r.claimantOf(w)
		during := narrowed(w.Range(), timerange.Range{FromMs: c.spanFromMs, UntilMs: spec.PresentMs}, spec.Zone)
		for day := timerange.IndexAt(edgesMs, during.FromMs); day < len(byDay) && edgesMs[day] < during.UntilMs; day++ {
			share := func(tokens int64) int64 {
				return spread.Before(tokens, during.FromMs, during.UntilMs, edgesMs[day+1]) - spread.Before(tokens, during.FromMs, during.UntilMs, edgesMs[day])
			}
			tokens := Tokens{share(w.PromptTokens), share(w.GenerationTokens)}
			if tokens.Sum() == 0 {
				continue
			}
			if c.lastDayMs != edgesMs[day] {
				c.lastDayMs = edgesMs[day]
				c.lastIndex = len(byDay[day])
				if byDay[day] == nil { // days are much alike
					byDay[day] = make([]claim, 0, len(byDay[max(day-1, 0)]))
				}
				byDay[day] = append(byDay[day], claim{claimant: c})
			}
			byDay[day][c.lastIndex].tokens.add(tokens)
			r.WeightTokens += tokens.Sum()
			if during.Within(window) != during {
				r.CutTokens += tokens.Sum()
			}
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
