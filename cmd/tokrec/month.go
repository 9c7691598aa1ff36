package main

import (
	"context"
	"errors"
	"time"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

// monthLayout is how a month is named: 2026-11.
const monthLayout = "2006-01"

// monthStart returns the start, in UTC, of the calendar month that a request's window stands for.
func monthStart(r query.Request) time.Time {
	start, _ := time.Parse(monthLayout, r.MonthName())
	return start
}

// alignMonth fits a request for a calendar month to the closed months, which matters after
// the zone has changed. A closed month keeps its zone. An open one begins where the closed
// month before it ends, and ends where the one after it begins, so that no hour is on two
// bills or on none. It returns a warning for each end that it moves.
func alignMonth(r query.Request, closed []query.ClosedMonth) (_ query.Request, warnings []string) {
	start := monthStart(r)
	name := r.MonthName()
	for _, month := range closed {
		if month.Name != name {
			continue
		}
		if !month.Since.Equal(r.Since) || !month.Until.Equal(r.Until) {
			warnings = append(warnings, name+" was closed in the time zone "+month.Since.Location().String()+", and keeps it")
		}
		r.Since, r.Until = month.Since, month.Until
		r.Zone = month.Since.Location()
		return r, warnings
	}
	for _, month := range closed {
		neighbour := month.Name + ", which was closed in the time zone " + month.Since.Location().String()
		switch {
		case month.Name == start.AddDate(0, -1, 0).Format(monthLayout) && !month.Until.Equal(r.Since):
			r.Since = month.Until.In(r.Zone)
			warnings = append(warnings, name+" begins at the end of "+neighbour)
		case month.Name == start.AddDate(0, 1, 0).Format(monthLayout) && !month.Since.Equal(r.Until):
			r.Until = month.Since.In(r.Zone)
			warnings = append(warnings, name+" ends at the start of "+neighbour)
		}
	}
	return r, warnings
}

// monthRequest applies [alignMonth], and prints its warnings. If the zone was
// given with --tz, the window stays as it is, and a warning says if that is not the bill's.
func (w *workspace) monthRequest(r query.Request, hasZoneFlag bool) (query.Request, error) {
	closed, err := query.ClosedMonths(context.Background(), w.db)
	if err != nil && !errors.Is(err, store.ErrNoDatabase) {
		return r, err
	}
	aligned, warnings := alignMonth(r, closed)
	if !hasZoneFlag {
		for _, warning := range warnings {
			w.warn("%s", warning)
		}
		return aligned, nil
	}
	if len(warnings) > 0 {
		w.warn("with --tz %s, %s does not line up with the months that are closed; for the bill, leave out --tz",
			r.Zone, r.MonthName())
	}
	return r, nil
}
