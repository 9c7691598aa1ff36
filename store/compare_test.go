package store

import (
	"cmp"
	"maps"
	"math"
	"reflect"
	"slices"
	"sort"

	"pgregory.net/rapid"
)

// answers is all that can be asked of a target for a set of cuts.
type answers struct {
	sums      map[place]sums
	events    []Event
	probes    []Probe
	nearestMs int64
}

// place is a slice between two cuts, or for an interval that reaches a cut, its own times.
type place struct {
	model          string
	slice          int
	startMs, endMs int64
}

type sums struct {
	known                        FieldSet
	readings, tokens, runningMax int64
	buckets                      [3]int64
	sumMs                        int64
}

func (a *answers) add(cutsMs []int64, i *Interval, readings, runningMax int64) {
	sliceOf := func(ms int64) int { return sort.Search(len(cutsMs), func(n int) bool { return cutsMs[n] > ms }) }
	at := place{model: i.Model, slice: sliceOf(i.StartMs)}
	if sliceOf(i.EndMs) != at.slice {
		at.startMs, at.endMs = i.StartMs, i.EndMs
	}
	s := a.sums[at]
	s.known |= i.Known
	s.runningMax = max(s.runningMax, runningMax)
	s.readings += readings
	s.tokens += i.Values[UncachedTokens]
	for _, h := range i.Histograms {
		s.sumMs += h.SumMs
		for bucket, count := range h.Counts {
			s.buckets[bucket] += count
		}
	}
	a.sums[at] = s
}

func (h *history) answer(cutsMs []int64) answers {
	a, sinceMs, untilMs := answers{sums: map[place]sums{}}, cutsMs[0], cutsMs[len(cutsMs)-1]
	var firstMs int64
	for _, batch := range []*Batch{&h.imported, &h.live} {
		for _, i := range batch.Intervals {
			if i.EndMs >= sinceMs && i.StartMs < untilMs {
				a.add(cutsMs, &i, 1, i.Values[Running])
			}
			firstMs = min(cmp.Or(firstMs, i.EndMs), i.EndMs)
			if i.EndMs <= sinceMs {
				a.nearestMs = max(a.nearestMs, i.EndMs)
			}
		}
		for _, e := range batch.Events {
			if e.UntilMs >= sinceMs && e.FromMs < untilMs {
				a.events = append(a.events, e)
			}
		}
		for _, p := range batch.Probes {
			if p.AtMs >= sinceMs && p.AtMs < untilMs {
				a.probes = append(a.probes, p)
			}
		}
	}
	a.nearestMs = cmp.Or(a.nearestMs, firstMs)
	return a
}

func ask(db DB, name string, cutsMs []int64, singly bool) (a answers, err error) {
	a.sums = map[place]sums{}
	sinceMs, untilMs := cutsMs[0], cutsMs[len(cutsMs)-1]
	err = db.View(background, func(tx *Tx) error {
		t, err := tx.Target(name)
		if err != nil {
			return err
		}
		scan := Scan{CutsMs: cutsMs, Fields: Fields(UncachedTokens, Requests, Running), Metrics: []Metric{Queue}, Singly: singly}
		err = tx.Scan(t, scan, func(i *Interval) { a.add(cutsMs, i, i.Readings, i.Values[RunningMax]) })
		var eventsErr, probesErr, nearestErr error
		a.events, eventsErr = tx.AppendEvents(nil, t, sinceMs, untilMs)
		a.probes, probesErr = tx.Probes(t, sinceMs, untilMs)
		a.nearestMs, _, nearestErr = tx.NearestReading(t, sinceMs)
		return cmp.Or(err, eventsErr, probesErr, nearestErr)
	})
	return a, err
}

func (m *mirror) compare(t *rapid.T, name string, cutsMs []int64) {
	got, err := ask(m.db, name, cutsMs, m.random.IntN(4) == 0)
	must(t, err)
	want := m.targets[name].answer(cutsMs)
	if m.targets[name].crowded {
		got.nearestMs = want.nearestMs
	}
	for _, a := range []answers{got, want} {
		slices.SortFunc(a.events, func(a, b Event) int { return cmp.Compare(a.Requests, b.Requests) })
		slices.SortFunc(a.probes, func(a, b Probe) int { return cmp.Or(cmp.Compare(a.AtMs, b.AtMs), cmp.Compare(a.TTFTUs, b.TTFTUs)) })
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s, cut at %d:\n got %+v\nwant %+v", name, cutsMs, got, want)
	}
}

func (m *mirror) compareWindow(t *rapid.T, name string) {
	if h := m.targets[name]; h != nil {
		cutsMs := []int64{m.someTime(h), m.someTime(h), m.someTime(h), m.someTime(h)}[:2+m.random.IntN(3)]
		slices.Sort(cutsMs)
		cutsMs[len(cutsMs)-1]++
		m.compare(t, name, slices.Compact(cutsMs))
	}
}

func (m *mirror) compareAll(t *rapid.T) {
	var names []string
	must(t, m.db.View(background, func(tx *Tx) error { names = tx.Names(); return nil }))
	if want := slices.Sorted(maps.Keys(m.targets)); !slices.Equal(names, want) {
		t.Fatalf("the targets are %q, want %q", names, want)
	}
	for _, name := range names {
		m.compare(t, name, []int64{0, math.MaxInt64})
	}
}
