// Package health decides what is wrong with the recording and the servers, from
// the database alone. `check` and `status` print what it finds.
package health

import (
	"context"
	"slices"
	"time"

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
type Target = query.TargetStatus

// Read opens the database once, and decodes only each target's recent history. Today is cut in now's zone.
func Read(ctx context.Context, db store.DB, now time.Time) (Snapshot, error) {
	targets, err := query.Status(ctx, db, now)
	return Snapshot{Now: now, Targets: targets}, err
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
