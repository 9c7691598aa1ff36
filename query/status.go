package query

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/store"
)

// TargetStatus says whether a target is being recorded.
type TargetStatus struct {
	// These are as in [store.Target].
	Name, Address, Engine, RestartSign string
	Models                             []string
	State                              store.State
	Detail                             string
	Retired                            bool
	// Each time is 0 where there is none.
	LastAttemptMs, LastReadingMs, LastTickMs, UsualGapMs int64
	// Overdue says that a tick should have come by now.
	Overdue bool
	// Today's tokens are nil for a target that has not been read today.
	PromptTokensToday, GenerationTokensToday *int64
	// Replicas, ReplicasUp and Problems are as in [store.Target].
	Replicas, ReplicasUp int
	Problems             []problem.Problem
	// LeftOut are the switched events of the last 31 days whose tokens nobody
	// has accepted or voided, and the lost events of that time, oldest first.
	LeftOut []store.Event
	// Damage, unless nil, kept the figures or the whole target from being read.
	Damage *store.Damage
}

// Status returns every target's. Today is cut in now's zone.
func Status(ctx context.Context, db store.DB, now time.Time) (all []TargetStatus, err error) {
	zone := now.Location()
	today := Request{Now: now, Zone: zone, Since: calendar.Midnight(now.Year(), now.Month(), now.Day(), zone), By: []Dimension{None}}
	err = db.View(ctx, func(tx *store.Tx) error {
		for _, name := range tx.Names() {
			status := TargetStatus{Name: name}
			err := status.read(ctx, tx, today)
			if damage, ok := errors.AsType[*store.Damage](err); ok {
				status.Damage = damage
			} else if err != nil {
				return err
			}
			all = append(all, status)
		}
		return nil
	})
	return all, err
}

func (status *TargetStatus) read(ctx context.Context, tx *store.Tx, today Request) error {
	s, err := newScope(ctx, tx, today, []string{status.Name})
	if err != nil {
		return err
	}
	t := s.Targets[0]
	*status = TargetStatus{
		Name: t.Name, Address: t.Address, Engine: t.Engine, RestartSign: t.RestartSign, Models: t.Models,
		State: t.State, Detail: t.Detail, Retired: t.Retired, Overdue: t.Live.LastAttemptMs != 0 && s.IsOverdue(t),
		LastAttemptMs: t.Span().LastAttemptMs, LastReadingMs: t.Span().LastReadingMs, LastTickMs: t.LastTickMs, UsualGapMs: t.UsualGapMs,
		Replicas: t.Replicas, ReplicasUp: t.ReplicasUp, Problems: t.Problems,
	}
	status.LeftOut, err = s.recentlyLeftOut(t)
	if err != nil {
		return err
	}
	if len(status.Models) == 0 {
		readingMs, model, err := tx.NearestReading(t, s.NowMs)
		if err != nil || readingMs == 0 {
			return err
		}
		status.Models = []string{model}
	}
	if status.LastReadingMs < s.SinceMs {
		return nil
	}
	table, err := s.aggregate(aggregate.Spec{CountsOnly: true})
	if err != nil {
		return err
	}
	status.PromptTokensToday = table.Total.PromptTokens()
	status.GenerationTokensToday = table.Total.Count(store.GenerationTokens)
	return nil
}

// recentlyLeftOut returns the events for [TargetStatus.LeftOut]. A month is long enough for them to be seen before its bill.
func (s *scope) recentlyLeftOut(t *store.Target) ([]store.Event, error) {
	const recent = 31 * 24 * time.Hour
	events, err := s.Tx.AppendEvents(nil, t, s.NowMs-recent.Milliseconds(), s.UntilMs)
	return slices.DeleteFunc(leftout.Events(t, events), func(e store.Event) bool {
		return e.Kind != store.Lost && (e.Kind != store.Switched || !leftout.HasTokens(e))
	}), err
}
