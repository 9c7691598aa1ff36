// Package health decides what is wrong with the recording and the servers, from
// the database alone. `check` and `status` print what it finds.
package health

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/hung"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

// Snapshot is the state of every target at one time.
type Snapshot struct {
	Now     time.Time
	Targets []Target
	// Every is the scheduled time between ticks, or 0 if that is not known.
	Every time.Duration
}

// Target is a stored target with what its recent history shows.
type Target struct {
	store.Target
	// Damage, unless nil, kept some or all of the rest from being read.
	Damage *store.Damage
	// Hung has the models that were hung at the last reading.
	Hung []hung.Stretch
	// FailedProbe is the last probe if the last three failed, and otherwise nil.
	FailedProbe *store.Probe

	// The fields below are set by [Snapshot.AddUsage], and are as in [query.TargetStatus].
	PromptTokensToday, GenerationTokensToday *int64
	LeftOut                                  []store.Event
}

// Read opens the database once, and decodes only each target's recent history.
func Read(ctx context.Context, db store.DB, now time.Time) (Snapshot, error) {
	snapshot := Snapshot{Now: now}
	err := db.View(ctx, func(tx *store.Tx) error {
		for _, name := range tx.Names() {
			target := Target{Target: store.Target{Name: name}}
			err := target.read(tx)
			if damage, ok := errors.AsType[*store.Damage](err); ok {
				target.Damage = damage
			} else if err != nil {
				return err
			}
			snapshot.Targets = append(snapshot.Targets, target)
		}
		return nil
	})
	return snapshot, err
}

func (t *Target) read(tx *store.Tx) error {
	stored, err := tx.Target(t.Name)
	if err != nil {
		return err
	}
	t.Target = *stored
	// A server that is not up now is reported as unread, whatever it did before. An imported one has no state.
	if t.Retired || t.State != store.Up && t.State != "" {
		return nil
	}
	if t.Hung, err = hung.Current(tx, stored); err != nil {
		return err
	}
	t.FailedProbe, err = hung.FailingProbes(tx, stored)
	return err
}

// AddUsage adds the figures that only `status` shows.
func (s *Snapshot) AddUsage(statuses []query.TargetStatus) {
	for _, status := range statuses {
		at := slices.IndexFunc(s.Targets, func(t Target) bool { return t.Name == status.Name })
		if at < 0 {
			continue // a tick added it between the two reads
		}
		t := &s.Targets[at]
		t.Models = status.Models
		t.PromptTokensToday = status.PromptTokensToday
		t.GenerationTokensToday = status.GenerationTokensToday
		t.LeftOut = status.LeftOut
		t.Damage = cmp.Or(t.Damage, status.Damage)
	}
}

// Damage returns the first target's damage, or nil.
func (s Snapshot) Damage() error {
	for _, t := range s.Targets {
		if t.Damage != nil {
			return t.Damage
		}
	}
	return nil
}

// LastTick returns the zero time if no tick has run.
func (s Snapshot) LastTick() time.Time {
	var lastMs int64
	for _, t := range s.Targets {
		tickMs := t.LastTickMs
		if t.Address == "" && t.Replicas == 0 {
			// Recording an old saved scrape does not make the ledger current.
			tickMs = min(tickMs, t.Span().LastAttemptMs)
		}
		if !s.isInFuture(tickMs) {
			lastMs = max(lastMs, tickMs)
		}
	}
	if lastMs == 0 {
		return time.Time{}
	}
	return time.UnixMilli(lastMs).In(s.Now.Location())
}

// IsRecording reports whether ticks come as often as they used to.
func (s Snapshot) IsRecording() bool {
	last := s.LastTick()
	return !last.IsZero() && slices.ContainsFunc(s.Targets, func(t Target) bool {
		return !t.Retired && t.LastTickMs != 0 && !s.isOverdue(last.UnixMilli(), t)
	})
}

// LastImport returns the newest imported reading of a database that only imports
// feed. It returns the zero time if a tick has run, or the next import is overdue.
func (s Snapshot) LastImport() time.Time {
	var lastMs int64
	for _, t := range s.Targets {
		if readMs := t.Imported.LastReadingMs; !s.isInFuture(readMs) && !s.isOverdue(readMs, t) {
			lastMs = max(lastMs, readMs)
		}
	}
	if lastMs == 0 || !s.LastTick().IsZero() {
		return time.Time{}
	}
	return time.UnixMilli(lastMs)
}

// AllRetired reports whether there are targets, and every one is retired.
func (s Snapshot) AllRetired() bool {
	return len(s.Targets) > 0 && !slices.ContainsFunc(s.Targets, func(t Target) bool { return !t.Retired })
}

// isOverdue reports whether more time has passed since atMs than a target's ticks usually leave.
func (s Snapshot) isOverdue(atMs int64, t Target) bool {
	return store.Overdue(s.Now.UnixMilli()-atMs, max(t.UsualGapMs, s.Every.Milliseconds()))
}

// isInFuture is true of a timestamp from a clock that was ahead.
func (s Snapshot) isInFuture(atMs int64) bool {
	return time.UnixMilli(atMs).After(s.Now.Add(store.ClockSlack))
}

func (s Snapshot) age(atMs int64) time.Duration { return s.Now.Sub(time.UnixMilli(atMs)) }
