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

	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// WriteOpenMetrics writes the stitched counters at each reading in the window.
// They count from the start of the history, whatever the window, so that
// successive exports continue one another.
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
			if !s.known.Has(family.field) {
				continue
			}
			name := fmt.Sprintf(`%s_total{target="%s",model="%s"} `, family.name, escaper.Replace(s.target), escaper.Replace(s.model))
			for _, p := range s.points {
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

func counterFamilies() [4]counterFamily {
	return [...]counterFamily{
		{"tokrec_prompt_tokens", "Prompt tokens, cached ones included.", store.UncachedTokens},
		{"tokrec_cached_tokens", "Prompt tokens that a cache served.", store.CachedTokens},
		{"tokrec_generation_tokens", "Generated tokens.", store.GenerationTokens},
		{"tokrec_requests", "Finished requests.", store.Requests},
	}
}

type counterSeries struct {
	target, model string
	known         store.FieldSet
	points        []counterPoint
}

// counterPoint has a count for each family.
type counterPoint struct {
	atMs   int64
	counts [4]int64
}

func (s *scope) counterSeries() (all []*counterSeries, _ error) {
	fields := (&grid{needs: needs{fields: store.Fields(store.Requests)}}).scanFields()
	for _, t := range s.targets {
		byModel := map[string]*counterSeries{}
		collect := func(i *store.Interval) {
			if !passes(s.Models, i.Model) || i.EndMs >= s.untilMs {
				return
			}
			series := byModel[i.Model]
			if series == nil {
				series = &counterSeries{target: t.Name, model: i.Model}
				byModel[i.Model] = series
			}
			var sum tally.Sum
			part := sum.Add(i, i.StartMs, i.EndMs+1, s.IncludeProbes)
			// A point at the start gives the first interval something to rise from.
			if n := len(series.points); n == 0 || series.points[n-1].atMs != i.StartMs {
				series.points = append(series.points, counterPoint{atMs: i.StartMs})
			}
			series.known |= i.Known
			series.points = append(series.points, counterPoint{i.EndMs, [4]int64{
				part[store.UncachedTokens] + part[store.CachedTokens], part[store.CachedTokens], part[store.GenerationTokens], part[store.Requests],
			}})
		}
		if err := s.tx.Scan(t, store.Scan{CutsMs: []int64{0, s.untilMs}, Fields: fields, Singly: true}, collect); err != nil {
			return nil, err
		}
		for _, model := range slices.Sorted(maps.Keys(byModel)) {
			byModel[model].accumulate(s.sinceMs)
			all = append(all, byModel[model])
		}
	}
	return all, nil
}

// accumulate turns increments into running totals, and keeps those from a time on.
func (c *counterSeries) accumulate(sinceMs int64) {
	// Loaders read the time as a float, so points closer than this could collide.
	const leastGapMs = 3
	slices.SortStableFunc(c.points, func(a, b counterPoint) int { return cmp.Compare(a.atMs, b.atMs) })
	var kept []counterPoint
	var total counterPoint
	for _, p := range c.points {
		for i, count := range p.counts {
			total.counts[i] += count
		}
		if last := len(kept) - 1; last >= 0 && p.atMs-kept[last].atMs < leastGapMs {
			kept = kept[:last]
		}
		if total.atMs = p.atMs; p.atMs >= sinceMs {
			kept = append(kept, total)
		}
	}
	c.points = kept
}
