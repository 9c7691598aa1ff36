package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/store"
)

// Timeline is what has happened to a process since its last reading.
type Timeline struct {
	ReadMs    int64       `json:"read_ms,omitempty"`
	AttemptMs int64       `json:"attempt_ms,omitempty"`
	State     store.State `json:"state,omitempty"`
	// ReadClockMs is what the clock said at the last reading, to compare start times with.
	ReadClockMs int64 `json:"read_clock_ms,omitempty"`
	// FirstGoneMs and GoneMs are the first and last attempts that were down or loading.
	FirstGoneMs int64 `json:"first_gone_ms,omitempty"`
	GoneMs      int64 `json:"gone_ms,omitempty"`
	// VacantMs is the last time that a router said that no process is in this place.
	VacantMs int64 `json:"vacant_ms,omitempty"`
	// Run is the attempts, all in one state other than up, that the next may extend.
	Run store.Event `json:"run,omitzero"`
	// Holes are uncovered, unless the next reading's interval covers them.
	Holes []TimeRange `json:"holes,omitempty"`
}

// TimeRange is a length of time.
type TimeRange struct {
	FromMs  int64 `json:"from_ms"`
	UntilMs int64 `json:"until_ms"`
}

// pass moves the timeline to an attempt.
func (p *Process) pass(atMs int64, state store.State, detail string, result *Result) {
	if state != p.State {
		result.Events = append(result.Events, p.endRun()...)
	}
	if state != store.Up {
		if p.Run.Kind == "" {
			p.Run = store.Event{Kind: store.EventKind(state), FromMs: atMs, Model: p.Routed}
		}
		p.Run.UntilMs, p.Run.Detail = atMs, detail
		p.note(atMs, state)
	}
	p.AttemptMs, p.State = atMs, state
}

// note accounts for the time up to an attempt that gave no reading.
func (t *Timeline) note(atMs int64, state store.State) {
	if !isGone(state) || !isGone(t.State) {
		t.addHole(atMs)
	}
	if isGone(state) {
		if t.GoneMs = atMs; t.FirstGoneMs == 0 {
			t.FirstGoneMs = atMs
		}
	}
	t.AttemptMs, t.State = atMs, state
}

// expectOpening makes a first reading that is yet to come an opening balance, whatever was seen down.
func (t *Timeline) expectOpening() {
	if t.ReadMs == 0 {
		t.FirstGoneMs, t.GoneMs = 0, 0
	}
}

func (t *Timeline) endRun() []store.Event {
	run := t.Run
	if t.Run = (store.Event{}); run.Kind == "" {
		return nil
	}
	return []store.Event{run}
}

// addHole marks the time since the last attempt as not observed.
func (t *Timeline) addHole(untilMs int64) {
	// Bounds the state of a server that flaps without ever being read.
	const maxHoles = 64
	if t.AttemptMs == 0 {
		return
	}
	t.Holes = slices.Clone(t.Holes)
	if last := len(t.Holes) - 1; last >= 0 && (t.Holes[last].UntilMs == t.AttemptMs || last == maxHoles) {
		t.Holes[last].UntilMs = untilMs
		return
	}
	t.Holes = append(t.Holes, TimeRange{t.AttemptMs, untilMs})
}

// closeHoles returns the holes that a reading leaves uncovered for good.
func (p *Process) closeHoles(atMs, coveredFromMs int64) []store.Event {
	if p.AttemptMs < coveredFromMs {
		p.addHole(atMs)
	}
	events := p.holesBefore(coveredFromMs)
	p.Holes = nil
	return events
}

func (p *Process) holesBefore(timeMs int64) (events []store.Event) {
	for _, hole := range p.Holes {
		if untilMs := min(hole.UntilMs, timeMs); untilMs > hole.FromMs {
			events = append(events, store.Event{Kind: store.Uncovered, FromMs: hole.FromMs, UntilMs: untilMs, Model: p.Routed})
		}
	}
	return events
}
