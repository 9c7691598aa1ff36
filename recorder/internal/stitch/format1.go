package stitch

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// format1State is the part of format 1's state that a [Checkpoint] does not read as it is.
type format1State struct {
	Server format1Process   `json:"server"`
	Routed []format1Process `json:"routed"`
}

// format1Process has the JSON keys of a source, and those that have moved out of it.
type format1Process struct {
	source
	Model string `json:"routed"`
	// Recent are identities that were kept without their counters.
	Recent []observed.Identity `json:"recent"`
	Leases []struct {
		ID LeaseID `json:"id,string"`
		TimeRange
	} `json:"leases"`
	Held  []store.Interval `json:"held"`
	Debts []store.Interval `json:"debts"`
}

// migrateFormat1 fills the checkpoint from the state that format 1 kept, so that
// a running process goes on from its stored counters.
func (h *History) migrateFormat1() error {
	var old format1State
	if err := json.Unmarshal(h.Target.Recorder, &old); err != nil {
		return err
	}
	live := h.Target.Live
	h.Address = addressKey(h.Target.Address)
	h.AttemptMs, h.AttemptClockMs = live.LastAttemptMs, live.LastAttemptMs
	h.FirstReadingMs = live.FirstCountedMs
	h.FinalMs = live.LastAttemptMs
	for _, p := range append(old.Routed, old.Server) {
		s := p.migrate(h.Address)
		h.addSource(s)
		h.Deferred = append(h.Deferred, p.Held...)
		target := probeTarget{Address: s.Address, Source: s.Name, AfterReading: true}
		for _, lease := range p.Leases {
			target.SentClockMs = lease.FromMs
			h.Leases = append(h.Leases, probeLease{lease.ID, target, lease.UntilMs})
		}
		for _, debt := range p.Debts {
			h.Unapplied = append(h.Unapplied, probeUsage{target, debt})
		}
		h.FinalMs = min(h.FinalMs, max(s.ReadMs, s.UnlistedMs))
	}
	slices.SortStableFunc(h.Deferred, func(a, b store.Interval) int { return cmp.Compare(a.EndMs, b.EndMs) })
	for i := range h.Deferred {
		h.FinalMs = min(h.FinalMs, h.Deferred[i].StartMs)
	}
	return nil
}

func (p *format1Process) migrate(address string) *source {
	s := p.source
	s.Address = address
	s.Name = p.Model
	s.Routed = p.Model != ""
	s.Unlisted = s.UnlistedMs > s.ReadMs && (!s.Routed || s.UnlistedMs == s.AttemptMs)
	if s.State == store.Asleep && s.ReadMs != 0 {
		s.AsleepMs = s.AttemptMs
	}
	// The rows of a sleeping server have the fields of its last reading.
	s.Known = store.Fields(store.Restarts) | probeFields()
	for _, c := range totalsOf(s.Counters) {
		s.Known |= store.Fields(c.Field)
	}
	for _, identity := range p.Recent {
		s.Marks = withMark(s.Marks, mark{Identity: identity, Released: true})
	}
	for i := range s.Uncovered {
		s.Uncovered[i].Model = p.Model
	}
	return &s
}
