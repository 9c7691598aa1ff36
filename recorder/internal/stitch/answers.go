package stitch

import (
	"cmp"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// stitchAnswer passes what one address showed to each of its sources.
func (h *History) stitchAnswer(t *tick, answer observed.Answer) {
	own := h.sourcesAt(answer.Address)[0]
	own.Hints = answer.Hints
	if answer.State != store.Up {
		h.stitchFailure(t, answer)
		return
	}
	// An earlier answer of this address gave the load at an earlier time.
	firstPart := len(t.parts)
	for i := firstPart - 1; i >= 0 && t.parts[i].source.Address == answer.Address; i-- {
		forget(&t.parts[i].Interval, gaugeFields())
	}

	h.noteChangeOfLabels(answer)
	for _, listed := range answer.Sources {
		if listed.State == store.Down {
			continue
		}
		s := h.sourceFor(answer, listed)
		if h.wasReadElsewhere(s, answer, listed.Reading) || h.hasChangedPlaces(s, listed.Reading) {
			s.noteCountedElsewhere(t.AtMs)
		}
		h.stepSource(t, s, answer, listed)
	}
	for _, s := range h.sourcesAt(answer.Address) {
		if !answer.Has(s.Name) {
			h.stitchAbsence(t, s, answer)
		}
	}
	if own.Unlisted && own.Moves > 0 {
		// The new address has now shown what it has, so a source that appears later is a new process.
		own.Moves = 0
		own.shrink()
	}
	if t.HasReplicas {
		shareUpTime(t.parts[firstPart:])
	}
}

// stitchFailure passes the failure of an address on to the sources behind it.
func (h *History) stitchFailure(t *tick, answer observed.Answer) {
	sources := h.sourcesAt(answer.Address)
	own, named := sources[0], sources[1:]
	var anyPresent bool
	for _, s := range named {
		t.events = append(t.events, s.endFailures()...)
		if s.Unlisted {
			if isGone(answer.State) {
				s.GoneMs = t.stampMs
			}
			continue
		}
		anyPresent = true
		s.noteUnobserved(stepInput{AtMs: t.stampMs, FinalMs: h.FinalMs, Label: h.eventLabelOf(t, s)}, answer.State)
	}
	uncovered := own.Uncovered
	wasVacant := own.Unlisted
	h.stepSource(t, own, answer, observed.Source{Status: answer.Status})
	if len(named) > 0 {
		own.Unlisted = wasVacant
	}
	if anyPresent && own.Unlisted {
		own.Uncovered = uncovered // the named sources account for this time
	}
}

// stitchAbsence is for a source that its address's answer has left out.
func (h *History) stitchAbsence(t *tick, s *source, answer observed.Answer) {
	if !s.Routed || !answer.Router {
		h.vacate(t, s)
		return
	}
	// A router's model has an event and a result for as long as it is not loaded.
	status := observed.Status{State: store.Down, Detail: "the model is not loaded"}
	unloaded := store.Event{Kind: store.EventKind(store.Down), FromMs: t.stampMs, Model: s.Name, Detail: status.Detail}
	if s.Failures.Kind == unloaded.Kind {
		unloaded.FromMs = s.endFailures()[0].FromMs
	}
	h.vacate(t, s)
	unloaded.UntilMs = t.stampMs
	s.Failures = unloaded
	t.result.Sources = append(t.result.Sources, SourceResult{Address: s.Address, Name: s.Name, Status: status})
}

// sourceFor returns the state of one of an answer's sources, adding it if it is new.
func (h *History) sourceFor(answer observed.Answer, listed observed.Source) *source {
	if at, found := h.findSource(answer.Address, listed.Name); found {
		return h.Sources[at]
	}

	// A new source starts from what is known of its address.
	own := h.sourcesAt(answer.Address)[0]
	s := &source{Address: answer.Address, Name: listed.Name, Routed: answer.Router, Moves: own.Moves, MovedClockMs: own.MovedClockMs}
	s.timeline = timeline{FirstGoneMs: own.FirstGoneMs, GoneMs: own.GoneMs, UnlistedMs: own.UnlistedMs}
	followsOneProcess := own.ReadMs != 0 && !own.Unlisted
	if followsOneProcess {
		s.UnlistedMs = own.ReadMs
	}
	if !answer.Router && !s.takeOver(own, listed.Reading) && followsOneProcess {
		// It may be the process that was shown without labels until now.
		s.Moves++
		s.MovedClockMs = max(s.MovedClockMs, h.AttemptClockMs)
	}
	return h.addSource(s)
}

// takeOver is for a source of an address that has been read as one process, as format 1
// read every merged answer. It reports whether the source can go on from its own series there.
func (s *source) takeOver(whole *source, r *observed.Reading) bool {
	if r == nil || whole.ReadMs == 0 || whole.Moves > 0 || whole.Summed {
		return false
	}
	shown, ok := whole.partShownBy(r)
	if !ok {
		return false
	}
	s.baseline = shown
	s.Models = whole.Models
	s.BusiestTokensPerSecond = whole.BusiestTokensPerSecond
	s.timeline = timeline{ReadMs: whole.ReadMs, ReadClockMs: whole.ReadClockMs, AttemptMs: whole.AttemptMs, GoneMs: whole.GoneMs}
	whole.State = store.Down // so that it leaves no time uncovered
	return true
}

// stepSource stitches one source's part of an answer, and adds what it came to to the tick.
func (h *History) stepSource(t *tick, s *source, answer observed.Answer, listed observed.Source) {
	next, out := s.step(stepInput{
		AtMs: t.stampMs, ClockMs: cmp.Or(answer.ClockMs, t.AtMs), Status: listed.Status, Reading: listed.Reading,
		DefaultModel: h.DefaultModel, FinalMs: h.FinalMs, FirstReadingMs: h.FirstReadingMs, Imported: h.imported,
		Logged: t.expectsLog, Label: h.eventLabelOf(t, s),
	})
	isNewProcess := out.Verdict != NoReading && out.Verdict != Continued
	if out.Verdict == Opened || out.Verdict == Restarted || out.Verdict == Switched && s.Moves > 0 {
		h.dropUsageOfLostProbes(t, s, listed.Reading.Identity.StartedMs)
	}
	t.hasNewEngine = t.hasNewEngine || s.Engine != "" && s.Engine != next.Engine
	*s = next
	if s.Unlisted || s.ListedMs == 0 {
		s.ListedMs = t.stampMs
	}
	s.Unlisted = false

	for i := range out.Intervals {
		interval := &out.Intervals[i]
		if t.HasReplicas {
			interval.Add(store.UpMs, max(t.stampMs-max(out.CoveredFromMs, h.FinalMs), 0))
		}
		t.parts = append(t.parts, part{*interval, s, isNewProcess && !s.isShared(t.stampMs)})
	}
	t.events = append(t.events, out.Events...)
	t.corrections = append(t.corrections, out.Corrections...)
	t.sharedFromMs = cmp.Or(t.sharedFromMs, out.SharedFromMs)

	result := SourceResult{Address: s.Address, Name: s.Name, Status: out.Status, Verdict: out.Verdict}
	if out.Verdict != NoReading {
		h.noteReading(t, listed.Reading)
		result.Engine = s.Engine
		result.Models = s.Models
		result.PromptTokens, result.GenerationTokens = out.PromptTokens, out.GenerationTokens
		result.Event = eventOf(out.Verdict)
		result.Detail = out.Reason
	}
	if out.Verdict == Switched && !s.isShared(t.stampMs) {
		t.raiseSwitch(h.eventLabelOf(t, s), out)
	}
	t.result.Sources = append(t.result.Sources, result)
}

func (h *History) noteReading(t *tick, r *observed.Reading) {
	t.hasReading = true
	t.needsLog = t.needsLog || r.NeedsLog
	t.lacksCounters = r.LacksCounters
	h.Target.Rounded = h.Target.Rounded || r.Rounded && !t.expectsLog
}

func eventOf(verdict Verdict) store.EventKind {
	switch verdict {
	case Opened:
		return store.Opening
	case Restarted:
		return store.Restart
	case Switched:
		return store.Switched
	}
	return ""
}

// shareUpTime divides a replica's time equally among the models that it has loaded.
func shareUpTime(parts []part) {
	for i := range parts {
		upMs := parts[i].Value(store.UpMs)
		share := upMs / int64(len(parts))
		if int64(i) < upMs%int64(len(parts)) {
			share++
		}
		set(&parts[i].Interval, store.UpMs, share)
	}
}
