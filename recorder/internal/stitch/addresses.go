package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/checkpoint"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/processes"
	"github.com/tokrec/tokrec/recorder/internal/timeline"
)

// followAddresses gives each of the tick's addresses a source, and marks the sources
// of all others as unlisted. It leaves t.Answers sorted by address.
func (h *History) followAddresses(t *tick) {
	if t.HasReplicas {
		t.Answers = withoutPrefillServers(t.Answers)
		slices.SortStableFunc(t.Answers, func(a, b observed.Answer) int { return cmp.Compare(a.Address, b.Address) })
	} else {
		h.followSingleAddress(t)
	}
	// When a target changes between one address and replicas, that address may be their balancer, or another name for one.
	hasChangedKind := h.HasReplicas != t.HasReplicas && h.AttemptMs != 0
	keepsAnAddress := hasChangedKind && slices.ContainsFunc(h.Sources, func(s *checkpoint.Source) bool { return !s.Timeline.Unlisted && t.lists(s.Address) })
	for _, s := range h.Sources {
		if s.Name == "" && !s.Timeline.Unlisted {
			t.replicasBefore++
		}
		if hasChangedKind && !keepsAnAddress && s.Timeline.Unlisted {
			s.Counters.NoteMove()
		}
	}
	for i, answer := range t.Answers {
		if isSuperseded(t.Answers, i) {
			continue
		}
		t.replicas++
		if h.FindSource(answer.Address, "") == nil {
			s := h.AddSource(&checkpoint.Source{Address: answer.Address})
			s.Timeline.UnlistedMs = h.AttemptMs
			s.Timeline.GoneMs = h.AttemptMs
			s.Counters.Moved = hasChangedKind
		}
	}
	h.countSources(t)
	for _, s := range h.Sources {
		if !t.lists(s.Address) {
			h.markUnlisted(t, s)
		}
	}
	h.HasReplicas = t.HasReplicas
}

// withoutPrefillServers returns a copy of replicas' answers, in which SGLang's prefill
// servers have no source. The decode servers count the same requests.
func withoutPrefillServers(answers []observed.Answer) []observed.Answer {
	answers = slices.Clone(answers)
	for i, answer := range answers {
		if len(answer.Sources) == 1 && answer.Sources[0].Reading != nil && answer.Sources[0].Reading.IsPrefill {
			answers[i].Sources = nil
		}
	}
	return answers
}

// lists reports whether the tick has an answer of an address.
func (t *tick) lists(address string) bool {
	_, found := slices.BinarySearchFunc(t.Answers, address, func(a observed.Answer, address string) int { return cmp.Compare(a.Address, address) })
	return found
}

// followSingleAddress moves the sources of a target with one address to the address that it has now.
func (h *History) followSingleAddress(t *tick) {
	answer := t.Answers[0]
	if answer.Address == "" && h.Address != "" {
		answer.Address = h.Address
		t.Answers = []observed.Answer{answer}
	}
	last := h.Address
	h.Address = answer.Address
	if h.HasReplicas || last == answer.Address {
		return
	}
	// A replica that once had the new address has long gone.
	h.Sources = slices.DeleteFunc(slices.Clone(h.Sources), func(s *checkpoint.Source) bool { return s.Address == answer.Address })
	for _, s := range h.SourcesAt(last) {
		h.Processes.Leave(s.Place())
		s.Address = answer.Address
		s.Hints = observed.Hints{}
		// Saved scrapes, which have no address, are taken to be of the server that is read next.
		if last != "" {
			s.Counters.NoteMove()
			// That the old address was down says nothing of when the server at the new one started.
			s.Timeline.FirstGoneMs = 0
			s.Timeline.GoneMs = 0
		}
	}
	slices.SortFunc(h.Sources, func(a, b *checkpoint.Source) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Name, b.Name))
	})
}

// countSources counts the named sources of each model, to weigh their uncovered time.
func (h *History) countSources(t *tick) {
	for _, s := range h.Sources {
		if s.Name == "" || s.Timeline.Unlisted {
			continue
		}
		if t.sourcesByModel == nil {
			t.sourcesByModel = map[string]int64{}
		}
		t.sourcesByModel[firstModel(s)]++
	}
}

func firstModel(s *checkpoint.Source) string {
	if s.Routed {
		return s.Name
	}
	return cmp.Or(s.Models...)
}

// attemptOn returns this tick as an attempt on a source, with the label for its events.
func (h *History) attemptOn(t *tick, s *checkpoint.Source) timeline.Attempt {
	label := timeline.Label{Sources: t.replicas}
	if s.Name != "" {
		label = timeline.Label{Model: firstModel(s), Sources: t.sourcesByModel[firstModel(s)]}
	} else if t.HasReplicas && t.replicas > 0 && !t.lists(s.Address) {
		label.Sources = t.replicasBefore
	}
	if label.Sources <= 1 {
		label.Sources = 0
	}
	label.Source = s.EventName(t.HasReplicas || h.HasReplicas)
	return timeline.Attempt{AtMs: t.stampMs, ClockMs: t.AtMs, FinalMs: h.Booking.FinalMs, Label: label}
}

// markUnlisted notes that an answer, or the list of replicas, has left a source out.
// What it served since its last reading is lost, and it holds no row back.
func (h *History) markUnlisted(t *tick, s *checkpoint.Source) {
	attempt := timeline.Attempt{AtMs: t.stampMs}
	if !s.Timeline.Unlisted {
		attempt = h.attemptOn(t, s)
		t.events = append(t.events, s.Counters.Settle()...)
		h.Processes.Leave(s.Place())
		h.dropLostProbes(t, s, s.Counters.Moved, 0)
	}
	t.events = append(t.events, s.Timeline.MarkUnlisted(attempt)...)
}

// forgetOldSources keeps the state small while replicas come and go. One that has
// gone keeps only its totals after an hour, and nothing once the index has forgotten it.
func (h *History) forgetOldSources(t *tick) {
	const seriesKeptMs = 60 * 60 * 1000
	isOld := func(s *checkpoint.Source) bool {
		// A router's models stay for as long as the router is listed.
		past := &s.Timeline
		return past.Unlisted && t.stampMs-max(past.ReadMs, past.FirstGoneMs) > processes.KeptMs && (!s.Routed || !t.lists(s.Address))
	}
	for _, s := range h.Sources {
		// A worker that is missing from a merged answer may yet take over its series.
		mayBeTakenOver := s.Name == "" && t.lists(s.Address)
		if past := &s.Timeline; past.Unlisted && !s.Counters.Summed && past.ReadMs != 0 && t.stampMs-past.ReadMs > seriesKeptMs && !mayBeTakenOver {
			s.Counters.KeepTotalsOnly()
		}
	}
	if slices.ContainsFunc(h.Sources, isOld) {
		// The source with no name stays for as long as its address has any other, or is the target's own.
		h.Sources = slices.DeleteFunc(slices.Clone(h.Sources), func(s *checkpoint.Source) bool {
			isNeeded := s.Name == "" && (len(h.SourcesAt(s.Address)) > 1 || !h.HasReplicas && s.Address == h.Address)
			return isOld(s) && !isNeeded
		})
	}
}
