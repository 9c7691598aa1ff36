package store

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"math/bits"
	"slices"
)

// monthGuard keeps a transaction from changing a closed month. Writes note what
// they may have changed, and before the commit those months are compared with
// the committed file. So a history that is dropped and built again the same passes.
type monthGuard struct {
	// months were closed when the transaction began, and still are.
	months []monthEntry
	// suspects holds, by target, the time in which intervals were written or
	// removed. A target with an empty range may have changed only its coverage.
	suspects map[string]timeRange
	// origins holds the committed names of the targets that were renamed or joined.
	origins map[string][]string
}

func newMonthGuard(closed []monthEntry) monthGuard {
	return monthGuard{months: slices.Clone(closed), suspects: map[string]timeRange{}, origins: map[string][]string{}}
}

// timeRange is [fromMs, untilMs).
type timeRange struct{ fromMs, untilMs int64 }

var allTime = timeRange{0, math.MaxInt64}

func (r timeRange) isEmpty() bool { return r.untilMs <= r.fromMs }

func (r timeRange) intersect(other timeRange) timeRange {
	return timeRange{max(r.fromMs, other.fromMs), min(r.untilMs, other.untilMs)}
}

func (m monthEntry) timeRange() timeRange { return timeRange{m.SinceMs, m.UntilMs} }

// suspect notes that a target's coverage, and its intervals in a range, may have changed.
func (g *monthGuard) suspect(target string, changed timeRange) {
	if len(g.months) == 0 {
		return
	}
	noted := g.suspects[target]
	switch {
	case noted.isEmpty():
		noted = changed
	case !changed.isEmpty():
		noted = timeRange{min(noted.fromMs, changed.fromMs), max(noted.untilMs, changed.untilMs)}
	}
	g.suspects[target] = noted
}

func (g *monthGuard) originsOf(target string) []string {
	if origins, found := g.origins[target]; found {
		return origins
	}
	return []string{target}
}

// rename moves what is noted of a target to its new name, which a join shares with another.
func (g *monthGuard) rename(oldName, newName string) {
	g.origins[newName] = slices.Concat(g.originsOf(newName), g.originsOf(oldName))
	g.origins[oldName] = nil
	if changed, found := g.suspects[oldName]; found {
		delete(g.suspects, oldName)
		g.suspect(newName, changed)
	}
}

// noteIntervals tells the guard of intervals that are being written or removed.
func (tx *Tx) noteIntervals(target string, intervals []Interval) {
	closedUntilMs := latestEndMs(tx.guard.months)
	for i := range intervals {
		if interval := &intervals[i]; interval.StartMs < closedUntilMs {
			tx.guard.suspect(target, timeRange{interval.StartMs, interval.EndMs + 1})
		}
	}
}

// noteSave tells the guard of a Save, unless that plainly lies after all closed months, as nearly every tick's does.
func (tx *Tx) noteSave(t *Target, batch Batch) {
	closedUntilMs := latestEndMs(tx.guard.months)
	if closedUntilMs == 0 {
		return
	}
	tx.noteIntervals(t.Name, batch.Intervals)
	stored, err := tx.Target(t.Name)
	if err != nil {
		return // nothing is left to compare with
	}
	reachesBack := func(e Event) bool { return e.limitsCoverage() && e.FromMs < closedUntilMs }
	spanChanged := stored.Imported != t.Imported ||
		stored.Live.FirstAttemptMs != t.Live.FirstAttemptMs || stored.Live.LastAttemptMs > t.Live.LastAttemptMs
	if spanChanged || slices.ContainsFunc(slices.Concat(batch.Events, t.pendingEvents(), stored.pendingEvents()), reachesBack) {
		tx.guard.suspect(t.Name, timeRange{})
	}
}

func (e Event) limitsCoverage() bool { return e.Kind == Uncovered || e.Kind == Paused }

func errChangesMonth(target, month string) error {
	return fmt.Errorf("%w: this would change what target %s served in %s, so nothing was written; to allow it, run `tokrec close --reopen %s`",
		ErrClosedMonth, target, month, month)
}

// checkClosedMonths fails if the transaction has changed a closed month.
func (tx *Tx) checkClosedMonths() error {
	if len(tx.guard.suspects) == 0 {
		return nil
	}
	return tx.Beside(func(committed *Tx) error {
		for _, name := range slices.Sorted(maps.Keys(tx.guard.suspects)) {
			if err := tx.compareMonths(committed, name); err != nil {
				return err
			}
		}
		return nil
	})
}

func (tx *Tx) compareMonths(committed *Tx, name string) error {
	changed := tx.guard.suspects[name]
	before, beforeErr := committed.loadDigester(tx.guard.originsOf(name))
	after, afterErr := tx.loadDigester([]string{name})
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		if _, isDamage := errors.AsType[*Damage](err); isDamage && changed.isEmpty() {
			return nil // damaged events must not stop recording
		}
		return err
	}

	// Time after the last attempt had no coverage yet. Recording goes on through it.
	attempted := timeRange{0, before.lastAttemptMs()}
	for _, month := range tx.guard.months {
		compared := month.timeRange().intersect(attempted)
		if before.coverage(compared) != after.coverage(compared) {
			return errChangesMonth(name, month.Name)
		}
		if month.timeRange().intersect(changed).isEmpty() {
			continue
		}
		usageBefore, beforeErr := before.usage(month.timeRange())
		usageAfter, afterErr := after.usage(month.timeRange())
		if err := cmp.Or(beforeErr, afterErr); err != nil {
			return err
		}
		if usageBefore != usageAfter {
			return errChangesMonth(name, month.Name)
		}
	}
	return nil
}

// digester reduces what some targets hold for a range of time to numbers that can be compared.
// Each is a sum of hashes, so the order of the records does not matter.
type digester struct {
	tx      *Tx
	targets []*Target
	// events holds each target's events that limit its coverage.
	events [][]Event
}

var digestSeed = maphash.MakeSeed()

func (tx *Tx) loadDigester(names []string) (*digester, error) {
	d := &digester{tx: tx}
	for _, name := range names {
		t, err := tx.Target(name)
		if err != nil {
			return nil, err
		}
		events, err := tx.AppendEvents(nil, t, 0, math.MaxInt64)
		if err != nil {
			return nil, err
		}
		d.targets = append(d.targets, t)
		d.events = append(d.events, slices.DeleteFunc(events, func(e Event) bool { return !e.limitsCoverage() }))
	}
	return d, nil
}

func (d *digester) lastAttemptMs() (lastMs int64) {
	for _, t := range d.targets {
		lastMs = max(lastMs, t.Span().LastAttemptMs)
	}
	return lastMs
}

// usage digests the part of each interval that lies in a month.
func (d *digester) usage(month timeRange) (digest uint64, err error) {
	fields := countFields | probeFields
	type part struct {
		model       string
		time        timeRange
		knowsCached bool
		counts      [fieldLimit]int64
	}
	add := func(i *Interval) {
		if i.StartMs < month.fromMs && i.EndMs == month.fromMs {
			return
		}
		p := part{model: i.Model, time: month.intersect(timeRange{i.StartMs, i.EndMs}), knowsCached: i.Known.Has(CachedTokens)}
		for f := range (fields & i.Known).All() {
			p.counts[f] = i.countBefore(f, month.untilMs) - i.countBefore(f, month.fromMs)
		}
		digest += maphash.Comparable(digestSeed, p)
	}
	for _, t := range d.targets {
		if err := d.tx.Scan(t, Scan{CutsMs: []int64{month.fromMs, month.untilMs}, Fields: fields, Singly: true}, add); err != nil {
			return 0, err
		}
	}
	return digest, nil
}

// countBefore returns the part of a count that lies before a time, as docs/file-format.md defines it.
func (i *Interval) countBefore(f Field, timeMs int64) int64 {
	switch {
	case timeMs <= i.StartMs:
		return 0
	case timeMs >= i.EndMs:
		return i.Value(f)
	}
	high, low := bits.Mul64(uint64(i.Value(f)), uint64(timeMs-i.StartMs))
	part, _ := bits.Div64(high, low, uint64(i.EndMs-i.StartMs))
	return int64(part)
}

// coverageScope is what an event leaves uncovered. The zero value is the whole target.
type coverageScope struct {
	model, source string
	sources       int64
}

// coverage digests the time in a window that is covered, and the parts of that
// time in which one model or source is not.
func (d *digester) coverage(window timeRange) (digest uint64) {
	type piece struct {
		scope coverageScope
		time  timeRange
	}
	for n, t := range d.targets {
		holes := coverageHoles(t, d.events[n])
		span := t.Span()
		attempted := window.intersect(timeRange{span.FirstAttemptMs, span.LastAttemptMs})
		for _, covered := range subtract(attempted, holes[coverageScope{}]) {
			for scope, ranges := range holes {
				if rest := subtract(covered, ranges); !slices.Equal(rest, []timeRange{covered}) {
					for _, hole := range subtract(covered, rest) {
						digest += maphash.Comparable(digestSeed, piece{scope, hole})
					}
				}
			}
			digest += maphash.Comparable(digestSeed, piece{time: covered})
		}
	}
	return digest
}

// coverageHoles returns a target's uncovered time by scope, each in order of its start.
func coverageHoles(t *Target, events []Event) map[coverageScope][]timeRange {
	holes := map[coverageScope][]timeRange{}
	importEndMs := t.Imported.LastAttemptMs
	if importEndMs != 0 {
		holes[coverageScope{}] = []timeRange{{importEndMs, t.Live.FirstAttemptMs}}
	}
	for _, e := range events {
		scope := coverageScope{model: e.Model}
		if e.Sources > 1 {
			scope = coverageScope{e.Model, e.Source, e.Sources}
		}
		hole := timeRange{e.FromMs, e.UntilMs}
		if hole.untilMs > importEndMs {
			hole.fromMs = max(hole.fromMs, importEndMs) // failed live attempts take nothing from imported time
		}
		holes[scope] = append(holes[scope], hole)
	}
	for _, ranges := range holes {
		slices.SortFunc(ranges, func(a, b timeRange) int { return cmp.Compare(a.fromMs, b.fromMs) })
	}
	return holes
}

// subtract returns the parts of whole that lie in none of the holes, which are in order of their start.
func subtract(whole timeRange, holes []timeRange) (rest []timeRange) {
	for _, hole := range holes {
		if hole.intersect(whole).isEmpty() {
			continue
		}
		if hole.fromMs > whole.fromMs {
			rest = append(rest, timeRange{whole.fromMs, hole.fromMs})
		}
		whole.fromMs = hole.untilMs
	}
	if !whole.isEmpty() {
		rest = append(rest, whole)
	}
	return rest
}
