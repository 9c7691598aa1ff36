package query

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// Group says what a row is about. A name that rows are not grouped by is empty,
// as is the Owner of what has none.
type Group struct {
	// The period is clipped to the window.
	PeriodStart, PeriodEnd time.Time
	Owner, Target, Model   string
}

func (g *Group) name(d Dimension) string {
	switch d {
	case Owner:
		return g.Owner
	case Target:
		return g.Target
	}
	return g.Model
}

// needs says what a report reads, so that it decodes no more than that.
type needs struct {
	fields  store.FieldSet
	metrics []store.Metric
	// peak, unless 0, is the field whose peak rate is wanted.
	peak         store.Field
	probes, cost bool
}

// figures is all that is known of a row, or of a part of one.
type figures struct {
	tally.Sum
	// estimated are the tokens from intervals that the row's edges cut.
	estimated int64
	flows     []tally.Flow
	probes    []*store.Probe

	cost     decimal.Decimal
	unpriced bool

	// spanMs is the time that should have been observed, weighed by target.
	spanMs, coveredMs int64
	// attempts is the time between the first and last attempt of the row's targets.
	attempts tally.Stretch
	targets  int
	open     bool
}

func (f *figures) coverage() *float64 {
	if f.spanMs == 0 {
		return nil
	}
	return new(float64(f.coveredMs) / float64(f.spanMs))
}

func (f *figures) isGap() bool { return isGap(f.Tokens(), f.spanMs, f.coveredMs) }

// isGap reports whether a chart should show a time as not observed rather than as idle.
func isGap(tokens, spanMs, coveredMs int64) bool { return tokens == 0 && 2*coveredMs < max(spanMs, 1) }

// isRead is false for a row that has only probes.
func (f *figures) isRead() bool { return f.targets > 0 }

type row struct {
	Group
	figures
}

func (r *row) period() tally.Stretch {
	return tally.Stretch{FromMs: r.PeriodStart.UnixMilli(), UntilMs: r.PeriodEnd.UnixMilli()}
}

func (r *row) seconds() float64 { return float64(r.period().Within(r.attempts).Ms()) / 1000 }

// per returns a count for each of so many seconds.
func (r *row) per(count *int64, seconds float64) *float64 {
	if count == nil || r.seconds() == 0 {
		return nil
	}
	return new(float64(*count) * seconds / r.seconds())
}

type rowKey struct {
	period               int
	owner, target, model string
}

// grid adds a scope's intervals up into rows.
//
// The window is cut at the periods' edges and wherever a price or an owner
// begins, so that within each slice everything has one row and one price.
type grid struct {
	*scope
	needs
	edgesMs, cutsMs            []int64
	byOwner, byTarget, byModel bool

	rows map[rowKey]*row
	// byPeriod has the same rows, nearly sorted.
	byPeriod [][]*row
	total    row
	facts    facts
	// memberships are kept for a sparkline.
	memberships []membership
}

func (s *scope) tabulate(n needs) (*grid, error) {
	g := &grid{scope: s, needs: n}
	names := s.names()
	g.byOwner, g.byTarget, g.byModel = slices.Contains(names, Owner), slices.Contains(names, Target), slices.Contains(names, Model)
	g.total.Group = Group{PeriodStart: s.time(s.sinceMs), PeriodEnd: s.time(s.untilMs)}
	if err := g.cut(); err != nil {
		return nil, err
	}
	const likelyRowsAtMost = 1 << 16
	g.rows = make(map[rowKey]*row, min((len(g.edgesMs)-1)*len(s.targets), likelyRowsAtMost))
	g.byPeriod = make([][]*row, len(g.edgesMs))
	return g, g.addTargets()
}

func (g *grid) cut() (err error) {
	periods := calendar.Periods{
		SinceMs: g.sinceMs, UntilMs: g.untilMs, Zone: g.zone(), Unit: g.unit(), StepMs: g.Step.Milliseconds(),
	}
	var lastMs int64
	for _, t := range g.targets {
		lastMs = max(lastMs, g.spanEndMs(t))
	}
	g.edgesMs, err = periods.EdgesMs(cmp.Or(g.attempts.FirstAttemptMs, g.untilMs), lastMs, maxRows)
	if errors.Is(err, calendar.ErrTooMany) || g.leastRows() > maxRows {
		return errTooManyRows()
	}
	g.cutsMs = slices.Clone(g.edgesMs)
	for _, changeMs := range g.Billing.changesMs() {
		if changeMs > g.edgesMs[0] && changeMs < g.edgesMs[len(g.edgesMs)-1] {
			g.cutsMs = append(g.cutsMs, changeMs)
		}
	}
	slices.Sort(g.cutsMs)
	g.cutsMs = slices.Compact(g.cutsMs)
	return nil
}

// leastRows lets a report that is plainly too long be refused before any work.
func (g *grid) leastRows() (rows int) {
	if !g.byTarget || len(g.Models) > 0 {
		return 0
	}
	for _, t := range g.targets {
		if span := t.Span(); span.LastReadingMs != 0 {
			rows += indexAt(g.edgesMs, span.LastAttemptMs) - indexAt(g.edgesMs, span.FirstAttemptMs)
		}
	}
	return rows
}

// indexAt returns the stretch between cuts that holds a time, or the nearest one.
func indexAt(cutsMs []int64, timeMs int64) int {
	return sort.Search(len(cutsMs)-2, func(i int) bool { return cutsMs[i+1] > timeMs })
}

func (g *grid) slice(i int) tally.Stretch {
	return tally.Stretch{FromMs: g.cutsMs[i], UntilMs: g.cutsMs[i+1]}
}

func (g *grid) keyOf(slice int, target, model string) rowKey {
	key := rowKey{period: slice}
	if len(g.cutsMs) > len(g.edgesMs) {
		key.period = indexAt(g.edgesMs, g.cutsMs[slice])
	}
	if g.byOwner {
		key.owner = g.Billing.ownerOf(target, model, g.cutsMs[slice])
	}
	if g.byTarget {
		key.target = target
	}
	if g.byModel {
		key.model = model
	}
	return key
}

func (g *grid) rowOf(slice int, target, model string) *row {
	key := g.keyOf(slice, target, model)
	r := g.rows[key]
	if r == nil {
		r = &row{Group: Group{g.time(g.edgesMs[key.period]), g.time(g.edgesMs[key.period+1]), key.owner, key.target, key.model}}
		g.rows[key], g.byPeriod[key.period] = r, append(g.byPeriod[key.period], r)
	}
	return r
}

func (g *grid) sortedRows() []*row {
	names := g.names()
	for _, rows := range g.byPeriod {
		slices.SortFunc(rows, func(a, b *row) (order int) {
			for i := 0; order == 0 && i < len(names); i++ {
				order = cmp.Compare(a.name(names[i]), b.name(names[i]))
			}
			return order
		})
	}
	return slices.Concat(g.byPeriod...)
}
