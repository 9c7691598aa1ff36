package query

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/store"
)

// WriteOpenMetrics writes the stitched counters at each reading in the window.
// They count from the start of the history, whatever the window, so that
// successive exports continue one another. A counter has no samples for a time
// in which the server did not report it.
//
// One counter of a few targets is read at a time, and the file is closed while
// that is written. The counters are the servers' own, so they cannot be filtered by owner.
func WriteOpenMetrics(ctx context.Context, w io.Writer, db store.DB, r Request) error {
	if len(r.Owners) > 0 {
		return errors.New("the counters of OpenMetrics have no owners; filter them by target or model")
	}
	// Every read gets the same window and targets.
	names, err := view(ctx, db, r, func(s *scope) (names []string, _ error) {
		r = s.fixedRequest()
		for _, t := range s.Targets {
			names = append(names, t.Name)
		}
		return names, nil
	})
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, 64<<10)
	for _, family := range CounterFamilies() {
		fmt.Fprintf(out, "# HELP %s %s\n# TYPE %[1]s counter\n", family.Name, family.Help)
		reader := counterReader{request: r, family: family, unread: names}
		for len(reader.unread) > 0 {
			if err := db.View(ctx, reader.readBatch); err != nil {
				return err
			}
			if err := family.write(out, reader.batch); err != nil {
				return err
			}
		}
	}
	fmt.Fprint(out, "# EOF\n")
	return out.Flush()
}

// CounterFamily is one counter of every model.
type CounterFamily struct {
	Name, Help string
	// Of returns the counter's value in a row of usage.
	Of func(UsageRow) *int64
	// The counter is the sum of fields, and is known where the first of them is.
	fields []store.Field
}

// CounterFamilies returns the counters that tokrec gives to Prometheus.
func CounterFamilies() []CounterFamily {
	return []CounterFamily{
		{
			"tokrec_prompt_tokens", "Prompt tokens, cached ones included.",
			func(r UsageRow) *int64 { return r.PromptTokens }, []store.Field{store.UncachedTokens, store.CachedTokens},
		},
		{
			"tokrec_cached_tokens", "Prompt tokens that a cache served.",
			func(r UsageRow) *int64 { return r.CachedTokens }, []store.Field{store.CachedTokens},
		},
		{
			"tokrec_generation_tokens", "Generated tokens.",
			func(r UsageRow) *int64 { return r.GenerationTokens }, []store.Field{store.GenerationTokens},
		},
		{"tokrec_requests", "Finished requests.", func(r UsageRow) *int64 { return r.Requests }, []store.Field{store.Requests}},
	}
}

func (f CounterFamily) write(out *bufio.Writer, batch []*counterSeries) error {
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for _, series := range batch {
		name := fmt.Sprintf(`%s_total{target="%s",model="%s"} `, f.Name, escaper.Replace(series.target), escaper.Replace(series.model))
		total := series.before
		for _, point := range series.points {
			total += point.increase
			if !point.isKnown {
				continue
			}
			line := append(out.AvailableBuffer(), name...)
			line = strconv.AppendInt(line, total, 10)
			line = append(line, ' ')
			line = strconv.AppendFloat(line, float64(point.atMs)/1000, 'f', 3, 64)
			if _, err := out.Write(append(line, '\n')); err != nil {
				return err
			}
		}
	}
	return nil
}

// counterSeries is one counter of one model.
type counterSeries struct {
	target, model string
	// before is what was counted before the window.
	before int64
	points []counterPoint
}

type counterPoint struct {
	atMs, increase int64
	isKnown        bool
}

// add appends a point, or joins it to the last where that is too close:
// loaders read the time as a float, and can make it a millisecond less.
func (c *counterSeries) add(p counterPoint) {
	const leastGapMs = 3
	if n := len(c.points); n > 0 {
		if last := c.points[n-1]; last.atMs <= p.atMs && p.atMs < last.atMs+leastGapMs {
			p.increase += last.increase
			p.isKnown = p.isKnown || last.isKnown
			c.points = c.points[:n-1]
		}
	}
	c.points = append(c.points, p)
}

// sort puts the points in order, since imported and live history are read one after the other.
func (c *counterSeries) sort() {
	unsorted := c.points
	slices.SortStableFunc(unsorted, func(a, b counterPoint) int { return cmp.Compare(a.atMs, b.atMs) })
	c.points = unsorted[:0]
	for _, p := range unsorted {
		c.add(p)
	}
}

// counterReader reads one family's series, a batch of targets at a time.
type counterReader struct {
	request Request
	family  CounterFamily
	// unread names the targets that are still to be read.
	unread []string
	batch  []*counterSeries
}

// readBatch replaces the batch with the series of the next targets.
func (c *counterReader) readBatch(tx *store.Tx) error {
	const pointsPerBatch = 50_000
	c.batch = nil
	for points := 0; points < pointsPerBatch && len(c.unread) > 0; c.unread = c.unread[1:] {
		if !tx.Has(c.unread[0]) {
			return fmt.Errorf("%s was renamed or forgotten during the export; run it again", c.unread[0])
		}
		t, err := tx.Target(c.unread[0])
		if err != nil {
			return err
		}
		byModel, err := c.readTarget(tx, t)
		if err != nil {
			return err
		}
		for _, model := range slices.Sorted(maps.Keys(byModel)) {
			series := byModel[model]
			series.sort()
			c.batch = append(c.batch, series)
			points += len(series.points)
		}
	}
	return nil
}

// readTarget returns a target's series by model, with their points in no order.
func (c *counterReader) readTarget(tx *store.Tx, t *store.Target) (map[string]*counterSeries, error) {
	sinceMs, untilMs := c.request.Since.UnixMilli(), c.request.Until.UnixMilli()
	fields := store.Fields(c.family.fields...)
	if c.request.IncludeProbes {
		for _, f := range c.family.fields {
			ofProbes, _ := f.OfProbes()
			fields |= store.Fields(ofProbes)
		}
	}
	increase := func(i *store.Interval) (sum int64) {
		for f := range fields.All() {
			sum += i.Values[f]
		}
		return sum
	}

	byModel := map[string]*counterSeries{}
	err := tx.Scan(t, store.Scan{CutsMs: []int64{sinceMs, untilMs}, Fields: fields, Singly: true}, func(i *store.Interval) {
		if !wildcard.MatchAny(c.request.Models, i.Model) {
			return
		}
		series := byModel[i.Model]
		if series == nil {
			series = &counterSeries{target: t.Name, model: i.Model}
			byModel[i.Model] = series
		}
		isKnown := i.Known.Has(c.family.fields[0])
		// A point at the start gives the interval something to rise from.
		if i.StartMs >= sinceMs {
			series.add(counterPoint{atMs: i.StartMs, isKnown: isKnown})
		}
		if i.EndMs < untilMs {
			series.add(counterPoint{atMs: i.EndMs, increase: increase(i), isKnown: isKnown})
		}
	})
	if err != nil || sinceMs <= 0 {
		return byModel, err
	}
	return byModel, tx.Scan(t, store.Scan{CutsMs: []int64{0, sinceMs}, Fields: fields}, func(i *store.Interval) {
		if series := byModel[i.Model]; series != nil && i.EndMs < sinceMs {
			series.before += increase(i)
		}
	})
}
