package query

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// WriteOpenMetrics writes the stitched counters at each reading in the window.
// They count from the start of the history, whatever the window, so that
// successive exports continue one another. A counter has no samples for a time
// in which the server did not report it.
func WriteOpenMetrics(ctx context.Context, w io.Writer, db store.DB, r Request) error {
	all, err := view(ctx, db, r, (*scope).counterSeries)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, 64<<10)
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for i, family := range counterFamilies() {
		fmt.Fprintf(out, "# HELP %s %s\n# TYPE %[1]s counter\n", family.name, family.help)
		for _, s := range all {
			name := fmt.Sprintf(`%s_total{target="%s",model="%s"} `, family.name, escaper.Replace(s.target), escaper.Replace(s.model))
			for _, p := range s.points {
				if !p.known.Has(family.field) {
					continue
				}
				line := append(strconv.AppendInt(append(out.AvailableBuffer(), name...), p.counts[i], 10), ' ')
				if _, err := out.Write(append(strconv.AppendFloat(line, float64(p.atMs)/1000, 'f', 3, 64), '\n')); err != nil {
					return err
				}
			}
		}
	}
	fmt.Fprint(out, "# EOF\n")
	return out.Flush()
}

type counterFamily struct {
	name, help string
	field      store.Field
}

func counterFamilies() [len(counterValues{})]counterFamily {
	return [...]counterFamily{
		{"tokrec_prompt_tokens", "Prompt tokens, cached ones included.", store.UncachedTokens},
		{"tokrec_cached_tokens", "Prompt tokens that a cache served.", store.CachedTokens},
		{"tokrec_generation_tokens", "Generated tokens.", store.GenerationTokens},
		{"tokrec_requests", "Finished requests.", store.Requests},
	}
}

// counterValues has a count for each family.
type counterValues [4]int64

func valuesOf(i *store.Interval, includeProbes bool) counterValues {
	part := new(tally.Sum).Add(i, tally.TimeRange{FromMs: i.StartMs, UntilMs: i.EndMs + 1}, tally.Options{IncludeProbes: includeProbes, CountsOnly: true})
	return counterValues{
		part.Of(store.UncachedTokens) + part.Of(store.CachedTokens), part.Of(store.CachedTokens), part.Of(store.GenerationTokens), part.Of(store.Requests),
	}
}

func (v *counterValues) add(other counterValues) {
	for i, count := range other {
		v[i] += count
	}
}

type counterPoint struct {
	atMs   int64
	known  store.FieldSet
	counts counterValues
}

type counterSeries struct {
	target, model string
	// before is what was counted before the window.
	before counterValues
	points []counterPoint
}

func (s *scope) counterSeries() (all []*counterSeries, _ error) {
	for _, t := range s.Targets {
		byModel, err := s.readCounters(t)
		if err != nil {
			return nil, err
		}
		for _, model := range slices.Sorted(maps.Keys(byModel)) {
			byModel[model].accumulate()
			all = append(all, byModel[model])
		}
	}
	return all, nil
}

// readCounters returns series whose points are still increments, in no order.
func (s *scope) readCounters(t *store.Target) (map[string]*counterSeries, error) {
	fields := aggregate.ScanFields(store.Fields(store.Requests))
	byModel := map[string]*counterSeries{}
	err := s.Tx.Scan(t, store.Scan{CutsMs: []int64{s.SinceMs, s.UntilMs}, Fields: fields, Singly: true}, func(i *store.Interval) {
		if !wildcard.MatchAny(s.Filter.Models, i.Model) {
			return
		}
		series := byModel[i.Model]
		if series == nil {
			series = &counterSeries{target: t.Name, model: i.Model}
			byModel[i.Model] = series
		}
		// A point at the start gives the interval something to rise from.
		if i.StartMs >= s.SinceMs {
			series.add(counterPoint{atMs: i.StartMs, known: i.Known})
		}
		if i.EndMs < s.UntilMs {
			series.add(counterPoint{i.EndMs, i.Known, valuesOf(i, s.request.IncludeProbes)})
		}
	})
	if err != nil || s.SinceMs <= 0 {
		return byModel, err
	}
	return byModel, s.Tx.Scan(t, store.Scan{CutsMs: []int64{0, s.SinceMs}, Fields: fields}, func(i *store.Interval) {
		if series := byModel[i.Model]; series != nil && i.EndMs < s.SinceMs {
			series.before.add(valuesOf(i, s.request.IncludeProbes))
		}
	})
}

// add appends an increment, or joins it to the last where that is too close:
// loaders read the time as a float, and can make it a millisecond less.
func (c *counterSeries) add(p counterPoint) {
	const leastGapMs = 3
	if n := len(c.points); n > 0 {
		if last := c.points[n-1]; last.atMs <= p.atMs && p.atMs < last.atMs+leastGapMs {
			p.counts.add(last.counts)
			p.known |= last.known
			c.points = c.points[:n-1]
		}
	}
	c.points = append(c.points, p)
}

// accumulate puts the increments in order and turns them into running totals.
func (c *counterSeries) accumulate() {
	increments := c.points
	slices.SortStableFunc(increments, func(a, b counterPoint) int { return cmp.Compare(a.atMs, b.atMs) })
	c.points = increments[:0]
	for _, p := range increments {
		c.add(p)
	}
	total := c.before
	for i := range c.points {
		total.add(c.points[i].counts)
		c.points[i].counts = total
	}
}
