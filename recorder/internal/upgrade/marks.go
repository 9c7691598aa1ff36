package upgrade

import (
	"cmp"
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/checkpoint"
	"github.com/tokrec/tokrec/recorder/internal/counters"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/processes"
	"github.com/tokrec/tokrec/store"
)

// The old state says only up to where each process was counted. From where is in
// the events: from the counters that an opening or a switch left out, or else from zero.

// oldMark is the highest counters of a process that was not the last one read.
type oldMark struct {
	Identity observed.Identity  `json:"identity"`
	ReadMs   int64              `json:"read_ms"`
	Totals   []observed.Counter `json:"totals"`
	// Released says that it was read at an address that the target has left.
	Released bool `json:"released"`
}

// markProcesses gives the index a mark for each process that the sources remember.
func (u *Upgraded) markProcesses(tx *store.Tx) {
	events := u.ownEvents(tx)
	// Ranks are in the order in which the targets began. Those of one tick can have begun in the same millisecond.
	firstRank := u.target.Span().FirstAttemptMs<<20 + int64(slices.Index(tx.Names(), u.target.Name))<<10
	for i, s := range u.Sources {
		ofSource := slices.DeleteFunc(slices.Clone(events), func(e store.Event) bool {
			return e.Source != s.EventName(u.HasReplicas) || s.Routed && e.Model != s.Name
		})
		rank := firstRank + int64(i)
		for _, old := range u.earlier[s] {
			place := s.Place()
			if old.Released {
				place.Address = "an earlier address"
			}
			if old.Identity.Known() || old.Released {
				b := counters.Baseline{Identity: old.Identity, Counters: old.Totals, PromptIncludesCached: s.Counters.PromptIncludesCached}
				u.addMarks(s, &b, processes.Mark{Place: place, Last: processes.Reading{AtMs: old.ReadMs}, Rank: rank}, ofSource)
			}
		}
		last := processes.Mark{Place: s.Place(), Last: processes.Reading{AtMs: s.Timeline.ReadMs}, Rank: rank, IsRead: s.Timeline.State == store.Up}
		u.addMarks(s, &s.Counters.Baseline, last, ofSource)
	}
}

// ownEvents returns the history's events in order. Damage to them must not stop
// a tick, and without them a process is merely taken to be counted from zero.
func (u *Upgraded) ownEvents(tx *store.Tx) []store.Event {
	events, _ := tx.AppendEvents(nil, u.target, 0, math.MaxInt64)
	events = slices.DeleteFunc(events, func(e store.Event) bool { return u.imported != (e.FromMs <= u.target.Imported.LastAttemptMs) })
	slices.SortStableFunc(events, func(a, b store.Event) int { return cmp.Compare(a.FromMs, b.FromMs) })
	return events
}

// addMarks adds one that is like a pattern for each model of a process.
func (u *Upgraded) addMarks(s *checkpoint.Source, b *counters.Baseline, pattern processes.Mark, events []store.Event) {
	var labels []string
	for _, c := range b.Counters {
		if observed.IsToken(c) {
			labels = plain.AppendNew(labels, c.Model)
		}
	}
	defaultModel := cmp.Or(slices.Concat(s.Models, []string{u.target.Name})...)
	for _, label := range labels {
		sighting := b.Sighting(label, s.Naming(defaultModel))
		m := pattern
		m.Process = sighting.Process
		m.Last.Counts = sighting.Counts
		u.addMark(&m, events)
	}
}

// addMark completes a mark that has its last reading.
func (u *Upgraded) addMark(m *processes.Mark, events []store.Event) {
	m.Group = m.Rank
	for _, e := range events {
		isOfProcess := e.Model == m.Model && (e.Process == "" || observed.ParseIdentity(e.Process).Same(m.Identity))
		switch {
		case e.FromMs > m.Last.AtMs:
		case (e.Kind == store.Opening || e.Kind == store.Switched) && isOfProcess:
			m.First = processes.Reading{AtMs: e.FromMs, Counts: processes.CountsOf(e)}
			m.EventMs = e.FromMs
		case e.Kind == store.Accepted && isOfProcess && e.FromMs == m.EventMs:
			accepted := *m
			accepted.Last = m.First
			accepted.Counted = []processes.Range{{To: m.First.Counts}}
			accepted.Accepted = true
			accepted.IsRead = false
			u.Processes.Marks = append(u.Processes.Marks, &accepted)
		case e.Kind == store.Restart:
			m.First = processes.Reading{AtMs: cmp.Or(m.Identity.StartedMs, e.FromMs)}
			m.EventMs = 0
		}
	}
	m.Base = m.First.Counts
	m.Counted = []processes.Range{{From: m.Base, To: m.Last.Counts}}
	u.Processes.Marks = append(u.Processes.Marks, m)
}

// markLastLine is for an import of format 1, which kept no state. Each of its rows has its line's counters.
func (u *Upgraded) markLastLine(tx *store.Tx) error {
	lastMs := u.target.Imported.LastReadingMs
	if !u.imported || lastMs == 0 {
		return nil
	}
	_, err := tx.ImportedBetween(u.target, lastMs, lastMs+1, func(row *store.Interval) {
		if !row.Known.Has(store.ShownPromptTokens) && !row.Known.Has(store.ShownGenerationTokens) {
			return
		}
		u.Processes.Marks = []*processes.Mark{{
			Process: processes.Process{Model: row.Model, Unnamed: true},
			Last: processes.Reading{AtMs: lastMs, Counts: processes.Counts{
				Prompt: row.Values[store.ShownPromptTokens], Cached: store.Unknown,
				Generation: row.Values[store.ShownGenerationTokens], Requests: row.Get(store.ShownRequests),
			}},
		}}
	})
	if lines := u.Processes.Marks; lines != nil {
		u.Processes.Marks = nil
		u.addMark(lines[0], u.ownEvents(tx))
	}
	return err
}
