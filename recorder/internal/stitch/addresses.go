package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// addressKey returns a stored address as an [Answer] has it, or "" if there is none.
func addressKey(stored string) string {
	address, err := endpoint.Parse(stored)
	if err != nil {
		return ""
	}
	return address.Key()
}

// followAddresses gives each of the tick's addresses a source, and vacates the
// sources of all others. It leaves t.Answers sorted by address.
func (h *History) followAddresses(t *tick) {
	if t.HasReplicas {
		t.Answers = slices.Clone(t.Answers)
		slices.SortStableFunc(t.Answers, func(a, b observed.Answer) int { return cmp.Compare(a.Address, b.Address) })
	} else {
		h.followSingleAddress(t)
	}
	h.noteChangeOfList(t)
	for _, s := range h.Sources {
		if s.Name == "" && !s.Unlisted {
			t.replicasBefore++
		}
	}
	for i, answer := range t.Answers {
		if isSuperseded(t.Answers, i) {
			continue
		}
		t.replicas++
		if len(h.sourcesAt(answer.Address)) == 0 {
			h.addAddress(t, answer.Address)
		}
	}
	h.countSources(t)
	for _, s := range h.Sources {
		if !t.lists(s.Address) {
			h.vacate(t, s)
		}
	}
	h.HasReplicas = t.HasReplicas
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
	h.Sources = slices.DeleteFunc(slices.Clone(h.Sources), func(s *source) bool { return s.Address == answer.Address })
	for _, s := range h.sourcesAt(last) {
		s.Address = answer.Address
		s.Hints = observed.Hints{}
		// Saved scrapes, which have no address, are taken to be of the server that is read next.
		if last != "" {
			s.move(t.AtMs)
		}
	}
	slices.SortFunc(h.Sources, func(a, b *source) int { return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Name, b.Name)) })
}

// addAddress adds the source of an address that the target has not had before.
func (h *History) addAddress(t *tick, address string) {
	s := h.addSource(&source{Address: address})
	if h.AttemptMs == 0 {
		return
	}
	s.UnlistedMs = h.AttemptMs
	s.GoneMs = h.AttemptMs
	if h.HasReplicas != t.HasReplicas {
		// It may be the server that was read until now, under another name.
		s.Moves = 1
		s.MovedClockMs = h.AttemptClockMs
	}
}

// countSources counts the named sources of each model, to weigh their uncovered time.
func (h *History) countSources(t *tick) {
	for _, s := range h.Sources {
		if s.Name == "" || s.Unlisted {
			continue
		}
		if t.sourcesByModel == nil {
			t.sourcesByModel = map[string]int64{}
		}
		t.sourcesByModel[s.firstModel()]++
	}
}

func (s *source) firstModel() string {
	if s.Routed {
		return s.Name
	}
	if len(s.Models) == 0 {
		return ""
	}
	return s.Models[0]
}

// eventLabelOf returns the label for a source's events in this tick.
func (h *History) eventLabelOf(t *tick, s *source) eventLabel {
	l := eventLabel{Sources: t.replicas}
	if s.Name != "" {
		l = eventLabel{Model: s.firstModel(), Sources: t.sourcesByModel[s.firstModel()]}
	}
	if !s.Routed {
		l.Source = s.Name
	}
	if t.HasReplicas || h.HasReplicas {
		l.Source = joinWords(s.Address, l.Source)
	}
	if l.Sources <= 1 {
		l.Sources = 0
	}
	return l
}

func joinWords(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + " " + second
}

// vacate notes that an answer, or the list of replicas, has left a source out.
// What it served since its last reading is lost, and it holds no row back.
func (h *History) vacate(t *tick, s *source) {
	if !s.Unlisted {
		l := h.eventLabelOf(t, s)
		if s.Name == "" && t.HasReplicas && t.replicas > 0 {
			l.Sources = t.replicasBefore
			if l.Sources == 1 {
				l.Sources = 0
			}
		}
		s.noteUnobserved(stepInput{AtMs: t.stampMs, FinalMs: h.FinalMs, Label: l}, store.Down)
		t.events = append(t.events, s.settle()...)
		h.dropUsageOfLostProbes(t, s, 0)
	}
	t.events = slices.Concat(t.events, uncoveredEvents(s.Uncovered, t.stampMs), s.endFailures())
	s.Uncovered = nil
	s.noteState(t.stampMs, store.Down)
	s.Unlisted = true
	s.UnlistedMs = t.stampMs
}

// forgetOldSources keeps the state small while replicas come and go. One that has
// gone keeps only its totals after an hour, and nothing after 30 days.
func (h *History) forgetOldSources(t *tick) {
	const keptMs = 30 * 24 * hourMs
	isOld := func(s *source) bool {
		// A router's models stay for as long as the router is listed.
		return s.Unlisted && t.stampMs-max(s.ReadMs, s.FirstGoneMs) > keptMs && (!s.Routed || !t.lists(s.Address))
	}
	var anyOld bool
	for _, s := range h.Sources {
		// A worker that is missing from a merged answer may yet need its series; see takeOver.
		mayBeTakenOver := s.Name == "" && t.lists(s.Address)
		if s.Unlisted && !s.Summed && s.ReadMs != 0 && t.stampMs-s.ReadMs > hourMs && !mayBeTakenOver {
			s.shrink()
		}
		anyOld = anyOld || isOld(s)
	}
	if anyOld {
		// The source with no name stays for as long as its address has any other, or is the target's own.
		h.Sources = slices.DeleteFunc(slices.Clone(h.Sources), func(s *source) bool {
			isNeeded := s.Name == "" && (len(h.sourcesAt(s.Address)) > 1 || !h.HasReplicas && s.Address == h.Address)
			return isOld(s) && !isNeeded
		})
	}
}
