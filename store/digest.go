package store

import (
	"hash/maphash"
	"math"

	"github.com/tokrec/tokrec/internal/spread"
	"github.com/tokrec/tokrec/internal/timerange"
)

// digester reduces what some targets hold for a range of time to numbers that can be compared.
// Each is a sum of hashes, so the order of the records does not matter.
type digester struct {
	tx      *Tx
	targets []*Target
	// uncovered holds each target's uncovered time.
	uncovered []map[coverageScope]timerange.Union
}

var digestSeed = maphash.MakeSeed()

func (tx *Tx) loadDigester(names []string) (*digester, error) {
	d := &digester{tx: tx}
	for _, name := range names {
		t, err := tx.Target(name)
		if err != nil {
			return nil, err
		}
		uncovered, err := tx.uncoveredTime(t)
		if err != nil {
			return nil, err
		}
		d.targets = append(d.targets, t)
		d.uncovered = append(d.uncovered, uncovered)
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
func (d *digester) usage(month timerange.Range) (digest uint64, err error) {
	fields := countFields | probeFields
	type part struct {
		model       string
		time        timerange.Range
		knowsCached bool
		counts      [fieldLimit]int64
	}
	add := func(i *Interval) {
		if i.StartMs < month.FromMs && i.EndMs == month.FromMs {
			return
		}
		p := part{model: i.Model, time: month.Within(timerange.Range{FromMs: i.StartMs, UntilMs: i.EndMs}), knowsCached: i.Known.Has(CachedTokens)}
		for f := range (fields & i.Known).All() {
			count := i.Values[f]
			p.counts[f] = spread.Before(count, i.StartMs, i.EndMs, month.UntilMs) - spread.Before(count, i.StartMs, i.EndMs, month.FromMs)
		}
		digest += maphash.Comparable(digestSeed, p)
	}
	for _, t := range d.targets {
		if err := d.tx.Scan(t, Scan{CutsMs: []int64{month.FromMs, month.UntilMs}, Fields: fields, Singly: true}, add); err != nil {
			return 0, err
		}
	}
	return digest, nil
}

// coverageScope is what an event leaves uncovered. The zero value is the whole target.
type coverageScope struct {
	model, source string
	sources       int64
}

// coverage digests the time in a window that is covered, and the parts of that
// time in which one model or source is not.
func (d *digester) coverage(window timerange.Range) (digest uint64) {
	type piece struct {
		scope coverageScope
		time  timerange.Range
	}
	for n, t := range d.targets {
		uncovered := d.uncovered[n]
		span := t.Span()
		attempted := window.Within(timerange.Range{FromMs: span.FirstAttemptMs, UntilMs: span.LastAttemptMs})
		for _, covered := range timerange.NewUnion([]timerange.Range{attempted}).Without(uncovered[coverageScope{}]) {
			for scope, ranges := range uncovered {
				for _, r := range ranges.Touching(covered) {
					digest += maphash.Comparable(digestSeed, piece{scope, r.Within(covered)})
				}
			}
			digest += maphash.Comparable(digestSeed, piece{time: covered})
		}
	}
	return digest
}

// uncoveredTime returns a target's uncovered time by scope.
func (tx *Tx) uncoveredTime(t *Target) (map[coverageScope]timerange.Union, error) {
	byScope := map[coverageScope]timerange.Union{{}: {t.TimeBetweenHistories()}}
	err := tx.EachEvent(t, 0, math.MaxInt64, func(e *Event) {
		scope := coverageScope{model: e.Model}
		if e.Sources > 1 {
			scope = coverageScope{e.Model, e.Source, e.Sources}
		}
		if e.LimitsCoverage() {
			byScope[scope] = append(byScope[scope], t.UnobservedTime(e))
		}
	})
	for scope, ranges := range byScope {
		byScope[scope] = timerange.NewUnion(ranges)
	}
	return byScope, err
}
