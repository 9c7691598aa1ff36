package query

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/store"
)

// ClosedMonth is a month whose usage, owners and costs no longer change.
type ClosedMonth struct {
	// Name is as in 2026-11.
	Name string
	// The times are in the zone in which the month was closed.
	Since, Until, ClosedAt time.Time
}

// ClosedMonths returns the closed months, oldest first.
func ClosedMonths(ctx context.Context, db store.DB) (months []ClosedMonth, err error) {
	err = db.View(ctx, func(tx *store.Tx) error {
		months, err = readClosedMonths(tx)
		return err
	})
	return months, err
}

func readClosedMonths(tx *store.Tx) (months []ClosedMonth, _ error) {
	stored, err := billing.ClosedMonths(tx, timerange.Range{UntilMs: math.MaxInt64})
	for _, m := range stored {
		zone, err := time.LoadLocation(m.Zone)
		if err != nil {
			zone = time.Local // format 2 took a name that only the system knew
		}
		months = append(months, ClosedMonth{
			Name:  m.Name,
			Since: time.UnixMilli(m.FromMs).In(zone), Until: time.UnixMilli(m.UntilMs).In(zone), ClosedAt: time.UnixMilli(m.ClosedAtMs).In(zone),
		})
	}
	return months, err
}

// HasOwners reports whether there are owners for some of the request's window: its own, or those of a closed month.
func HasOwners(ctx context.Context, db store.DB, r Request) (bool, error) {
	return view(ctx, db, r, func(s *scope) (bool, error) { return s.Billing.HasOwners(s.Window()), nil })
}

// MonthHistory is a month that is closed, or has been.
type MonthHistory struct {
	Name    string
	History []Closing
	// Closed and Total are nil while the month is open again.
	Closed *ClosedMonth
	Total  *UsageRow
}

// MonthHistories returns each month that has ever been closed, oldest first.
func MonthHistories(ctx context.Context, db store.DB, now time.Time) ([]MonthHistory, error) {
	byName := map[string]MonthHistory{}
	err := db.View(ctx, func(tx *store.Tx) error {
		closed, closedErr := readClosedMonths(tx)
		history, historyErr := readClosings(tx)
		if err := cmp.Or(closedErr, historyErr); err != nil {
			return err
		}
		for name, entries := range history {
			byName[name] = MonthHistory{Name: name, History: entries}
		}
		for _, month := range closed {
			total, err := MonthTotal(ctx, tx, Request{Since: month.Since, Until: month.Until, Now: now})
			if err != nil {
				return err
			}
			entries := history[month.Name]
			if entries == nil { // it was closed before format 3
				entries = []Closing{{Month: month.Name, AtMs: month.ClosedAt.UnixMilli(), Action: Closed}}
			}
			byName[month.Name] = MonthHistory{month.Name, entries, &month, total}
		}
		return nil
	})
	return slices.SortedFunc(maps.Values(byName), func(a, b MonthHistory) int { return cmp.Compare(a.Name, b.Name) }), err
}

// MonthTotal returns the usage of all targets and owners in the request's window.
func MonthTotal(ctx context.Context, tx *store.Tx, r Request) (*UsageRow, error) {
	s, err := monthScope(ctx, tx, r)
	if err != nil {
		return nil, err
	}
	table, err := s.aggregate(usageSpec())
	if err != nil {
		return nil, err
	}
	return new(newUsageRow(Group{}, &table.Total, table)), nil
}
