// Package calendar reads times as people write them, and cuts time into periods in any zone.
package calendar

import (
	"errors"
	"time"

	"github.com/tokrec/tokrec/internal/wallclock"
)

// Unit is a calendar period. Weeks begin on Monday.
type Unit string

// The units.
const (
	Hour  Unit = "hour"
	Day   Unit = "day"
	Week  Unit = "week"
	Month Unit = "month"
)

// IsRepeat reports whether t's zone had shown the same date and time before its clocks went back.
func IsRepeat(t time.Time) bool {
	_, offsetSeconds := t.Zone()
	return wallclock.Local(t.UTC().Add(time.Duration(offsetSeconds)*time.Second), t.Location()).Before(t)
}

// Midnight returns the start of a day. Days and months out of range carry over.
func Midnight(year int, month time.Month, day int, zone *time.Location) time.Time {
	return wallclock.Local(time.Date(year, month, day, 0, 0, 0, 0, time.UTC), zone)
}

// start returns the start of the period that lies a number of periods after t's.
func (u Unit) start(t time.Time, ahead int) time.Time {
	year, month, day := t.Date()
	switch u {
	case Hour:
		_, minute, second := t.Clock()
		past := time.Duration(minute)*time.Minute + time.Duration(second)*time.Second + time.Duration(t.Nanosecond())
		return t.Add(time.Duration(ahead)*time.Hour - past)
	case Week:
		return Midnight(year, month, day-(int(t.Weekday())+6)%7+7*ahead, t.Location())
	case Month:
		return Midnight(year, month+time.Month(ahead), 1, t.Location())
	}
	return Midnight(year, month, day+ahead, t.Location())
}

// Periods cuts a window by a unit, by a step from its start, or not at all.
type Periods struct {
	SinceMs, UntilMs int64
	Zone             *time.Location
	Unit             Unit
	StepMs           int64
}

// ErrTooMany is returned for more periods than were allowed.
var ErrTooMany = errors.New("too many periods")

// EdgesMs returns the edges, clipped to the window, of the periods that touch
// [fromMs, toMs]. There are two at least.
func (p Periods) EdgesMs(fromMs, toMs int64, limit int) ([]int64, error) {
	fromMs = min(max(fromMs, p.SinceMs), p.UntilMs-1)
	var edgeMs int64
	var next func(int64) int64
	switch {
	case p.StepMs > 0:
		edgeMs = fromMs - (fromMs-p.SinceMs)%p.StepMs
		next = func(ms int64) int64 { return ms + p.StepMs }
	case p.Unit != "":
		// The hour in which a zone shifts by half an hour does not start on the hour, so it is found from before.
		edgeMs = p.Unit.start(time.UnixMilli(fromMs).In(p.Zone), -2).UnixMilli()
		next = func(ms int64) int64 {
			for ahead := 1; ; ahead++ {
				if nextMs := p.Unit.start(time.UnixMilli(ms).In(p.Zone), ahead).UnixMilli(); nextMs > ms {
					return nextMs
				}
			}
		}
		for next(edgeMs) <= fromMs {
			edgeMs = next(edgeMs)
		}
	default:
		return []int64{p.SinceMs, p.UntilMs}, nil
	}
	edgesMs := []int64{max(edgeMs, p.SinceMs)}
	for len(edgesMs) == 1 || edgeMs <= toMs && edgeMs < p.UntilMs {
		if len(edgesMs) > limit {
			return nil, ErrTooMany
		}
		edgeMs = next(edgeMs)
		edgesMs = append(edgesMs, min(edgeMs, p.UntilMs))
	}
	return edgesMs, nil
}
