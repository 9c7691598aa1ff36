package aggregate

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/store"
)

// Filter keeps only the names that fit one of its patterns. An empty list keeps all.
type Filter struct{ Targets, Models, Owners, Teams, Users []string }

// IsByUser reports whether the filter names users or teams.
func (f Filter) IsByUser() bool { return len(f.Teams)+len(f.Users) > 0 }

// Scope is the part of an open ledger that a query is about. A copy may be given another window.
type Scope struct {
	Tx *store.Tx
	// SideBySide lets [Scope.ReadTargets] use several goroutines. Tx must then be one of [store.DB.View].
	SideBySide bool

	Filter  Filter
	Billing billing.Schedule
	Zone    *time.Location
	NowMs   int64
	// The window is [SinceMs, UntilMs).
	SinceMs, UntilMs int64

	// Targets are those that pass the filter, and OtherNames those that do not.
	Targets    []*store.Target
	OtherNames []string
	// Attempts spans those of all the Targets.
	Attempts store.Span
}

// LoadTargets loads those of the named targets that pass the filter.
func (s *Scope) LoadTargets(names []string) error {
	for _, name := range names {
		if !wildcard.MatchAny(s.Filter.Targets, name) {
			s.OtherNames = append(s.OtherNames, name)
			continue
		}
		t, err := s.Tx.Target(name)
		if err != nil {
			return err
		}
		span := t.Span()
		s.Targets = append(s.Targets, t)
		if span.FirstAttemptMs == 0 {
			continue
		}
		s.Attempts.FirstAttemptMs = min(cmp.Or(s.Attempts.FirstAttemptMs, span.FirstAttemptMs), span.FirstAttemptMs)
		s.Attempts.LastAttemptMs = max(s.Attempts.LastAttemptMs, span.LastAttemptMs)
	}
	return nil
}

// SetWindow sets the window. A zero since is the first attempt, and a zero until is the present.
func (s *Scope) SetWindow(since, until time.Time) {
	s.UntilMs = until.UnixMilli()
	if until.IsZero() {
		s.UntilMs = s.presentMs()
	}
	s.SinceMs = since.UnixMilli()
	if since.IsZero() {
		firstMs := min(cmp.Or(s.Attempts.FirstAttemptMs, s.UntilMs), s.UntilMs-1)
		s.SinceMs = firstMs / 1000 * 1000
	}
}

// presentMs returns the end of a window that ends now. It is the next whole second, so that
// the window prints as it is and holds a reading just taken. After the clock has stepped
// back a little, it still holds all that was recorded.
func (s *Scope) presentMs() int64 {
	latestMs := s.NowMs
	for _, t := range s.Targets {
		if !s.HasFutureTimestamps(t) {
			latestMs = max(latestMs, t.Span().LastAttemptMs)
		}
	}
	return latestMs/1000*1000 + 1000
}

// Window returns the window.
func (s *Scope) Window() timerange.Range {
	return timerange.Range{FromMs: s.SinceMs, UntilMs: s.UntilMs}
}

// Time returns a time in the scope's zone.
func (s *Scope) Time(ms int64) time.Time { return time.UnixMilli(ms).In(s.Zone) }

// HasFutureTimestamps reports whether a target was recorded by a clock that was far ahead.
func (s *Scope) HasFutureTimestamps(t *store.Target) bool {
	return t.Span().LastAttemptMs > s.NowMs+store.ClockSlack.Milliseconds()
}

// IsOverdue reports whether a target should have been tried again by now.
func (s *Scope) IsOverdue(t *store.Target) bool {
	return !t.Retired && store.Overdue(s.NowMs-t.Span().LastAttemptMs, t.UsualGapMs)
}

// SpanEndMs returns the time up to which a target has rows: now, unless it is retired.
func (s *Scope) SpanEndMs(t *store.Target) int64 {
	endMs := t.Span().LastAttemptMs
	if !t.Retired {
		return max(endMs, s.NowMs)
	}
	_, unread := s.closedTimeOf(t)
	for _, r := range unread {
		endMs = max(endMs, r.UntilMs)
	}
	return endMs
}

// AtClosing returns a target's state when the window was closed, if one closed month holds all of the window.
func (s *Scope) AtClosing(t *store.Target) (_ billing.TargetAtClosing, isClosed bool) {
	if month := s.Billing.MonthOf(s.Window()); month != nil {
		return month.Targets[month.NameAtClosing(t.Name)], true
	}
	return billing.TargetAtClosing{}, false
}

// Includes reports whether the model and owner filters keep a moment of a target's,
// such as an event or a probe. An empty model stands for the whole target.
func (s *Scope) Includes(target, model string, atMs int64) bool {
	if model == "" {
		return len(s.Filter.Owners) == 0 || s.mayBeKept(target, atMs)
	}
	if !wildcard.MatchAny(s.Filter.Models, model) {
		return false
	}
	return len(s.Filter.Owners) == 0 || len(s.keptShares(s.Billing.At(target, model, atMs))) > 0 ||
		s.Billing.NamesUsers(s.Window()) && s.mayBeKept(target, atMs)
}

// mayBeKept reports whether the owner filter keeps some model that a target may have at a time.
func (s *Scope) mayBeKept(target string, atMs int64) bool {
	for _, tariff := range s.Billing.Possible(target, atMs) {
		if len(s.keptShares(tariff)) > 0 {
			return true
		}
	}
	return false
}

// keptShares returns the shares whose owner passes the filter.
func (s *Scope) keptShares(tariff billing.Tariff) (kept []billing.Share) {
	for _, share := range tariff.Shares {
		if wildcard.MatchAny(s.Filter.Owners, share.Owner) {
			kept = append(kept, share)
		}
	}
	return kept
}

// MaxRows keeps a report within memory.
const MaxRows = 1_000_000

// TooManyRows returns the error for a report of over [MaxRows] rows.
func TooManyRows() error {
	return fmt.Errorf("the report would have over %s rows; choose a shorter window or longer periods", plain.Int(MaxRows))
}
