package page

import (
	"time"

	"github.com/tokrec/tokrec/query/internal/calendar"
)

// Span is [From, Until).
type Span struct{ From, Until time.Time }

// Period is a span that each series has one value for.
type Period struct {
	Span
	Label string
}

// Timeline is the time axis that all charts share.
type Timeline struct {
	// Periods are in order, in the zone to show.
	Periods []Period
	// Gaps are the spans, in order, in which no server was read.
	Gaps []Span
	// Restarts are in order.
	Restarts []time.Time
}

// Whole returns the span from the first period to the last.
func (t *Timeline) Whole() Span { return Span{t.Periods[0].From, t.Periods[len(t.Periods)-1].Until} }

// x returns a time's distance from the left edge, in percent.
func (t *Timeline) x(at time.Time) float64 {
	whole := t.Whole()
	share := float64(at.UnixMilli()-whole.From.UnixMilli()) / float64(whole.Until.UnixMilli()-whole.From.UnixMilli())
	return 100 * min(max(share, 0), 1)
}

// marksRestarts is false where the marks would run together. The lanes still show them.
func (t *Timeline) marksRestarts() bool { return len(t.Restarts) <= 40 }

type timeTick struct {
	at    time.Time
	label string
}

// ticks returns a few round times of the zone's clock and calendar.
func (t *Timeline) ticks() (ticks []timeTick) {
	const most = 8
	whole := t.Whole()
	stride := strideFor(whole.Until.Sub(whole.From) / most)
	for wall := stride.floor(whole.From); ; wall = wall.AddDate(0, stride.months, 0).Add(stride.length) {
		at := calendar.Local(wall, whole.From.Location())
		if at.After(whole.Until) {
			return ticks
		}
		// Times that daylight saving skips all fall on the moment of the change.
		if !at.Before(whole.From) && (len(ticks) == 0 || at.After(ticks[len(ticks)-1].at)) {
			ticks = append(ticks, timeTick{at, stride.label(at)})
		}
	}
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

func (s stride) label(t time.Time) string {
	switch {
	case s.months > 0 && t.Month() == time.January:
		return t.Format("2006")
	case s.months > 0:
		return t.Format("Jan")
	case s.length > day:
		return t.Format("2 Jan")
	case s.length == day || t.Hour()+t.Minute() == 0:
		return t.Format("Mon 2")
	}
	return t.Format("15:04")
}
