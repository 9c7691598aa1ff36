package query

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
)

// scope is a request applied to a ledger: its window settled and its targets loaded.
type scope struct {
	Request
	tx      *store.Tx
	targets []*store.Target
	// otherNames are the ledger's targets that the filter left out.
	otherNames []string

	nowMs, sinceMs, untilMs int64
	// attempts spans those of all the targets.
	attempts store.Span
}

// view runs read with the file open. Nothing that read returns may need the file.
func view[T any](ctx context.Context, db store.DB, r Request, read func(*scope) (T, error)) (result T, err error) {
	if err := r.Check(); err != nil {
		return result, err
	}
	err = db.View(ctx, func(tx *store.Tx) error {
		s, err := newScope(tx, r, tx.Names())
		if err == nil {
			result, err = read(s)
		}
		return err
	})
	return result, err
}

func newScope(tx *store.Tx, r Request, names []string) (*scope, error) {
	s := &scope{Request: r, tx: tx, nowMs: cmp.Or(r.Now, time.Now()).UnixMilli()}
	s.sinceMs, s.untilMs = r.Since.UnixMilli(), r.Until.UnixMilli()
	latestMs := s.nowMs
	for _, name := range names {
		if !passes(r.Targets, name) {
			s.otherNames = append(s.otherNames, name)
			continue
		}
		t, err := tx.Target(name)
		if err != nil {
			return nil, err
		}
		span := t.Span()
		s.targets = append(s.targets, t)
		s.attempts.FirstAttemptMs = min(cmp.Or(s.attempts.FirstAttemptMs, span.FirstAttemptMs), span.FirstAttemptMs)
		s.attempts.LastAttemptMs = max(s.attempts.LastAttemptMs, span.LastAttemptMs)
		// After the clock has stepped back a little, "now" still holds all that was recorded.
		if span.LastAttemptMs <= s.nowMs+store.ClockSlack.Milliseconds() {
			latestMs = max(latestMs, span.LastAttemptMs)
		}
	}
	if r.Until.IsZero() {
		s.untilMs = ceilSecond(time.UnixMilli(latestMs)).UnixMilli()
	}
	if r.Since.IsZero() {
		s.sinceMs = min(cmp.Or(s.attempts.FirstAttemptMs, s.untilMs), s.untilMs-1) / 1000 * 1000
	}
	return s, nil
}

func (s *scope) time(ms int64) time.Time { return time.UnixMilli(ms).In(s.zone()) }

// isOverdue reports whether a target should have been tried again by now.
func (s *scope) isOverdue(t *store.Target) bool {
	return !t.Retired && store.Overdue(s.nowMs-t.Span().LastAttemptMs, t.UsualGapMs)
}

// spanEndMs is when a target's span ends: now, unless it is retired.
func (s *scope) spanEndMs(t *store.Target) int64 {
	if t.Retired {
		return t.Span().LastAttemptMs
	}
	return max(t.Span().LastAttemptMs, s.nowMs)
}

// maxRows keeps a report within memory.
const maxRows = 1_000_000

func errTooManyRows() error {
	return fmt.Errorf("the report would have over %s rows; choose a shorter window or longer periods", plain.Int(maxRows))
}
