package aggregate

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// Coverage says which of one target's time was observed.
type Coverage struct {
	// Span is the time that should have been observed by now, but for Paused.
	Span tally.TimeRange
	// Paused is the time in which the target was retired.
	Paused tally.Union

	// rowsEndMs is the time up to which the target has rows.
	rowsEndMs int64
	// withoutCounters is the time in which the server showed no token counters.
	withoutCounters tally.Union
	// uncovered is by model, which is empty for the whole target. A model's includes the whole target's.
	uncovered map[string]*uncoveredTime
}

// uncoveredTime is the time in which one model was not observed.
type uncoveredTime struct {
	// wholly is the time in which none of its sources was, and own the part of all its
	// uncovered time that is not just the whole target's.
	wholly, own tally.Union
	// partly is the rest, in order.
	partly []weightedRange
}

// weightedRange is a time in which a share of the sources was not observed.
type weightedRange struct {
	tally.TimeRange
	share float64
}

// holes gathers the time in which a target was retired or not observed.
type holes struct {
	importedUntilMs int64
	paused          []tally.TimeRange
	ofTarget        unseenTime
	byModel         map[string]*unseenTime
}

// unseenTime is ranges in any order: those in which no source was observed, and those in which some were.
type unseenTime struct {
	wholly []tally.TimeRange
	partly []weightedRange
}

func newHoles(t *store.Target) *holes {
	return &holes{importedUntilMs: t.Imported.LastAttemptMs, byModel: map[string]*unseenTime{}}
}

// add takes an event of any kind.
func (h *holes) add(e *store.Event) {
	during := tally.TimeRange{FromMs: e.FromMs, UntilMs: e.UntilMs}
	switch e.Kind {
	case store.Paused:
		h.paused = append(h.paused, during)
	case store.Uncovered:
		// Failed live attempts take nothing from the time that an import has covered.
		if during.UntilMs > h.importedUntilMs {
			during.FromMs = max(during.FromMs, h.importedUntilMs)
		}
		unseen := h.unseenOf(e.Model)
		if e.Sources > 1 {
			unseen.partly = append(unseen.partly, weightedRange{during, 1 / float64(e.Sources)})
		} else {
			unseen.wholly = append(unseen.wholly, during)
		}
	}
}

// unseenOf takes an empty model for the whole target.
func (h *holes) unseenOf(model string) *unseenTime {
	if model == "" {
		return &h.ofTarget
	}
	if h.byModel[model] == nil {
		h.byModel[model] = &unseenTime{}
	}
	return h.byModel[model]
}

// CoverageOf returns a target's coverage for the time that the events are from.
func (s *Scope) CoverageOf(t *store.Target, events []store.Event) (*Coverage, error) {
	found := newHoles(t)
	for i := range events {
		found.add(&events[i])
	}
	return s.coverageWith(t, found)
}

// coverageWith returns a target's coverage, given the holes that its events tell of. It reuses their memory.
func (s *Scope) coverageWith(t *store.Target, h *holes) (*Coverage, error) {
	attempts := t.Span()
	c := &Coverage{
		Span:      tally.TimeRange{FromMs: attempts.FirstAttemptMs, UntilMs: attempts.LastAttemptMs},
		rowsEndMs: s.SpanEndMs(t), withoutCounters: caveatTime(t, store.NoTokenCounters),
	}
	addUnseen := func(fromMs, untilMs int64) {
		h.ofTarget.wholly = append(h.ofTarget.wholly, tally.TimeRange{FromMs: fromMs, UntilMs: untilMs})
	}
	if s.IsOverdue(t) {
		c.Span.UntilMs = s.NowMs
		addUnseen(attempts.LastAttemptMs, s.NowMs)
	}
	if t.Imported.LastAttemptMs != 0 && t.Imported.LastAttemptMs < t.Live.FirstAttemptMs {
		addUnseen(t.Imported.LastAttemptMs, t.Live.FirstAttemptMs)
	}
	outside, unread := s.closedTimeOf(t)
	for _, r := range unread {
		c.Span.UntilMs = max(c.Span.UntilMs, r.UntilMs)
		addUnseen(r.FromMs, r.UntilMs)
	}
	falseStart, err := s.timeBeforeLastFalseStart(t)
	if err != nil {
		return nil, err
	}
	c.Paused = tally.NewUnion(slices.Concat(falseStart, h.paused, outside)).Without(unread)

	c.uncovered = map[string]*uncoveredTime{}
	for model, own := range h.byModel {
		c.uncovered[model] = uncoveredOfModel(h.ofTarget, *own, c.Paused)
	}
	c.uncovered[""] = newUncoveredTime(h.ofTarget, c.Paused)
	return c, nil
}

// timeBeforeLastFalseStart returns the time up to the end of the last pause before a
// target's first reading. Rows of that time became final without the target, which
// was retired and had never been read, so it must stay out of them.
func (s *Scope) timeBeforeLastFalseStart(t *store.Target) (ranges []tally.TimeRange, _ error) {
	span := t.Span()
	if span.FirstCountedMs <= max(span.FirstAttemptMs, s.SinceMs) {
		return nil, nil
	}
	events, err := s.Tx.AppendEvents(nil, t, span.FirstAttemptMs, span.FirstCountedMs)
	for _, e := range events {
		if e.Kind == store.Paused && e.UntilMs <= span.FirstCountedMs {
			ranges = append(ranges, tally.TimeRange{FromMs: span.FirstAttemptMs, UntilMs: e.UntilMs})
		}
	}
	return ranges, err
}

// closedTimeOf returns the time of closed months that was outside a target's span when
// they were closed, and the time that was in it but had not been read. Both stay
// so, whether the target is retired later or comes back.
func (s *Scope) closedTimeOf(t *store.Target) (outside []tally.TimeRange, unread tally.Union) {
	for _, month := range s.Billing.Closed {
		then, wasRead := month.Targets[month.NameAtClosing(t.Name)]
		rest := month.Within(tally.TimeRange{FromMs: then.LastAttemptMs, UntilMs: math.MaxInt64})
		switch {
		case !wasRead || then.Retired:
			outside = append(outside, rest)
		case rest.Ms() > 0:
			unread = append(unread, rest)
		}
	}
	return outside, unread
}

// caveatTime returns the time in which a target had a kind of caveat.
func caveatTime(t *store.Target, kind store.CaveatKind) tally.Union {
	var ranges []tally.TimeRange
	for _, caveat := range t.Caveats {
		if caveat.Kind == kind {
			ranges = append(ranges, CaveatRange(caveat))
		}
	}
	return tally.NewUnion(ranges)
}

// CaveatRange returns a caveat's time, which has no end while the caveat lasts.
func CaveatRange(c store.Caveat) tally.TimeRange {
	return tally.TimeRange{FromMs: c.FromMs, UntilMs: cmp.Or(c.UntilMs, math.MaxInt64)}
}

// uncoveredOfModel joins a model's own unseen time to the whole target's. It changes neither.
func uncoveredOfModel(ofTarget, ofModel unseenTime, paused tally.Union) *uncoveredTime {
	both := unseenTime{slices.Concat(ofTarget.wholly, ofModel.wholly), slices.Concat(ofTarget.partly, ofModel.partly)}
	u := newUncoveredTime(both, paused)
	own := slices.Clone(ofModel.wholly)
	for _, r := range ofModel.partly {
		own = append(own, r.TimeRange)
	}
	u.own = tally.NewUnion(own).Without(paused)
	return u
}

// newUncoveredTime reuses the memory of unseen.
func newUncoveredTime(unseen unseenTime, paused tally.Union) *uncoveredTime {
	u := &uncoveredTime{wholly: tally.NewUnion(unseen.wholly).Without(paused)}
	for _, r := range addShares(unseen.partly) {
		for _, rest := range (tally.Union{r.TimeRange}).Without(u.wholly).Without(paused) {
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
		during := tally.TimeRange{FromMs: changes[i-1].atMs, UntilMs: changes[i].atMs}
		if units > 0 && during.Ms() > 0 {
			added = append(added, weightedRange{during, float64(min(units, whole)) / whole})
		}
	}
	return added
}

// msWithin returns the uncovered time in a range, each part weighed by its share.
func (u *uncoveredTime) msWithin(during tally.TimeRange) float64 {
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
func (c *Coverage) Uncovered(model string) tally.Union { return c.uncoveredOf(model).wholly }

// Observed returns how much of a time lies in the span, and how much of that is
// covered. Several models weigh equally, so their coverage is the mean of their own.
func (c *Coverage) Observed(during tally.TimeRange, models []string) (spanMs, coveredMs int64) {
	due := during.Within(c.Span)
	spanMs = due.Ms() - c.Paused.MsWithin(due)
	var uncoveredMs float64
	for _, model := range models {
		uncoveredMs += c.uncoveredOf(model).msWithin(due)
	}
	return spanMs, spanMs - int64(math.Round(uncoveredMs/float64(max(len(models), 1))))
}

// expectsRow reports whether the target has a row for a time even if it has no interval then.
func (c *Coverage) expectsRow(during tally.TimeRange) bool {
	if during.UntilMs <= c.Span.FromMs || during.FromMs >= c.rowsEndMs {
		return false
	}
	due := during.Within(tally.TimeRange{FromMs: c.Span.FromMs, UntilMs: c.rowsEndMs})
	return due.Ms() == 0 || c.Paused.MsWithin(due) < due.Ms()
}

// modelsUncoveredIn returns the models that have uncovered time of their own in a range.
func (c *Coverage) modelsUncoveredIn(during tally.TimeRange) (models []string) {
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
