package store

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/spread"
)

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
			count := i.Value(f)
			p.counts[f] = spread.Before(count, i.StartMs, i.EndMs, month.untilMs) - spread.Before(count, i.StartMs, i.EndMs, month.fromMs)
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
				// Subtracting twice joins the holes that touch or overlap, and clips them.
				for _, hole := range subtract(covered, subtract(covered, ranges)) {
					digest += maphash.Comparable(digestSeed, piece{scope, hole})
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
