package processes

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Accept enters the tokens that an opening or switched event has left out, as far as no mark
// may hold them, and returns the event with only those. place is where its process was read.
func (h *History) Accept(place Place, e store.Event) store.Event {
	accepted := h.markOfEvent(place, e)
	holders := slices.DeleteFunc(slices.Clone(h.index.all), func(m *Mark) bool { return !accepted.mayBeHeldBy(m) })
	fresh := uncounted(Range{To: CountsOf(e)}, holders)
	accepted.Counted = fresh
	h.Marks = append(h.Marks, accepted)
	h.register(accepted)

	sum := sumOf(fresh)
	e.PromptTokens = sum.Prompt
	e.CachedTokens = min(sum.Cached, sum.Prompt, e.CachedTokens)
	e.GenerationTokens = sum.Generation
	e.Requests = min(sum.Requests, e.Requests)
	return e
}

// markOfEvent returns a mark that stands for an event. The one that began with the event knows more than that does.
func (h *History) markOfEvent(place Place, e store.Event) *Mark {
	process := Process{Identity: observed.ParseIdentity(e.Process), Model: e.Model}
	s := Sighting{place, process, Reading{e.FromMs, CountsOf(e)}}
	endedMs := e.FromMs + 1 // marks are kept for as long as their process may run
	for _, m := range h.index.all {
		// An event names only as much of its place as its target needed at the time.
		isOfSource := e.Source == "" || e.Source == m.Name || e.Source == m.Address || e.Source == m.String()
		if m.history == h && m.EventMs == e.FromMs && m.Model == e.Model && isOfSource {
			s = Sighting{m.Place, m.Process, m.First}
			endedMs = m.EndedMs
		}
	}
	accepted := h.newMark(s)
	accepted.EventMs = e.FromMs
	accepted.EndedMs = endedMs
	accepted.Accepted = true
	return accepted
}

// mayBeHeldBy is wider than what makes two marks one, since a person can still see to tokens that are held back.
func (m *Mark) mayBeHeldBy(other *Mark) bool {
	isSameModel := m.hasSameModel(other) || m.isOwnImport(other)
	isNear := m.hasSameAddress(other) || m.isOwnImport(other)
	switch {
	case !isSameModel || m.contradicts(other):
		return false
	case m.hasSameCreation(other):
		return true
	case m.Identity.Known() && other.Identity.Known() && isNear:
		// Lower counters are a new beginning, unless the process went on from its old ones afterwards.
		return m.agreesWith(other) || other.Last.AtMs > m.Last.AtMs
	case m.Identity.Known() && other.Identity.Known():
		return m.Identity == other.Identity && !m.hasOtherInstance(other) && m.agreesWith(other)
	case other.EndedMs != 0 && other.EndedMs <= m.EventMs, m.Identity.StartedMs > other.Last.AtMs:
		return false
	}
	wasLeftBefore := other.history == m.history && !other.IsRead && other.Last.AtMs < m.Last.AtMs
	return (isNear || wasLeftBefore) && m.agreesWith(other)
}

// ReleaseAccepted removes the accepted marks of the events in [fromMs, untilMs), whose tokens have been voided.
func (h *History) ReleaseAccepted(fromMs, untilMs int64) {
	h.Marks = slices.DeleteFunc(h.Marks, func(m *Mark) bool { return m.Accepted && fromMs <= m.EventMs && m.EventMs < untilMs })
}
