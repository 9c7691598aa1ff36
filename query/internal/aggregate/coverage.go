package aggregate

import (
	"slices"

	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// Coverage says which of one target's time was observed.
type Coverage struct {
	// Span is the time that should have been observed by now.
	Span tally.TimeRange
	// rowsEndMs is the time up to which the target has rows.
	rowsEndMs int64
	// uncovered is by model, which is empty for the whole target.
	uncovered map[string]tally.Union
	retired   bool
	// settledMs is by model likewise.
	settledMs map[string]int64
}

// CoverageOf returns a target's coverage for the time from which the events are.
func (s *Scope) CoverageOf(t *store.Target, events []store.Event) (*Coverage, error) {
	attempts := t.Span()
	c := &Coverage{
		Span: tally.TimeRange{FromMs: attempts.FirstAttemptMs, UntilMs: attempts.LastAttemptMs}, rowsEndMs: s.SpanEndMs(t),
		retired: t.Retired, uncovered: map[string]tally.Union{}, settledMs: map[string]int64{},
	}
	add := func(model string, fromMs, untilMs int64) {
		c.uncovered[model] = append(c.uncovered[model], tally.TimeRange{FromMs: fromMs, UntilMs: untilMs})
	}
	if s.IsOverdue(t) {
		c.Span.UntilMs = s.NowMs
		add("", attempts.LastAttemptMs, s.NowMs)
	}
	if t.Imported.LastAttemptMs != 0 && t.Imported.LastAttemptMs < t.Live.FirstAttemptMs {
		add("", t.Imported.LastAttemptMs, t.Live.FirstAttemptMs)
	}
	for _, e := range events {
		if e.Kind == store.Uncovered {
			// Failed live attempts take nothing from the time that an import has covered.
			if e.UntilMs > t.Imported.LastAttemptMs {
				e.FromMs = max(e.FromMs, t.Imported.LastAttemptMs)
			}
			add(e.Model, e.FromMs, e.UntilMs)
		}
	}
	for model, ranges := range c.uncovered {
		c.uncovered[model] = tally.NewUnion(ranges)
	}

	for _, settled := range append([]store.Settled{{UntilMs: t.Imported.LastReadingMs}}, t.Settled...) {
		// A timestamp from a clock that was ahead settles nothing.
		if settled.UntilMs > s.NowMs {
			readingMs, _, err := s.Tx.NearestReading(t, s.NowMs)
			if err != nil {
				return nil, err
			}
			settled.UntilMs = readingMs
			if readingMs > s.NowMs {
				settled.UntilMs = 0
			}
		}
		c.settledMs[settled.Model] = max(c.settledMs[settled.Model], settled.UntilMs)
	}
	return c, nil
}

// Uncovered returns the time in which a model was not observed at all. An empty model stands for the whole target.
func (c *Coverage) Uncovered(model string) tally.Union {
	return tally.NewUnion(slices.Concat(c.uncovered[""], c.uncovered[model]))
}

// Observed returns how much of a time lies in the span, and how much of that is covered for all the models.
func (c *Coverage) Observed(during tally.TimeRange, models []string) (spanMs, coveredMs int64) {
	due := during.Within(c.Span)
	uncovered := c.uncovered[""].Touching(due)
	for _, model := range models {
		if own := c.uncovered[model].Touching(due); len(own) > 0 {
			uncovered = tally.NewUnion(slices.Concat(uncovered, own))
		}
	}
	return due.Ms(), due.Ms() - uncovered.MsWithin(due)
}

// expectsRow reports whether the target has a row for a time even if it has no interval then.
func (c *Coverage) expectsRow(during tally.TimeRange) bool {
	return during.UntilMs > c.Span.FromMs && during.FromMs < c.rowsEndMs
}

// modelsUncoveredIn returns the models that have uncovered time of their own in a range.
func (c *Coverage) modelsUncoveredIn(during tally.TimeRange) (models []string) {
	for model, ranges := range c.uncovered {
		if model != "" && len(ranges.Touching(during)) > 0 {
			models = append(models, model)
		}
	}
	return models
}

// isFinal reports whether further recording leaves a model's history up to a time as it is.
func (c *Coverage) isFinal(model string, untilMs int64) bool {
	settledMs, routed := c.settledMs[model]
	if !routed {
		settledMs = c.settledMs[""]
	}
	return c.retired || settledMs >= untilMs
}
