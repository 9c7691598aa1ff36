package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/book"
	"github.com/tokrec/tokrec/recorder/internal/checkpoint"
	"github.com/tokrec/tokrec/recorder/internal/counters"
	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/processes"
	"github.com/tokrec/tokrec/recorder/internal/timeline"
	"github.com/tokrec/tokrec/store"
)

// stepSource stitches one source's part of an answer, which was given at clockMs, and adds what it came to to the tick.
func (h *History) stepSource(t *tick, s *checkpoint.Source, clockMs int64, listed observed.Source) {
	attempt := h.attemptOn(t, s)
	attempt.ClockMs = clockMs
	result := SourceResult{Address: s.Address, Name: s.Name, Status: listed.Status}
	if listed.State == store.Up {
		result = h.stepReading(t, s, attempt, listed)
	}
	if result.Verdict == counters.NoReading {
		h.stepFailure(t, s, attempt, result.Status)
	}
	s.Timeline.Unlisted = false
	t.result.Sources = append(t.result.Sources, result)
}

// stepReading passes a reading through the counters and the index.
func (h *History) stepReading(t *tick, s *checkpoint.Source, attempt timeline.Attempt, listed observed.Source) SourceResult {
	r := listed.Reading
	in := counters.Input{
		Reading: r, Naming: s.Naming(h.DefaultModel), Attempt: attempt, Past: &s.Timeline, Several: listed.Several,
		IsListedByHand: t.IsListedByHand, IsLogged: t.expectsLog, FirstReadingMs: h.FirstReadingMs, ImportedUntilMs: t.importedUntilMs,
	}
	if sighting, ok := s.Counters.SightingOf(&in); ok {
		sighting.Place = s.Place()
		sighting.AtMs = attempt.ClockMs
		in.Known = h.Processes.Recall(sighting)
	}
	lastEngine, wasMoved := s.Counters.Engine, s.Counters.Moved
	step := s.Counters.Step(in)
	result := SourceResult{Address: s.Address, Name: s.Name, Status: step.Status, Verdict: step.Verdict}
	if step.Verdict == counters.NoReading {
		return result
	}
	isWaiting := h.takeOutCountedElsewhere(t, s, in, &step, wasMoved)
	if step.Verdict == counters.Opened || step.Verdict == counters.Restarted || step.Verdict == counters.Switched && wasMoved {
		h.dropLostProbes(t, s, wasMoved, r.Identity.StartedMs)
	}
	if isWaiting || step.IsOneOfSeveral && !r.Identity.Known() {
		// No row of this source will show the probes that it has had.
		h.Book().DropProbeUsage(func(p book.ProbeTarget) bool { return h.wasSentTo(p, s) })
	}
	isNewProcess := step.Verdict != counters.Continued && !step.IsOneOfSeveral
	h.addParts(t, s, step.Intervals, step.CoveredFromMs, isNewProcess, isWaiting)
	// Nothing can be done about a closed month.
	step.Events = slices.DeleteFunc(step.Events, func(e store.Event) bool {
		return e.Kind == store.Unusual && e.UntilMs < h.closedUntilMs && !h.isInClosedMonth(t)
	})
	t.events = append(t.events, step.Events...)
	t.events = append(t.events, s.Timeline.NoteReading(attempt, step.CoveredFromMs, step.IsOneOfSeveral)...)
	describeSource(s, r, &step)

	t.hasReading = true
	t.hasNewEngine = t.hasNewEngine || lastEngine != "" && lastEngine != r.Engine
	t.needsLog = t.needsLog || r.NeedsLog
	t.lacksCounters = r.LacksCounters
	h.Target.Rounded = h.Target.Rounded || r.Rounded && !t.expectsLog
	t.raiseOfStep(attempt.Label, &step)

	result.describe(s, &step)
	return result
}

// takeOutCountedElsewhere passes a step's intervals through the index. It reports whether another place counts the process.
func (h *History) takeOutCountedElsewhere(t *tick, s *checkpoint.Source, in counters.Input, step *counters.Result, wasMoved bool) bool {
	if step.IsOneOfSeveral && !in.Reading.Identity.Known() {
		h.Processes.Leave(s.Place())
		return false
	}
	sightings := h.spareSightings[:0]
	for _, model := range in.Reading.Models {
		sighting := s.Counters.Sighting(model.Label, in.Naming)
		sighting.Place = s.Place()
		sighting.AtMs = in.ClockMs
		sightings = append(sightings, sighting)
	}
	h.spareSightings = sightings
	taken := processes.Step{Resumes: step.Resumes, IsLogged: t.expectsLog}
	if t.Logged != nil && (t.expectsLog || in.Reading.LacksCounters) {
		taken.Log = t.Logged.Path
	}
	taken.Restarts = step.Verdict == counters.Restarted || step.Verdict == counters.Switched && !wasMoved && in.Known == processes.New
	if step.Verdict == counters.Opened || step.Verdict == counters.Switched {
		taken.EventMs = t.stampMs
	}
	outcome := h.Processes.Count(sightings, taken, step.Intervals)
	t.hasNewMark = t.hasNewMark || outcome.HasNewMark
	if outcome.Twin != nil {
		h.raiseTwin(t, s, outcome.Twin)
	}
	return outcome.Twin != nil && !outcome.Twin.CountsToo
}

// addParts adds a source's intervals to the tick, with the time for which it is charged where its coverage does not say.
func (h *History) addParts(t *tick, s *checkpoint.Source, counted []store.Interval, coveredFromMs int64, isNewProcess, isWaiting bool) {
	// Time that turns out to be covered after its month has closed is charged with the late tokens.
	// A log may have booked the time since the last reading already, unless that was at the last tick.
	closedMs := max(h.closedUntilMs, h.Booking.ClosedMs)
	isUnbooked := !t.expectsLog || s.Timeline.ReadMs == h.AttemptMs
	isLate := h.Booking.FinalMs == closedMs && s.Timeline.ReadMs != 0 && s.Timeline.ReadMs < closedMs && isUnbooked
	if !isLate {
		coveredFromMs = max(coveredFromMs, h.Booking.FinalMs)
	}
	for i := range counted {
		switch {
		case isWaiting:
			counted[i].Add(store.UpMs, 0)
		case t.HasReplicas || isLate && (coveredFromMs < closedMs || len(h.Booking.Late) > 0):
			counted[i].Add(store.UpMs, max(t.stampMs-coveredFromMs, 0))
		}
		t.parts = append(t.parts, book.Part{Interval: counted[i], Source: s, IsNewProcess: isNewProcess})
	}
}

// describeSource keeps what a reading showed besides its counters.
func describeSource(s *checkpoint.Source, r *observed.Reading, step *counters.Result) {
	if step.Verdict != counters.Continued {
		s.Version = ""
		s.ModelFile = ""
	}
	s.Version = cmp.Or(r.Version, s.Version)
	s.ModelFile = cmp.Or(r.ModelFile, s.ModelFile)
	s.LacksCounters = r.LacksCounters
	s.Known = step.Intervals[0].Known &^ store.Fields(store.UpMs)
	s.Models = make([]string, len(step.Intervals))
	for i := range step.Intervals {
		s.Models[i] = step.Intervals[i].Model
	}
}

func (r *SourceResult) describe(s *checkpoint.Source, step *counters.Result) {
	r.Engine = s.Counters.Engine
	r.Models = s.Models
	r.Detail = step.Reason
	r.PromptTokens = step.LeftOutPromptTokens
	r.GenerationTokens = step.LeftOutGenerationTokens
	for i := range step.Intervals {
		r.PromptTokens += intervals.PromptTokens(&step.Intervals[i])
		r.GenerationTokens += step.Intervals[i].Values[store.GenerationTokens]
	}
	switch step.Verdict {
	case counters.Opened:
		r.Event = store.Opening
	case counters.Restarted:
		r.Event = store.Restart
	case counters.Switched:
		// Of several processes with no identity, the detail says all that is known.
		if !step.IsOneOfSeveral || s.Counters.Identity.Known() {
			r.Event = store.Switched
		}
	}
}

// stepFailure moves a source to an attempt that gave no reading.
func (h *History) stepFailure(t *tick, s *checkpoint.Source, attempt timeline.Attempt, status observed.Status) {
	h.Processes.Leave(s.Place())
	t.events = append(t.events, s.Timeline.NoteFailure(attempt, status, s.Naming("").Routed)...)
	if status.State != store.Asleep || s.Timeline.ReadMs == 0 {
		s.Timeline.NoteUnobserved(attempt, status.State)
		return
	}
	// The time is booked as idle. What the process served before it fell asleep is counted when it wakes, as estimated.
	lastMs := s.Timeline.AttemptMs
	if s.Timeline.NoteAsleep(attempt) {
		var idle []store.Interval
		for _, model := range s.Models {
			idle = append(idle, store.Interval{Model: model, StartMs: lastMs, EndMs: t.stampMs, Known: s.Known})
		}
		h.addParts(t, s, idle, lastMs, false, false)
	}
}
