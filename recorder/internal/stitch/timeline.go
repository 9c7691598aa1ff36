package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/store"
)

// timeline is what has happened to a source since its last reading.
type timeline struct {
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
	UnlistedMs int64 `json:"vacant_ms,omitempty"`
	Unlisted   bool  `json:"vacant,omitempty"`
	// Failures is the event for the latest attempts, all in one state other than up.
	Failures store.Event `json:"run,omitzero"`
	// Uncovered is time that was not observed. The next reading may cover the part that is not final.
	Uncovered []uncoveredRange `json:"holes,omitempty"`
}

// TimeRange is the time from FromMs to UntilMs, in the form in which the recorder stores it.
type TimeRange struct {
	FromMs  int64 `json:"from_ms"`
	UntilMs int64 `json:"until_ms"`
}

// uncoveredRange is time in which a source was not observed.
type uncoveredRange struct {
	TimeRange
	eventLabel
}

// eventLabel names a source in its events, and says what share of a model's time its uncovered time is.
type eventLabel struct {
	Source string `json:"source,omitempty"`
	// Model is empty if the source's uncovered time concerns all the target's models.
	Model string `json:"model,omitempty"`
	// Sources, unless 0, is how many serve that model, this one among them.
	Sources int64 `json:"sources,omitempty"`
}

// isGone reports whether a state shows that no process was serving.
func isGone(state store.State) bool { return state == store.Down || state == store.Loading }

// noteReading moves the timeline to a reading, and stores the time that it leaves uncovered.
func (st *stepper) noteReading() {
	st.out.Events = append(st.out.Events, st.endFailures()...)
	if st.isShared(st.in.AtMs) {
		st.out.CoveredFromMs = st.in.AtMs
	}
	coveredFromMs := max(st.out.CoveredFromMs, st.in.FinalMs)
	if st.AttemptMs != 0 && st.AttemptMs < st.out.CoveredFromMs {
		st.addUncovered(TimeRange{max(st.AttemptMs, st.in.FinalMs), st.in.AtMs}, st.in.Label)
	}
	// While several processes answer the range keeps growing, to become one event.
	if !st.isShared(st.in.AtMs) {
		st.out.Events = append(st.out.Events, uncoveredEvents(st.Uncovered, coveredFromMs)...)
		st.Uncovered = nil
	}
	st.timeline = timeline{
		ReadMs: st.in.AtMs, ReadClockMs: st.in.ClockMs, AttemptMs: st.in.AtMs, State: store.Up, Uncovered: st.Uncovered,
	}
}

// noteNoReading moves the timeline to an attempt that gave no reading.
func (st *stepper) noteNoReading() {
	state := st.out.State
	if st.Failures.Kind != store.EventKind(state) {
		st.out.Events = append(st.out.Events, st.endFailures()...)
		st.Failures = st.newEvent(store.EventKind(state), "", "")
		if st.Routed {
			st.Failures.Model = st.Name
		}
	}
	st.Failures.UntilMs = st.in.AtMs
	st.Failures.Detail = st.out.Detail
	if state == store.Asleep && st.ReadMs != 0 {
		st.noteAsleep()
		return
	}
	st.noteUnobserved(st.in, state)
}

// noteAsleep books the time since the last attempt as idle. What the process
// served before it fell asleep is counted when it wakes, as estimated.
func (st *stepper) noteAsleep() {
	if st.State == store.Up || st.State == store.Asleep {
		for _, model := range st.Models {
			idle := store.Interval{Model: model, StartMs: st.AttemptMs, EndMs: st.in.AtMs, Known: st.Known}
			st.out.Intervals = append(st.out.Intervals, idle)
		}
		st.out.CoveredFromMs = st.AttemptMs
	} else {
		st.addUncovered(TimeRange{max(st.AttemptMs, st.in.FinalMs), st.in.AtMs}, st.in.Label)
	}
	st.AsleepMs = st.in.AtMs
	st.AttemptMs = st.in.AtMs
	st.State = store.Asleep
}

// noteUnobserved accounts for the time up to an attempt that gave no reading.
// Between two attempts that found no process, nothing can have been missed.
func (t *timeline) noteUnobserved(in stepInput, state store.State) {
	if t.AttemptMs != 0 && (!isGone(state) || !isGone(t.State)) {
		t.addUncovered(TimeRange{max(t.AttemptMs, in.FinalMs), in.AtMs}, in.Label)
	}
	t.noteState(in.AtMs, state)
}

func (t *timeline) noteState(atMs int64, state store.State) {
	if isGone(state) {
		t.GoneMs = atMs
		if t.FirstGoneMs == 0 {
			t.FirstGoneMs = atMs
		}
	}
	t.AttemptMs = atMs
	t.State = state
}

// endFailures returns the event for the latest failed attempts, if there is one.
func (t *timeline) endFailures() []store.Event {
	if t.Failures.Kind == "" {
		return nil
	}
	ended := t.Failures
	t.Failures = store.Event{}
	return []store.Event{ended}
}

// addUncovered adds a range that ends no earlier than any other.
func (t *timeline) addUncovered(added TimeRange, l eventLabel) {
	// maxRanges bounds the state of a server that comes and goes without ever being read.
	const maxRanges = 64
	if added.UntilMs <= added.FromMs {
		return
	}
	ranges := slices.Clone(t.Uncovered)
	if len(ranges) >= maxRanges {
		added.FromMs = min(added.FromMs, ranges[len(ranges)-1].UntilMs)
	}
	for last := len(ranges) - 1; last >= 0 && ranges[last].UntilMs >= added.FromMs; last-- {
		if ranges[last].eventLabel != l {
			added.FromMs = ranges[last].UntilMs
			break
		}
		added.FromMs = min(added.FromMs, ranges[last].FromMs)
		ranges = ranges[:last]
	}
	ranges = append(ranges, uncoveredRange{added, l})
	t.Uncovered = ranges
}

// uncoveredEvents returns the events for the part of the ranges that lies before timeMs.
func uncoveredEvents(ranges []uncoveredRange, timeMs int64) (events []store.Event) {
	for _, r := range ranges {
		if untilMs := min(r.UntilMs, timeMs); untilMs > r.FromMs {
			events = append(events, store.Event{
				Kind: store.Uncovered, FromMs: r.FromMs, UntilMs: untilMs, Model: r.Model, Source: r.Source, Sources: r.Sources,
			})
		}
	}
	return events
}
