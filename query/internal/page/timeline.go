package page

import (
	"time"

	"github.com/tokrec/tokrec/internal/wallclock"
)

// Span is [From, Until).
type Span struct{ From, Until time.Time }

// Period is a span with a name.
type Period struct {
	Span
	Label string
}

// Timeline is the time axis that all charts share.
type Timeline struct {
	// Span is the axis, in the zone to show.
	Span
	// Periods are those that each series has one value for, in order. They need not fill the axis.
	Periods []Period
	// Gaps are the spans, in order, in which no server was read.
	Gaps []Span
	// Restarts are in order.
	Restarts []time.Time
	// Incidents are in order of their start. Each chart shades them, and the bar chart numbers them from 1.
	Incidents []Period
}

func (t *Timeline) incidentSpans() (spans []Span) {
	for _, incident := range t.Incidents {
		spans = append(spans, incident.Span)
	}
	return spans
}

// x returns a time's distance from the left edge, in percent.
func (t *Timeline) x(at time.Time) float64 {
	share := float64(at.UnixMilli()-t.From.UnixMilli()) / float64(t.Until.UnixMilli()-t.From.UnixMilli())
	return 100 * min(max(share, 0), 1)
}

// marksRestarts is false where the marks would run together. The lanes still show them.
func (t *Timeline) marksRestarts() bool { return len(t.Restarts) <= 40 }

type timeTick struct {
	at    time.Time
	label string
	// isLandmark marks a day among hours, or a year among months.
	isLandmark bool
}

// ticks returns a few round times of the zone's clock and calendar.
func (t *Timeline) ticks() (ticks []timeTick) {
	const most = 8
	stride := strideFor(t.Until.Sub(t.From) / most)
	for wall := stride.floor(t.From); ; wall = wall.AddDate(0, stride.months, 0).Add(stride.length) {
		at := wallclock.Local(wall, t.From.Location())
		if at.After(t.Until) {
			break
		}
		// Times that daylight saving skips all fall on the moment of the change.
		if !at.Before(t.From) && (len(ticks) == 0 || at.After(ticks[len(ticks)-1].at)) {
			ticks = append(ticks, stride.tick(at))
		}
	}
	if len(ticks) == 0 {
		return []timeTick{{at: t.From, label: t.From.Format(time.TimeOnly)}}
	}
	return ticks
}

const day = 24 * time.Hour

// stride is the distance between ticks: a length on the wall clock, or some months.
type stride struct {
	length time.Duration
	months int
}

func strideFor(least time.Duration) stride {
	const minute, hour = time.Minute, time.Hour
	for _, length := range []time.Duration{
		minute, 2 * minute, 5 * minute, 15 * minute, 30 * minute, hour, 2 * hour, 4 * hour, 6 * hour, 12 * hour, day, 2 * day, 7 * day, 14 * day,
	} {
		if length >= least {
			return stride{length: length}
		}
	}
	months := int(least/(30*day)) + 1
	for _, round := range []int{1, 2, 3, 6} {
		if round >= months {
			return stride{months: round}
		}
	}
	return stride{months: (months + 11) / 12 * 12}
}

// floor returns the last round reading of t's wall clock, as a time in UTC. Weeks begin on Monday.
func (s stride) floor(t time.Time) time.Time {
	if s.months > 0 {
		return time.Date(t.Year(), time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC).Truncate(s.length)
}

func (s stride) tick(t time.Time) timeTick {
	switch {
	case s.months > 0 && t.Month() == time.January:
		return timeTick{t, t.Format("2006"), true}
	case s.months > 0:
		return timeTick{t, t.Format("Jan"), false}
	case s.length > day:
		return timeTick{t, t.Format("2 Jan"), false}
	case s.length == day || t.Hour()+t.Minute() == 0:
		return timeTick{t, t.Format("Mon 2"), true}
	}
	return timeTick{t, t.Format("15:04"), false}
}
