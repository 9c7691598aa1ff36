package aggregate

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store"
)

// Coverage says which of one target's time was observed.
type Coverage struct {
	// Span is the time that should have been observed by now, but for Paused.
	Span timerange.Range
	// Paused is the time in which the target was retired.
	Paused timerange.Union

	// rowsEndMs is the time up to which the target has rows.
	rowsEndMs int64
	// withoutCounters is the time in which the server showed no token counters.
	withoutCounters timerange.Union
	// uncovered is by model, which is empty for the whole target. A model's includes the whole target's.
	uncovered map[string]*uncoveredTime
}

// uncoveredTime is the time in which one model was not observed.
type uncoveredTime struct {
	// wholly is the time in which none of its sources was, and own the part of all its
	// uncovered time that is not just the whole target's.
	wholly, own timerange.Union
	// partly is the rest, in order.
	partly []weightedRange
}

// weightedRange is a time in which a share of the sources was not observed.
type weightedRange struct {
	timerange.Range
	share float64
}

// coverageEvents gathers the time in which a target was retired or not observed.
type coverageEvents struct {
	target   *store.Target
	paused   []timerange.Range
	ofTarget unseenTime
	byModel  map[string]*unseenTime
}

// unseenTime is ranges in any order: those in which no source was observed, and those in which some were.
type unseenTime struct {
	wholly []timerange.Range
	partly []weightedRange
}

func newCoverageEvents(t *store.Target) *coverageEvents {
	return &coverageEvents{target: t, byModel: map[string]*unseenTime{}}
}

// add takes an event of any kind.
func (c *coverageEvents) add(e *store.Event) {
	if !e.LimitsCoverage() {
		return
	}
	during := c.target.UnobservedTime(e)
	if e.Kind == store.Paused {
		c.paused = append(c.paused, during)
		return
	}
	unseen := c.unseenOf(e.Model)
	if e.Sources > 1 {
		unseen.partly = append(unseen.partly, weightedRange{during, 1 / float64(e.Sources)})
	} else {
		unseen.wholly = append(unseen.wholly, during)
	}
}

// unseenOf takes an empty model for the whole target.
func (c *coverageEvents) unseenOf(model string) *unseenTime {
	if model == "" {
		return &c.ofTarget
	}
	if c.byModel[model] == nil {
		c.byModel[model] = &unseenTime{}
	}
	return c.byModel[model]
}

// CoverageOf returns a target's coverage for the time that the events are from.
func (s *Scope) CoverageOf(t *store.Target, events []store.Event) (*Coverage, error) {
	found := newCoverageEvents(t)
	for i := range events {
		found.add(&events[i])
	}
	return s.coverageWith(t, found)
}

// coverageWith returns a target's coverage, given what its events say of it. It reuses their memory.
func (s *Scope) coverageWith(t *store.Target, events *coverageEvents) (*Coverage, error) {
	attempts := t.Span()
	c := &Coverage{
		Span:      timerange.Range{FromMs: attempts.FirstAttemptMs, UntilMs: attempts.LastAttemptMs},
		rowsEndMs: s.SpanEndMs(t), withoutCounters: timeWith(t, problem.NoTokenCounters),
	}
	addUnseen := func(fromMs, untilMs int64) {
		events.ofTarget.wholly = append(events.ofTarget.wholly, timerange.Range{FromMs: fromMs, UntilMs: untilMs})
	}
	if s.IsOverdue(t) {
		c.Span.UntilMs = s.NowMs
		addUnseen(attempts.LastAttemptMs, s.NowMs)
	}
	events.ofTarget.wholly = append(events.ofTarget.wholly, t.TimeBetweenHistories())
	outside, unread := s.closedTimeOf(t)
	for _, r := range unread {
		c.Span.UntilMs = max(c.Span.UntilMs, r.UntilMs)
		addUnseen(r.FromMs, r.UntilMs)
	}
	falseStart, err := s.timeBeforeLastFalseStart(t)
	if err != nil {
		return nil, err
	}
	c.Paused = timerange.NewUnion(slices.Concat(falseStart, events.paused, outside)).Without(unread)

	c.uncovered = map[string]*uncoveredTime{}
	for model, own := range events.byModel {
		c.uncovered[model] = uncoveredOfModel(events.ofTarget, *own, c.Paused)
	}
	c.uncovered[""] = newUncoveredTime(events.ofTarget, c.Paused)
	return c, nil
}

// timeBeforeLastFalseStart returns the time up to the end of the last pause before a
// target's first reading. Rows of that time became final without the target, which
// was retired and had never been read, so it must stay out of them.
func (s *Scope) timeBeforeLastFalseStart(t *store.Target) (ranges []timerange.Range, _ error) {
	span := t.Span()
	if span.FirstCountedMs <= max(span.FirstAttemptMs, s.SinceMs) {
		return nil, nil
	}
	events, err := s.Tx.AppendEvents(nil, t, span.FirstAttemptMs, span.FirstCountedMs)
	for _, e := range events {
		if e.Kind == store.Paused && e.UntilMs <= span.FirstCountedMs {
			ranges = append(ranges, timerange.Range{FromMs: span.FirstAttemptMs, UntilMs: e.UntilMs})
		}
	}
	return ranges, err
}

// closedTimeOf returns the time of closed months that was outside a target's span when
// they were closed, and the time that was in it but had not been read. Both stay
// so, whether the target is retired later or comes back.
func (s *Scope) closedTimeOf(t *store.Target) (outside []timerange.Range, unread timerange.Union) {
	for _, month := range s.Billing.Closed {
		then, wasRead := month.Targets[month.NameAtClosing(t.Name)]
		rest := month.Within(timerange.Range{FromMs: then.LastAttemptMs, UntilMs: math.MaxInt64})
		switch {
		case !wasRead || then.Retired:
			outside = append(outside, rest)
		case rest.Ms() > 0:
			unread = append(unread, rest)
		}
	}
	return outside, unread
}

// timeWith returns the time in which a target had a kind of problem.
func timeWith(t *store.Target, kind problem.Kind) timerange.Union {
	var ranges []timerange.Range
	for _, p := range t.Problems {
		if p.Kind == kind {
			ranges = append(ranges, TimeOf(p))
		}
	}
	return timerange.NewUnion(ranges)
}

// TimeOf returns a problem's time, which has no end while it lasts.
func TimeOf(p problem.Problem) timerange.Range {
	return timerange.Range{FromMs: p.FromMs, UntilMs: cmp.Or(p.UntilMs, math.MaxInt64)}
}

// uncoveredOfModel joins a model's own unseen time to the whole target's. It changes neither.
func uncoveredOfModel(ofTarget, ofModel unseenTime, paused timerange.Union) *uncoveredTime {
	both := unseenTime{slices.Concat(ofTarget.wholly, ofModel.wholly), slices.Concat(ofTarget.partly, ofModel.partly)}
	u := newUncoveredTime(both, paused)
	own := slices.Clone(ofModel.wholly)
	for _, r := range ofModel.partly {
		own = append(own, r.Range)
	}
	u.own = timerange.NewUnion(own).Without(paused)
	return u
}

// newUncoveredTime reuses the memory of unseen.
func newUncoveredTime(unseen unseenTime, paused timerange.Union) *uncoveredTime {
	u := &uncoveredTime{wholly: timerange.NewUnion(unseen.wholly).Without(paused)}
	for _, r := range addShares(unseen.partly) {
		for _, rest := range (timerange.Union{r.Range}).Without(u.wholly).Without(paused) {
			u.partly = append(u.partly, weightedRange{rest, r.share})
		}
	}
	return u
}

// addShares turns ranges that may overlap into ones that do not. Shares add up, to 1 at most.
func addShares(ranges []weightedRange) (added []weightedRange) {
	type change struct {
		atMs int64
		by   int64
	}
	// Shares are added as whole numbers, so that a sum does not depend on what came and went before it.
	const whole = 1 << 40
	var changes []change
	for _, r := range ranges {
		units := int64(math.Ceil(r.share * whole))
		changes = append(changes, change{r.FromMs, units}, change{r.UntilMs, -units})
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.atMs, b.atMs) })
	var units int64
	for i := 1; i < len(changes); i++ {
		units += changes[i-1].by
		during := timerange.Range{FromMs: changes[i-1].atMs, UntilMs: changes[i].atMs}
		if units > 0 && during.Ms() > 0 {
			added = append(added, weightedRange{during, float64(min(units, whole)) / whole})
		}
	}
	return added
}

// msWithin returns the uncovered time in a range, each part weighed by its share.
func (u *uncoveredTime) msWithin(during timerange.Range) float64 {
	ms := float64(u.wholly.MsWithin(during))
	first := sort.Search(len(u.partly), func(i int) bool { return u.partly[i].UntilMs > during.FromMs })
	for _, r := range u.partly[first:] {
		if r.FromMs >= during.UntilMs {
			break
		}
		ms += r.share * float64(r.Within(during).Ms())
	}
	return ms
}

func (c *Coverage) uncoveredOf(model string) *uncoveredTime {
	return cmp.Or(c.uncovered[model], c.uncovered[""])
}

// Uncovered returns the time in which a model was not observed at all. An empty model stands for the whole target.
func (c *Coverage) Uncovered(model string) timerange.Union { return c.uncoveredOf(model).wholly }

// Observed returns how much of a time lies in the span, and how much of that is
// covered. Several models weigh equally, so their coverage is the mean of their own.
func (c *Coverage) Observed(during timerange.Range, models []string) (spanMs, coveredMs int64) {
	due := during.Within(c.Span)
	spanMs = due.Ms() - c.Paused.MsWithin(due)
	var uncoveredMs float64
	for _, model := range models {
		uncoveredMs += c.uncoveredOf(model).msWithin(due)
	}
	return spanMs, spanMs - int64(math.Round(uncoveredMs/float64(max(len(models), 1))))
}

// expectsRow reports whether the target has a row for a time even if it has no interval then.
func (c *Coverage) expectsRow(during timerange.Range) bool {
	if during.UntilMs <= c.Span.FromMs || during.FromMs >= c.rowsEndMs {
		return false
	}
	due := during.Within(timerange.Range{FromMs: c.Span.FromMs, UntilMs: c.rowsEndMs})
	return due.Ms() == 0 || c.Paused.MsWithin(due) < due.Ms()
}

// modelsUncoveredIn returns the models that have uncovered time of their own in a range.
func (c *Coverage) modelsUncoveredIn(during timerange.Range) (models []string) {
	if len(c.uncovered) == 1 {
		return nil
	}
	for model, u := range c.uncovered {
		if len(u.own.Touching(during)) > 0 {
			models = append(models, model)
		}
	}
	slices.Sort(models)
	return models
}
