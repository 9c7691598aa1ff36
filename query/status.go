package query

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/store"
)

// TargetStatus says whether a target is being recorded.
type TargetStatus struct {
	*store.Target
	// Overdue says that a tick should have come by now.
	Overdue bool
	// Today's tokens are nil for a target that has not been read today.
	PromptTokensToday, GenerationTokensToday *int64
	// Damage, unless nil, kept the figures or the whole target from being read.
	Damage *store.Damage
}

// Status returns every target's. Of the request it uses Now and Zone.
func Status(ctx context.Context, db store.DB, r Request) (all []TargetStatus, err error) {
	now := cmp.Or(r.Now, time.Now()).In(r.zone())
	today := Request{Now: now, Zone: r.Zone, Since: calendar.Midnight(now.Year(), now.Month(), now.Day(), r.zone()), By: []Dimension{None}}
	err = db.View(ctx, func(tx *store.Tx) error {
		for _, name := range tx.Names() {
			status := TargetStatus{Target: &store.Target{Name: name}}
			err := status.read(tx, today)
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

func (status *TargetStatus) read(tx *store.Tx, today Request) error {
	s, err := newScope(tx, today, []string{status.Name})
	if err != nil {
		return err
	}
	status.Target = s.targets[0]
	status.Overdue = status.Live.LastAttemptMs != 0 && s.isOverdue(status.Target)
	if len(status.Models) == 0 {
		readingMs, model, err := tx.NearestReading(status.Target, s.nowMs)
		if err != nil || readingMs == 0 {
			return err
		}
		status.Models = []string{model}
	}
	if status.Span().LastReadingMs < s.sinceMs {
		return nil
	}
	g, err := s.tabulate(needs{})
	if err != nil {
		return err
	}
	status.PromptTokensToday, status.GenerationTokensToday = g.total.PromptTokens(), g.total.Count(store.GenerationTokens)
	return nil
}
