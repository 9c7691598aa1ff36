// Package wallclock finds the instants at which a zone's hours and days begin.
package wallclock

import (
	"time"

	"github.com/tokrec/tokrec/internal/timerange"
)

// Local returns the first instant at which a zone's clocks show wall's date and
// time or later. time.Date makes no promise for a time that daylight saving
// skips or repeats, and in some zones midnight is such a time.
func Local(wall time.Time, zone *time.Location) time.Time {
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	before := offsetAt(wall.Add(-24 * time.Hour))
	after := offsetAt(wall.Add(24 * time.Hour))
	for _, offset := range []time.Duration{before, after} {
		if t := wall.Add(-offset); offsetAt(t) == offset {
			return t.In(zone)
		}
	}
	_, skippedTo := wall.Add(-after).In(zone).ZoneBounds()
	return skippedTo.In(zone)
}

// Day returns the calendar day that holds a time.
func Day(atMs int64, zone *time.Location) timerange.Range {
	year, month, day := time.UnixMilli(atMs).In(zone).Date()
	midnightMs := func(day int) int64 { return Local(time.Date(year, month, day, 0, 0, 0, 0, time.UTC), zone).UnixMilli() }
	// Where clocks go back across midnight, the repeated time belongs to the day that has begun.
	if midnightMs(day+1) <= atMs {
		day++
	}
	return timerange.Range{FromMs: midnightMs(day), UntilMs: midnightMs(day + 1)}
}

// Hour returns the hour that holds a time, counting hours from the start of its day.
func Hour(atMs int64, zone *time.Location) timerange.Range {
	const hourMs = 3600_000
	day := Day(atMs, zone)
	fromMs := atMs - (atMs-day.FromMs)%hourMs
	return timerange.Range{FromMs: fromMs, UntilMs: fromMs + hourMs}.Within(day)
}
