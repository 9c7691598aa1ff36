package query

import (
	"slices"

	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// trust says how far one target's history can be relied on.
type trust struct {
	// span is the time that should have been observed by now.
	span tally.Stretch
	// holes are by model, which is empty for the whole target's.
	holes   map[string]tally.Union
	retired bool
	// settledMs is by model likewise.
	settledMs map[string]int64
}

func (s *scope) trustIn(tx *store.Tx, t *store.Target, events []store.Event) (trust, error) {
	attempts := t.Span()
	tr := trust{
		span:    tally.Stretch{FromMs: attempts.FirstAttemptMs, UntilMs: attempts.LastAttemptMs},
		retired: t.Retired, holes: map[string]tally.Union{}, settledMs: map[string]int64{},
	}
	hole := func(model string, fromMs, untilMs int64) {
		tr.holes[model] = append(tr.holes[model], tally.Stretch{FromMs: fromMs, UntilMs: untilMs})
	}
	if s.isOverdue(t) {
		tr.span.UntilMs = s.nowMs
		hole("", attempts.LastAttemptMs, s.nowMs)
	}
	if t.Imported.LastAttemptMs != 0 && t.Imported.LastAttemptMs < t.Live.FirstAttemptMs {
		hole("", t.Imported.LastAttemptMs, t.Live.FirstAttemptMs)
	}
	for _, e := range events {
		if e.Kind == store.Uncovered {
			// Failed live attempts take nothing from the time that an import has covered.
			if e.UntilMs > t.Imported.LastAttemptMs {
				e.FromMs = max(e.FromMs, t.Imported.LastAttemptMs)
			}
			hole(e.Model, e.FromMs, e.UntilMs)
		}
	}
	for model, holes := range tr.holes {
		tr.holes[model] = tally.NewUnion(holes)
	}

	for _, settled := range append([]store.Settled{{UntilMs: t.Imported.LastReadingMs}}, t.Settled...) {
		// A stamp from a clock that was ahead settles nothing.
		if settled.UntilMs > s.nowMs {
			readingMs, _, err := tx.NearestReading(t, s.nowMs)
			if err != nil {
				return tr, err
			}
			if settled.UntilMs = readingMs; readingMs > s.nowMs {
				settled.UntilMs = 0
			}
		}
		tr.settledMs[settled.Model] = max(tr.settledMs[settled.Model], settled.UntilMs)
	}
	return tr, nil
}

// observed returns how much of a slice lies in the span, and how much of that is covered for all the models.
func (tr *trust) observed(slice tally.Stretch, models []string) (spanMs, coveredMs int64) {
	due := slice.Within(tr.span)
	holes := tr.holes[""].Touching(due)
	for _, model := range models {
		if own := tr.holes[model].Touching(due); len(own) > 0 {
			holes = tally.NewUnion(slices.Concat(holes, own))
		}
	}
	return due.Ms(), due.Ms() - holes.MsWithin(due)
}

// isFinal reports whether further recording leaves a model's history up to a time as it is.
func (tr *trust) isFinal(model string, untilMs int64) bool {
	settledMs, routed := tr.settledMs[model]
	if !routed {
		settledMs = tr.settledMs[""]
	}
	return tr.retired || settledMs >= untilMs
}
