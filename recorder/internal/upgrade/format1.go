package upgrade

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/book"
	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/logged"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/llamalog"
	"github.com/tokrec/tokrec/store"
)

// format1Source has what format 1 kept with each process, and format 2 with the history.
type format1Source struct {
	Model  string `json:"routed"`
	Leases []struct {
		ID book.LeaseID `json:"id,string"`
		timerange.Range
	} `json:"leases"`
	Held  []store.Interval `json:"held"`
	Debts []store.Interval `json:"debts"`
}

func (u *Upgraded) fromFormat1(old *oldState) error {
	live := u.target.Live
	u.Address = endpoint.KeyOf(u.target.Address)
	u.AttemptMs = live.LastAttemptMs
	u.FirstReadingMs = live.FirstCountedMs
	finalMs := live.LastAttemptMs
	if old.Server == nil {
		old.Server = json.RawMessage("{}")
	}
	for _, stored := range append(old.Routed, old.Server) {
		completeMs, err := u.addFormat1Source(stored)
		if err != nil {
			return err
		}
		finalMs = min(finalMs, completeMs)
	}
	slices.SortStableFunc(u.Booking.Deferred, func(a, b store.Interval) int { return cmp.Compare(a.EndMs, b.EndMs) })
	u.Booking.SetFinal(finalMs)
	u.goOnFromFormat1Log()
	return nil
}

// format1Log is where format 1 left a log, from which it took only the number of requests.
type format1Log struct {
	Path   string          `json:"path"`
	Cursor json.RawMessage `json:"cursor"`
	// InStep says that the cursor stood at the last reading, unless later lines were read (Grew) or the log missed tokens (Stale).
	InStep bool `json:"in_step"`
	Grew   bool `json:"grew"`
	Stale  bool `json:"stale"`
	// Parser is new.
	Parser llamalog.State `json:"parser"`
}

// goOnFromFormat1Log lets the log give the next tick's usage. Otherwise the counters do, which have no requests.
func (u *Upgraded) goOnFromFormat1Log() {
	var log format1Log
	if json.Unmarshal(u.Log, &log) != nil || !log.InStep || log.Grew || log.Stale {
		return
	}
	log.Parser = llamalog.State{Recognised: true, EarlierPromptsCounted: true}
	u.Log, _ = json.Marshal(log) // it has just been decoded
	// A last run with no log left the cursor as it was.
	u.LogAccount = logged.ProbablyInStep(u.AttemptMs)
}

// addFormat1Source returns the time up to which the source's usage is complete.
func (u *Upgraded) addFormat1Source(stored []byte) (completeMs int64, err error) {
	var old format1Source
	if err := json.Unmarshal(stored, &old); err != nil {
		return 0, err
	}
	s, err := u.source(stored)
	if err != nil {
		return 0, err
	}
	s.Address = u.Address
	s.Name = old.Model
	s.Routed = old.Model != ""
	u.AddSource(s)

	past := &s.Timeline
	past.Unlisted = past.UnlistedMs > past.ReadMs && (!s.Routed || past.UnlistedMs == past.AttemptMs)
	if past.State == store.Asleep && past.ReadMs != 0 {
		past.AsleepMs = past.AttemptMs
	}
	for i := range past.Uncovered {
		past.Uncovered[i].Model = old.Model
	}
	// The rows of a sleeping server have the fields of its last reading.
	s.Known = store.Fields(store.Restarts) | intervals.ProbeFields()
	for _, c := range s.Counters.Counters {
		if c.Field != 0 {
			s.Known |= store.Fields(c.Field)
		}
	}

	probes := &u.Booking.Probes
	probes.Deferred = append(probes.Deferred, old.Held...)
	target := book.ProbeTarget{Address: s.Address, Source: s.Name, AfterReading: true}
	for _, lease := range old.Leases {
		target.SentClockMs = lease.FromMs
		probes.Leases = append(probes.Leases, book.Lease{ID: lease.ID, ProbeTarget: target, UntilClockMs: lease.UntilMs})
	}
	for _, debt := range old.Debts {
		probes.Unapplied = append(probes.Unapplied, book.ProbeUsage{ProbeTarget: target, Interval: debt})
	}
	return max(past.ReadMs, past.UnlistedMs), nil
}
