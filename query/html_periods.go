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
// in which, unless that would leave only a few, every period has several readings.
func grainFor(length, betweenReadings time.Duration) grain {
	const day = 24 * time.Hour
	least := min(betweenReadings*5/2, length/12)
	for _, g := range []grain{
		{"minute", time.Minute, "", 120},
		{"5 minutes", 5 * time.Minute, "", 120},
		{"15 minutes", 15 * time.Minute, "", 120},
		{"30 minutes", 30 * time.Minute, "", 120},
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
	endRoundedUp := period.Until.Add(time.Minute - time.Millisecond)
	return period.From.Format("Mon 2 Jan 15:04") + "–" + endRoundedUp.Format("15:04")
}

// periods are the reports that the charts draw, all cut alike.
type periods struct {
	grain    grain
	timeline page.Timeline
	// usage is by target and model, and load by target; the others are of all servers together.
	usage   []UsageRow
	summary []SummaryRow
	latency []LatencyRow
	load    []LoadRow
}

// readPeriods covers the part of the window in which the rows' targets have a history.
func (s *scope) readPeriods(shown []UsageRow) (*periods, error) {
	if len(shown) == 0 {
		return &periods{}, nil
	}
	firstMs, lastMs, usualGapMs := s.UntilMs, s.SinceMs, int64(0)
	for _, t := range s.Targets {
		if slices.ContainsFunc(shown, func(r UsageRow) bool { return r.Target == t.Name }) {
			firstMs, lastMs = min(firstMs, t.Span().FirstAttemptMs), max(lastMs, s.SpanEndMs(t))
			usualGapMs = max(usualGapMs, t.UsualGapMs)
		}
	}
	length := s.Time(min(lastMs, s.UntilMs)).Sub(s.Time(max(firstMs, s.SinceMs)))
	p := &periods{grain: grainFor(length, time.Duration(usualGapMs)*time.Millisecond)}

	windows := []*scope{s}
	if p.grain.unit == "" {
		windows = s.splitForRoundSteps(firstMs, lastMs, p.grain.length)
	}
	for _, window := range windows {
		if err := p.read(window); err != nil {
			return nil, err
		}
	}

	// A young history gets some of the empty window before it, or its one bar would fill the chart.
	const leastPeriods = 24
	all := p.timeline.Periods
	if len(all) == 0 {
		return p, nil
	}
	p.timeline.Until = all[len(all)-1].Until
	paddedMs := max(s.SinceMs, p.timeline.Until.Add(-leastPeriods*p.grain.length).UnixMilli())
	p.timeline.From = s.Time(min(paddedMs, all[0].From.UnixMilli()))
	return p, nil
}

// splitForRoundSteps returns windows that hold a history, and whose steps begin at
// round times. Steps count from a window's start, so a short first one stands alone.
func (s *scope) splitForRoundSteps(firstMs, lastMs int64, step time.Duration) (windows []*scope) {
	start := s.Time(max(firstMs, s.SinceMs))
	midnight := calendar.Midnight(start.Year(), start.Month(), start.Day(), s.Zone)
	roundMs := midnight.Add(start.Sub(midnight).Truncate(step)).UnixMilli()
	add := func(sinceMs, untilMs int64) {
		window := *s
		if window.SinceMs, window.UntilMs = sinceMs, min(untilMs, s.UntilMs); window.SinceMs < window.UntilMs {
			windows = append(windows, &window)
		}
	}
	if roundMs < s.SinceMs {
		roundMs += step.Milliseconds()
		add(s.SinceMs, roundMs)
	}
	add(roundMs, lastMs+2*step.Milliseconds())
	return windows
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
		stepped.request.Step = p.grain.length
		return stepped
	}
	before := len(p.summary)
	err := cmp.Or(
		appendRows(&p.usage, by(Target, Model).usage), appendRows(&p.summary, by().summary),
		appendRows(&p.latency, by().latency), appendRows(&p.load, by(Target).load),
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
