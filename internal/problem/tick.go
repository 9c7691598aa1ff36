package problem

import (
	"cmp"
	"slices"
)

// Tick collects what one tick finds of one target. A problem must be raised at every tick for as
// long as it lasts. The zero value is ready for use.
type Tick struct {
	Raised []Problem
	kept   []Kind
}

// Raise adds a problem in its entry's words.
func (t *Tick) Raise(kind Kind, arguments ...string) { t.Add(New(kind, arguments...)) }

// Add adds a problem, unless the tick has one of that kind and subject.
func (t *Tick) Add(p Problem) {
	if !slices.ContainsFunc(t.Raised, p.isSame) {
		t.Raised = append(t.Raised, p)
	}
}

// Keep says that the tick could not look for some kinds, so that those which last do not end.
func (t *Tick) Keep(kinds ...Kind) { t.kept = append(t.kept, kinds...) }

// KeepAllBut says that the tick looked only for some kinds.
func (t *Tick) KeepAllBut(kinds ...Kind) {
	for _, entry := range table {
		if !slices.Contains(kinds, entry.Kind) {
			t.Keep(entry.Kind)
		}
	}
}

// Join adds what another step of the same tick has found.
func (t *Tick) Join(other Tick) {
	for _, p := range other.Raised {
		t.Add(p)
	}
	t.Keep(other.kept...)
}

func (p Problem) isSame(other Problem) bool {
	return p.Kind == other.Kind && p.Subject == other.Subject
}

// Advance compares a tick with a target's stored problems. It returns the problems to store, in
// which the new ones have begun and the ones not raised again have ended, and those to announce.
func Advance(stored []Problem, tick Tick, atMs int64) (next, announced []Problem) {
	for _, p := range stored {
		if p.Lasts() && !slices.ContainsFunc(tick.Raised, p.isSame) && !slices.Contains(tick.kept, p.Kind) {
			p.UntilMs = atMs
		}
		if p.Lasts() || p.Kind.Entry().HasHistory {
			next = append(next, p)
		}
	}
	for _, p := range tick.Raised {
		isNew := !slices.ContainsFunc(next, func(old Problem) bool { return old.isSame(p) && old.Lasts() })
		if isNew && p.Kind.Entry().NeedsPerson {
			announced = append(announced, p)
		}
		p.FromMs = cmp.Or(p.FromMs, atMs)
		next = extendOrAppend(next, p, p.FromMs)
	}
	return next, announced
}

// AddPast adds the problems of an imported reading, which follows one at lastMs. They
// end at once, since no tick would end them, and leave those of the ticks alone.
func AddPast(stored []Problem, tick Tick, lastMs, atMs int64) []Problem {
	for _, p := range tick.Raised {
		if p.Kind.Entry().HasHistory {
			p.Subject = "imported " + p.Subject
			p.FromMs = cmp.Or(p.FromMs, atMs)
			p.UntilMs = atMs
			stored = extendOrAppend(slices.Clone(stored), p, min(p.FromMs, lastMs))
		}
	}
	return stored
}

// extendOrAppend makes p part of the last problem like it, if that lasts or ended no earlier than
// joinFromMs. It also does so once there are many, since every tick reads and writes them all.
func extendOrAppend(problems []Problem, p Problem, joinFromMs int64) []Problem {
	const mostKept = 8
	var last *Problem
	var count int
	for i := range problems {
		if problems[i].isSame(p) {
			last = &problems[i]
			count++
		}
	}
	if last == nil || !last.Lasts() && last.UntilMs < joinFromMs && count < mostKept {
		return append(problems, p)
	}
	last.Detail = p.Detail
	last.UntilMs = p.UntilMs
	return problems
}

// EndAll returns a target's stored problems once it is no longer recorded.
func EndAll(stored []Problem, atMs int64) []Problem {
	ended, _ := Advance(stored, Tick{}, atMs)
	return ended
}
