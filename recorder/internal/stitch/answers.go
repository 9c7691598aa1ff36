package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/book"
	"github.com/tokrec/tokrec/recorder/internal/checkpoint"
	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/timeline"
	"github.com/tokrec/tokrec/store"
)

// stitchAnswer passes what one address showed to each of its sources.
func (h *History) stitchAnswer(t *tick, answer observed.Answer) {
	own := h.FindSource(answer.Address, "")
	own.Hints = answer.Hints
	if answer.State != store.Up {
		h.stitchFailure(t, answer)
		return
	}
	// An earlier answer of this address gave the load at an earlier time.
	firstPart := len(t.parts)
	for i := firstPart - 1; i >= 0 && t.parts[i].Source.(*checkpoint.Source).Address == answer.Address; i-- {
		intervals.Forget(&t.parts[i].Interval, intervals.GaugeFields())
	}

	h.noteChangeOfLabels(answer)
	for _, listed := range answer.Sources {
		if listed.State != store.Down && h.FindSource(answer.Address, listed.Name) == nil {
			h.AddSource(newSource(own, answer.Router, listed))
		}
	}
	// The absent ones go first, so that the index lets another source go on with their processes.
	for _, s := range h.SourcesAt(answer.Address) {
		if !answer.Has(s.Name) {
			h.markUnlisted(t, s)
		}
	}
	for _, listed := range answer.Sources {
		if listed.State != store.Down {
			h.stepSource(t, h.FindSource(answer.Address, listed.Name), cmp.Or(answer.ClockMs, t.AtMs), listed)
		}
	}
	if own.Timeline.Unlisted && own.Counters.Moved {
		// The new address has now shown what it has, so a source that appears later is a new process.
		own.Counters.Moved = false
		own.Counters.KeepTotalsOnly()
	}
	shareUpTime(t.parts[firstPart:])
}

// stitchFailure passes the failure of an address on to the sources behind it.
func (h *History) stitchFailure(t *tick, answer observed.Answer) {
	sources := h.SourcesAt(answer.Address)
	own, named := sources[0], sources[1:]
	var anyListed bool
	for _, s := range named {
		t.events = append(t.events, s.Timeline.EndFailures()...)
		switch {
		case !s.Timeline.Unlisted:
			anyListed = true
			s.Timeline.NoteUnobserved(h.attemptOn(t, s), answer.State)
			h.Processes.Leave(s.Place())
		case timeline.IsGone(answer.State):
			s.Timeline.GoneMs = t.stampMs
		}
	}
	before := own.Timeline
	h.stepSource(t, own, t.AtMs, observed.Source{Status: answer.Status})
	if len(named) > 0 {
		own.Timeline.Unlisted = before.Unlisted
	}
	if anyListed && before.Unlisted {
		own.Timeline.Uncovered = before.Uncovered // the named sources account for this time
	}
}

// noteChangeOfLabels is for an answer that shows its processes with labels where the last
// showed one without, or the other way round. They may have been counted in the other form.
func (h *History) noteChangeOfLabels(answer observed.Answer) {
	sources := h.SourcesAt(answer.Address)
	own, named := sources[0], sources[1:]
	wasMerged := slices.ContainsFunc(named, func(s *checkpoint.Source) bool { return !s.Routed && !s.Timeline.Unlisted })
	switch {
	case answer.Router || len(answer.Sources) == 0:
	case wasMerged && !answer.IsMerged() && own.Timeline.Unlisted:
		own.Counters.NoteMove()
	case !wasMerged && !answer.Has("") && own.Timeline.ReadMs != 0 && !own.Timeline.Unlisted:
		for _, s := range named {
			s.Counters.NoteMove()
		}
	}
}

// newSource returns a named source, which starts from what is known of its address's own.
func newSource(own *checkpoint.Source, isRouted bool, listed observed.Source) *checkpoint.Source {
	s := &checkpoint.Source{Address: own.Address, Name: listed.Name, Routed: isRouted}
	past := &own.Timeline
	if !isRouted && listed.Reading != nil && s.Counters.TakeOver(&own.Counters, listed.Reading) {
		s.Models = own.Models
		s.Timeline = timeline.Timeline{ReadMs: past.ReadMs, ReadClockMs: past.ReadClockMs, AttemptMs: past.ReadMs, GoneMs: past.GoneMs}
		past.State = store.Down // so that the address leaves no time uncovered
		return s
	}
	s.Timeline = timeline.Timeline{FirstGoneMs: past.FirstGoneMs, GoneMs: past.GoneMs, UnlistedMs: past.UnlistedMs}
	s.Counters.Moved = own.Counters.Moved
	if past.ReadMs != 0 && !past.Unlisted {
		s.Timeline.UnlistedMs = past.ReadMs
		// It may be the process that was shown without labels until now.
		s.Counters.Moved = s.Counters.Moved || !isRouted
	}
	return s
}

// shareUpTime divides an address's time equally among the models that it has loaded.
func shareUpTime(parts []book.Part) {
	for i := range parts {
		upMs := parts[i].Values[store.UpMs]
		parts[i].Values[store.UpMs] = upMs / int64(len(parts))
		if int64(i) < upMs%int64(len(parts)) {
			parts[i].Values[store.UpMs]++
		}
	}
}
