// Package timeline follows the attempts at reading one source, and turns them into the
// events that say when it failed and which of its time was not observed.
package timeline

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Timeline is what has happened to a source since its last reading.
type Timeline struct {
	ReadMs int64 `json:"read_ms,omitempty"`
	// ReadClockMs is what the clock said at the last reading, to compare start times with.
	ReadClockMs int64       `json:"read_clock_ms,omitempty"`
	AttemptMs   int64       `json:"attempt_ms,omitempty"`
	State       store.State `json:"state,omitempty"`
	// FirstGoneMs and GoneMs are the first and last attempts that found no running process.
	FirstGoneMs int64 `json:"first_gone_ms,omitempty"`
	GoneMs      int64 `json:"gone_ms,omitempty"`
	// AsleepMs is the last attempt that found it asleep.
	AsleepMs int64 `json:"asleep_ms,omitempty"`
	// UnlistedMs is the last time that an answer, or a list of replicas, left it out.
	// Unlisted is set until one has it again.
	UnlistedMs int64 `json:"unlisted_ms,omitempty"`
	Unlisted   bool  `json:"unlisted,omitempty"`
	// Failures is the event for the latest attempts, all in one state other than up.
	Failures store.Event `json:"failures,omitzero"`
	// Uncovered is time that was not observed. The next reading may cover the part that is not final.
	Uncovered []Range `json:"uncovered,omitempty"`
}

// Range is time in which a source was not observed.
type Range struct {
	FromMs  int64 `json:"from_ms"`
	UntilMs int64 `json:"until_ms"`
	Label
}

// Label names a source in its events, and says what share of a model's time its uncovered time is.
type Label struct {
	Source string `json:"source,omitempty"`
	// Model is empty if the source's uncovered time concerns all the target's models.
	Model string `json:"model,omitempty"`
	// Sources, unless 0, is how many serve that model, this one among them.
	Sources int64 `json:"sources,omitempty"`
}

// Attempt is one try at reading a source.
type Attempt struct {
	// AtMs is the timestamp, which can be ahead of ClockMs, the clock's own time.
	AtMs, ClockMs int64
	// FinalMs is the time before which nothing may change.
	FinalMs int64
	Label   Label
}

// IsGone reports whether a state shows that no process was serving.
func IsGone(state store.State) bool { return state == store.Down || state == store.Loading }

// NoteReading moves the timeline to a reading that missed nothing from coveredFromMs on, and returns the
// events that have ended. With staysUncovered the uncovered time is kept open, to become one event.
func (t *Timeline) NoteReading(a Attempt, coveredFromMs int64, staysUncovered bool) []store.Event {
	events := t.EndFailures()
	if t.AttemptMs < coveredFromMs {
		t.addUncovered(a)
	}
	if !staysUncovered {
		events = append(events, t.EndUncovered(max(coveredFromMs, a.FinalMs))...)
	}
	*t = Timeline{ReadMs: a.AtMs, ReadClockMs: a.ClockMs, AttemptMs: a.AtMs, State: store.Up, Uncovered: t.Uncovered}
	return events
}

// NoteFailure adds an attempt to the event of the latest failed ones. It returns the event before that, if it has ended.
func (t *Timeline) NoteFailure(a Attempt, status observed.Status, model string) (ended []store.Event) {
	if kind := store.EventKind(status.State); t.Failures.Kind != kind {
		ended = t.EndFailures()
		t.Failures = store.Event{Kind: kind, FromMs: a.AtMs, Model: model, Source: a.Label.Source}
	}
	t.Failures.UntilMs = a.AtMs
	t.Failures.Detail = status.Detail
	return ended
}

// NoteAsleep moves the timeline to an attempt that found the process asleep. It
// reports whether the time since the last attempt is known to have been idle.
func (t *Timeline) NoteAsleep(a Attempt) (wasIdle bool) {
	wasIdle = t.State == store.Up || t.State == store.Asleep
	if !wasIdle {
		t.addUncovered(a)
	}
	t.AsleepMs = a.AtMs
	t.noteState(a.AtMs, store.Asleep)
	return wasIdle
}

// NoteUnobserved accounts for the time up to an attempt that gave no reading.
// Between two attempts that found no process, nothing can have been missed.
func (t *Timeline) NoteUnobserved(a Attempt, state store.State) {
	if !IsGone(state) || !IsGone(t.State) {
		t.addUncovered(a)
	}
	t.noteState(a.AtMs, state)
}

// MarkUnlisted notes that an answer, or the list of replicas, has left the source out, and returns the events that this ends.
func (t *Timeline) MarkUnlisted(a Attempt) []store.Event {
	if !t.Unlisted {
		t.NoteUnobserved(a, store.Down)
	}
	t.noteState(a.AtMs, store.Down)
	t.Unlisted = true
	t.UnlistedMs = a.AtMs
	return append(t.EndUncovered(a.AtMs), t.EndFailures()...)
}

func (t *Timeline) noteState(atMs int64, state store.State) {
	if IsGone(state) {
		t.GoneMs = atMs
		t.FirstGoneMs = cmp.Or(t.FirstGoneMs, atMs)
	}
	t.AttemptMs = atMs
	t.State = state
}

// EndFailures returns the event for the latest failed attempts, if there is one.
func (t *Timeline) EndFailures() []store.Event {
	if t.Failures.Kind == "" {
		return nil
	}
	ended := t.Failures
	t.Failures = store.Event{}
	return []store.Event{ended}
}

// EndUncovered returns the events for the uncovered time before untilMs, and takes the rest for covered.
func (t *Timeline) EndUncovered(untilMs int64) []store.Event {
	events := eventsOf(t.Uncovered, untilMs)
	t.Uncovered = nil
	return events
}

// EndFinalRanges returns the events for the uncovered ranges that end by finalMs.
// The last range stays, since the next attempt may extend it.
func (t *Timeline) EndFinalRanges(finalMs int64) (events []store.Event) {
	for len(t.Uncovered) > 1 && t.Uncovered[0].UntilMs <= finalMs {
		events = append(events, eventsOf(t.Uncovered[:1], finalMs)...)
		t.Uncovered = t.Uncovered[1:]
	}
	return events
}

// CoverFrom ends all uncovered time at fromMs.
func (t *Timeline) CoverFrom(fromMs int64) {
	for i := range t.Uncovered {
		t.Uncovered[i].UntilMs = min(t.Uncovered[i].UntilMs, fromMs)
	}
	t.Uncovered = slices.DeleteFunc(t.Uncovered, func(r Range) bool { return r.UntilMs <= r.FromMs })
}

// PendingEvents returns the events that a later attempt may still change.
func (t *Timeline) PendingEvents() (events []store.Event) {
	if t.Failures.Kind != "" {
		events = append(events, t.Failures)
	}
	return append(events, eventsOf(t.Uncovered, t.AttemptMs)...)
}

// addUncovered adds the time from the last attempt, if there was one, to this one.
func (t *Timeline) addUncovered(a Attempt) {
	// maxRanges bounds the state of a server that comes and goes without ever being read.
	const maxRanges = 64
	added := Range{max(t.AttemptMs, a.FinalMs), a.AtMs, a.Label}
	if t.AttemptMs == 0 || added.UntilMs <= added.FromMs {
		return
	}
	ranges := slices.Clone(t.Uncovered)
	if len(ranges) >= maxRanges {
		added.FromMs = min(added.FromMs, ranges[len(ranges)-1].UntilMs)
	}
	for last := len(ranges) - 1; last >= 0 && ranges[last].UntilMs >= added.FromMs; last-- {
		if ranges[last].Label != a.Label {
			added.FromMs = ranges[last].UntilMs
			break
		}
		added.FromMs = min(added.FromMs, ranges[last].FromMs)
		ranges = ranges[:last]
	}
	ranges = append(ranges, added)
	t.Uncovered = ranges
}

// eventsOf returns the events for the part of the ranges that lies before timeMs.
func eventsOf(ranges []Range, timeMs int64) (events []store.Event) {
	for _, r := range ranges {
		if untilMs := min(r.UntilMs, timeMs); untilMs > r.FromMs {
			events = append(events, store.Event{
				Kind: store.Uncovered, FromMs: r.FromMs, UntilMs: untilMs, Model: r.Model, Source: r.Source, Sources: r.Sources,
			})
		}
	}
	return events
}
