package store

import "github.com/tokrec/tokrec/internal/timerange"

// A target's span is covered, except for the times below. Reports and the guard of closed months both go by them.

// LimitsCoverage reports whether an event says that its time was not observed.
func (e *Event) LimitsCoverage() bool { return e.Kind == Uncovered || e.Kind == Paused }

// UnobservedTime returns the time of an event that limits coverage. Failed live
// attempts take nothing from the time that an import has covered.
func (t *Target) UnobservedTime(e *Event) timerange.Range {
	during := timerange.Range{FromMs: e.FromMs, UntilMs: e.UntilMs}
	if during.UntilMs > t.Imported.LastAttemptMs {
		during.FromMs = max(during.FromMs, t.Imported.LastAttemptMs)
	}
	return during
}

// TimeBetweenHistories returns the time from the end of the imported history to the
// start of the live one. It has no length if they meet, or if either is missing.
func (t *Target) TimeBetweenHistories() timerange.Range {
	endMs := t.Imported.LastAttemptMs
	if endMs == 0 {
		return timerange.Range{}
	}
	return timerange.Range{FromMs: endMs, UntilMs: max(endMs, t.Live.FirstAttemptMs)}
}
