package query

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/query/internal/page"
)

// grain is the length of a chart's periods: a calendar unit, or else a step.
type grain struct {
	name   string
	length time.Duration
	unit   Dimension
	// most is how many of them a chart may have.
	most int
}

// grainFor returns the finest grain that a chart of a length has room for, and
// in which, unless that would leave only a few, every period has a reading.
func grainFor(length, betweenReadings time.Duration) grain {
	const day = 24 * time.Hour
	least := min(betweenReadings+betweenReadings/4, length/12)
	for _, g := range []grain{
		{"minute", time.Minute, "", 120},
		{"5 minutes", 5 * time.Minute, "", 120},
		{"15 minutes", 15 * time.Minute, "", 120},
		{"hour", time.Hour, Hour, 200},
		{"3 hours", 3 * time.Hour, "", 170},
		{"day", day, Day, 190},
		{"week", 7 * day, Week, 190},
	} {
		if g.length >= least && length <= time.Duration(g.most)*g.length {
			return g
		}
	}
	return grain{name: "month", length: 30 * day, unit: Month}
}

func (g grain) label(period page.Span) string {
	switch g.unit {
	case Month:
		return period.From.Format("January 2006")
	case Week:
		return period.From.Format("Mon 2 Jan 2006") + " to " + period.Until.Add(-time.Millisecond).Format("Mon 2 Jan")
	case Day:
		return period.From.Format("Mon 2 Jan 2006")
	}
	return period.From.Format("Mon 2 Jan 15:04") + "–" + period.Until.Format("15:04")
}

// periods are the reports that the charts draw, all cut alike.
type periods struct {
	grain    grain
	timeline page.Timeline
	// usage is by target and model; the others are of all servers together.
	usage   []UsageRow
	summary []SummaryRow
	latency []LatencyRow
	load    []LoadRow
}

// readPeriods covers the part of the window in which the rows' targets have a history.
func (s *scope) readPeriods(shown []UsageRow) (*periods, error) {
	firstMs, lastMs, usualGapMs := s.untilMs, s.sinceMs, int64(0)
	for _, t := range s.targets {
		if slices.ContainsFunc(shown, func(r UsageRow) bool { return r.Target == t.Name }) {
			firstMs, lastMs = min(firstMs, t.Span().FirstAttemptMs), max(lastMs, t.Span().LastAttemptMs)
			if usualGapMs = max(usualGapMs, t.UsualGapMs); !t.Retired {
				lastMs = max(lastMs, s.nowMs)
			}
		}
	}
	length := s.time(min(lastMs, s.untilMs)).Sub(s.time(max(firstMs, s.sinceMs)))
	p := &periods{grain: grainFor(length, time.Duration(usualGapMs)*time.Millisecond)}

	if p.grain.unit != "" {
		return p, p.read(s)
	}
	// Steps count from a window's start. Cutting off a short first period makes the rest round.
	start := s.time(max(firstMs, s.sinceMs))
	year, month, day := start.Date()
	midnight := calendar.Midnight(year, month, day, s.zone())
	roundMs := midnight.Add(start.Sub(midnight).Truncate(p.grain.length)).UnixMilli()
	first, rest := *s, *s
	if rest.sinceMs = roundMs; roundMs < s.sinceMs {
		rest.sinceMs += p.grain.length.Milliseconds()
		first.untilMs = min(rest.sinceMs, s.untilMs)
		if err := p.read(&first); err != nil || first.untilMs == s.untilMs {
			return p, err
		}
	}
	return p, p.read(&rest)
}

// read appends a window's periods.
func (p *periods) read(s *scope) error {
	by := func(names ...Dimension) *scope {
		if p.grain.unit != "" {
			return s.by(append(names, p.grain.unit)...)
		}
		if len(names) == 0 {
			names = []Dimension{None}
		}
		stepped := s.by(names...)
		stepped.Step = p.grain.length
		return stepped
	}
	before := len(p.summary)
	err := cmp.Or(
		appendRows(&p.usage, by(Target, Model).usage), appendRows(&p.summary, by().summary),
		appendRows(&p.latency, by().latency), appendRows(&p.load, by().load),
	)
	for _, r := range p.summary[before:] {
		span := page.Span{From: r.PeriodStart, Until: r.PeriodEnd}
		p.timeline.Periods = append(p.timeline.Periods, page.Period{Span: span, Label: p.grain.label(span)})
	}
	return err
}

func appendRows[Row any](rows *[]Row, ask func() (*Report[Row], error)) error {
	report, err := ask()
	if err == nil {
		*rows = append(*rows, report.Rows...)
	}
	return err
}

// indexOf finds a row's period. A row of probes alone may have none.
func (p *periods) indexOf(row Group) (int, bool) {
	return slices.BinarySearchFunc(p.timeline.Periods, row.PeriodStart, func(period page.Period, start time.Time) int {
		return period.From.Compare(start)
	})
}
