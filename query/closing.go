package query

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/store"
)

// monthLayout is how a month is named: 2026-11.
const monthLayout = "2006-01"

// ClosedMonth is a month whose usage, owners and costs no longer change.
type ClosedMonth struct {
	// Name is as in 2026-11.
	Name string
	// The times are in the zone in which the month was closed.
	Since, Until, ClosedAt time.Time
	// HasOwners says that the month was closed with owners.
	HasOwners bool
}

// ClosedMonths returns the closed months, oldest first.
func ClosedMonths(ctx context.Context, db store.DB) (months []ClosedMonth, err error) {
	var stored []billing.ClosedMonth
	err = db.View(ctx, func(tx *store.Tx) error {
		stored, err = billing.ClosedMonths(tx, timerange.Range{UntilMs: math.MaxInt64})
		return err
	})
	for _, m := range stored {
		zone, err := time.LoadLocation(m.Zone)
		if err != nil {
			zone = time.Local // the system's zone had a name that only it knew
		}
		months = append(months, ClosedMonth{
			Name: m.Name, HasOwners: len(m.Terms.Owners) > 0,
			Since: time.UnixMilli(m.FromMs).In(zone), Until: time.UnixMilli(m.UntilMs).In(zone), ClosedAt: time.UnixMilli(m.ClosedAtMs).In(zone),
		})
	}
	return months, err
}

// PrepareClosing returns the record that closes the request's window, a month that
// has ended, with the request's billing and zone. It also returns what [CheckBill]
// finds. It writes nothing, and ignores the request's filters.
func PrepareClosing(ctx context.Context, tx *store.Tx, r Request, minCoverage float64) (_ store.ClosedMonth, problems []problem.Problem, _ error) {
	r = Request{Since: r.Since, Until: r.Until, Now: r.Now, Zone: r.Zone, Billing: r.Billing}
	if err := r.Check(); err != nil {
		return store.ClosedMonth{}, nil, err
	}
	s, err := newScope(ctx, tx, r, tx.Names())
	if err != nil {
		return store.ClosedMonth{}, nil, err
	}
	// After a change of zone, the window can begin a few hours before the month does.
	middle := s.Time((s.SinceMs + s.UntilMs) / 2)
	month := store.ClosedMonth{Name: middle.Format(monthLayout), SinceMs: s.SinceMs, UntilMs: s.UntilMs, ClosedAtMs: s.NowMs}
	if s.UntilMs > s.NowMs {
		return month, nil, fmt.Errorf("%s has not ended yet; close it from %s on", month.Name, s.Time(s.UntilMs).Format(time.DateOnly))
	}
	month.Bill, err = json.Marshal(s.bill())
	if err != nil {
		return month, nil, err
	}
	problems, err = s.billProblems(minCoverage)
	return month, problems, err
}

// bill returns what has to be stored for the window's rows to stay as they are.
func (s *scope) bill() billing.Bill {
	bill := billing.Bill{
		Rules: billing.CurrentRules, Zone: s.Zone.String(), Terms: s.Billing.Current, Targets: map[string]billing.TargetAtClosing{},
	}
	for _, t := range s.Targets {
		if span := t.Span(); span.LastReadingMs != 0 && span.FirstAttemptMs < s.UntilMs {
			bill.Targets[t.Name] = billing.TargetAtClosing{
				LastAttemptMs: min(span.LastAttemptMs, s.UntilMs), Retired: t.Retired, Rounded: t.Rounded, RestartSign: t.RestartSign,
			}
		}
	}
	return bill
}
