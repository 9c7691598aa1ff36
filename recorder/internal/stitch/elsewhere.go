package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Marks belong to a source, but one process can be read as several sources: under
// another address, with other labels, or by another target. The code here keeps
// such a process from being counted again. Its next reading only sets a mark, and
// `db accept` counts what lies above all its earlier ones.

// noteCountedElsewhere notes that a process which started before a time may have
// been counted as another source, even if it is the one that this source read last.
func (s *source) noteCountedElsewhere(clockMs int64) {
	s.move(clockMs)
	s.Moves = max(s.Moves, movedAndBack)
}

// movedAndBack is the least number of moves after which a source can be at its old address again.
const movedAndBack = 2

// noteChangeOfList is for a target that changes from one address to replicas, or
// back. Unless it goes on reading one of its addresses, the single address may be
// a balancer of the replicas, or another name for one.
func (h *History) noteChangeOfList(t *tick) {
	if h.HasReplicas == t.HasReplicas || slices.ContainsFunc(h.Sources, func(s *source) bool { return !s.Unlisted && t.lists(s.Address) }) {
		return
	}
	for _, s := range h.Sources {
		if s.Unlisted {
			s.noteCountedElsewhere(h.AttemptClockMs)
		}
	}
}

// noteChangeOfLabels is for an answer that shows its processes with labels where
// the last showed one without, or the other way round.
func (h *History) noteChangeOfLabels(answer observed.Answer) {
	sources := h.sourcesAt(answer.Address)
	own, named := sources[0], sources[1:]
	switch wasMerged := slices.ContainsFunc(named, func(s *source) bool { return !s.Routed && !s.Unlisted }); {
	case answer.Router || len(answer.Sources) == 0:
	case wasMerged && !answer.IsMerged() && own.Unlisted:
		own.noteCountedElsewhere(h.AttemptClockMs)
	case !wasMerged && !answer.Has(own.Name) && own.ReadMs != 0 && !own.Unlisted:
		for _, s := range named {
			s.noteCountedElsewhere(h.AttemptClockMs)
		}
	}
}

// AddSourcesOf tells the history what another target has read at an address that
// is new to this one. It holds for the next observation.
func (h *History) AddSourcesOf(other *History, address string) {
	for _, s := range other.sourcesAt(address) {
		h.sourcesOfOthers = append(h.sourcesOfOthers, *s)
	}
}

// OpaqueProcesses has the tokens that processes showed at their last readings, by their opaque identities.
type OpaqueProcesses map[string]int64

// ShareProcesses adds the history's processes to those of the other targets of a tick, and
// keeps the whole for the next observation. Call it on every history before any of them records.
func (h *History) ShareProcesses(all OpaqueProcesses) {
	h.opaqueProcesses = all
	for _, s := range h.Sources {
		if s.Identity.Token != "" {
			all[s.Identity.Token] = totalsOf(s.Counters).tokens()
		}
	}
}

// hasChangedPlaces reports whether a source's address now leads to a process that another
// source read last, as when two tunnels are swapped. It would otherwise pass for a restart.
func (h *History) hasChangedPlaces(s *source, r *observed.Reading) bool {
	if r == nil || s.ReadMs == 0 || s.Moves > 0 || s.Identity.Same(r.Identity) || s.hasMarkOf(r.Identity) {
		return false
	}
	// Servers that start together can have one identity, so the counters must be high too.
	shownBefore := h.opaqueProcesses[r.Identity.Token]
	return shownBefore > outlierTokens && totalsOf(r.Counters).tokens() >= shownBefore
}

// wasReadElsewhere reports whether a reading's process has been read as another
// source since s was last read, and is no longer read there.
func (h *History) wasReadElsewhere(s *source, answer observed.Answer, r *observed.Reading) bool {
	if r == nil || s.ReadMs != 0 && !s.Unlisted && s.UnlistedMs < s.ReadMs {
		return false
	}
	shown := totalsOf(r.Counters)
	hasRead := func(other *source) bool {
		isSameModel := other.Routed == s.Routed && (!s.Routed || other.Name == s.Name)
		return other.ReadMs > s.ReadMs && isSameModel && other.hasRead(r.Identity, shown, h.AttemptMs)
	}
	for _, other := range h.Sources {
		// Two sources that were read side by side are two processes, even if they started together.
		if other.ListedMs <= s.ReadMs || other.ReadMs > h.AttemptMs || !hasRead(other) {
			continue
		}
		if other.Unlisted || other.Address == answer.Address && !answer.Has(other.Name) {
			return true
		}
	}
	return slices.ContainsFunc(h.sourcesOfOthers, func(other source) bool { return other.Address == s.Address && hasRead(&other) })
}

// hasRead reports whether an identity and its totals are of the process that the source read last.
func (s *source) hasRead(identity observed.Identity, shown totals, lastTickMs int64) bool {
	// Replicas are often started together, so here a start time has no tolerance.
	if identity != s.Identity {
		return false
	}
	// With no identity, the sign is counters too high for a new process, and just above recent ones.
	if !identity.Known() && (shown.tokens() <= outlierTokens || s.ReadMs < lastTickMs-hourMs) {
		return false
	}
	last := totalsOf(s.Counters)
	if last.tokens() == 0 || !shown.atOrAbove(last) {
		return false
	}
	return identity.Known() || shown.tokens()-last.tokens() < shown.tokens()/10
}

// findRepeatedProcess returns two addresses whose readings in this tick are of one process, or none.
func (h *History) findRepeatedProcess(t *tick) (first, second string) {
	if t.replicas < 2 || h.AttemptMs == 0 {
		return "", ""
	}
	type shown struct {
		identity                       observed.Identity
		promptTokens, generationTokens int64
	}
	addresses := map[shown]string{}
	for _, s := range h.Sources {
		if s.ReadMs != t.stampMs {
			continue
		}
		counters := totalsOf(s.Counters)
		// Replicas that have served only probes have equal counters.
		if counters.tokens() == 0 || !s.Identity.Known() && counters.tokens() <= outlierTokens {
			continue
		}
		key := shown{s.Identity, counters.field(store.UncachedTokens), counters.field(store.GenerationTokens)}
		if address, found := addresses[key]; found && address != s.Address {
			return address, s.Address
		}
		addresses[key] = s.Address
	}
	return "", ""
}
