package htmlreport

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/query/internal/latency"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// resolution is the length of a chart's periods: a calendar unit, or else a step.
type resolution struct {
	name   string
	length time.Duration
	unit   calendar.Unit
	// mostPeriods is how many of them a chart may have.
	mostPeriods int
}

// resolutionFor returns the finest resolution that a chart of a length has room for,
// and in which, unless that would leave only a few, every period has several readings.
func resolutionFor(length, betweenReadings time.Duration, isOfUsers bool) resolution {
	const day = 24 * time.Hour
	least := min(betweenReadings*5/2, length/12)
	if isOfUsers {
		least = day // tokens are divided among users by the day
	}
	for _, r := range []resolution{
		{"minute", time.Minute, "", 120},
		{"5 minutes", 5 * time.Minute, "", 120},
		{"15 minutes", 15 * time.Minute, "", 120},
		{"30 minutes", 30 * time.Minute, "", 120},
		{"hour", time.Hour, calendar.Hour, 200},
		{"3 hours", 3 * time.Hour, "", 170},
		{"day", day, calendar.Day, 190},
		{"week", 7 * day, calendar.Week, 190},
	} {
		if r.length >= least && length <= time.Duration(r.mostPeriods)*r.length {
			return r
		}
	}
	return resolution{name: "month", length: 30 * day, unit: calendar.Month}
}

func (r resolution) label(period page.Span) string {
	switch r.unit {
	case calendar.Month:
		return period.From.Format("January 2006")
	case calendar.Week:
		return period.From.Format("Mon 2 Jan 2006") + " to " + period.Until.Add(-time.Millisecond).Format("Mon 2 Jan")
	case calendar.Day:
		return period.From.Format("Mon 2 Jan 2006")
	}
	endRoundedUp := period.Until.Add(time.Minute - time.Millisecond)
	return period.From.Format("Mon 2 Jan 15:04") + "–" + endRoundedUp.Format("15:04")
}

// grouping returns the rows of each period, by some further dimensions.
func (r resolution) grouping(dimensions ...string) aggregate.Grouping {
	if r.unit == "" {
		return aggregate.NewGrouping(r.length.Milliseconds(), dimensions...)
	}
	return aggregate.NewGrouping(0, append(dimensions, string(r.unit))...)
}

// periods are the rows that the charts draw, all cut alike.
type periods struct {
	resolution resolution
	timeline   page.Timeline
	// models has tokens and requests by target and model, servers has load and speed by
	// target, and totals has tokens, requests and latencies of all servers together.
	models, servers, totals []*aggregate.Row
}

// readPeriods covers the part of the window in which the shown targets have a history.
func (b *builder) readPeriods() (*periods, error) {
	if len(b.models.Targets) == 0 {
		return &periods{}, nil
	}
	history := timerange.Range{FromMs: b.Scope.UntilMs, UntilMs: b.Scope.SinceMs}
	var usualGapMs int64
	for _, part := range b.models.Targets {
		history.FromMs = min(history.FromMs, part.Target.Span().FirstAttemptMs)
		history.UntilMs = max(history.UntilMs, b.Scope.SpanEndMs(part.Target))
		usualGapMs = max(usualGapMs, part.Target.UsualGapMs)
	}
	length := time.Duration(history.Within(b.Scope.Window()).Ms()) * time.Millisecond
	p := &periods{resolution: resolutionFor(length, time.Duration(usualGapMs)*time.Millisecond, b.models.Users != nil)}

	windows := []*aggregate.Scope{b.Scope}
	if p.resolution.unit == "" {
		windows = splitForRoundSteps(b.Scope, history, p.resolution.length)
	}
	for _, window := range windows {
		if err := b.appendPeriods(p, window); err != nil {
			return nil, err
		}
	}

	all := p.timeline.Periods
	if len(all) == 0 {
		return p, nil
	}
	// A young history gets some of the empty window before it, or its one bar would fill the chart.
	const leastPeriods = 24
	p.timeline.Until = all[len(all)-1].Until
	paddedMs := max(b.Scope.SinceMs, p.timeline.Until.Add(-leastPeriods*p.resolution.length).UnixMilli())
	p.timeline.From = b.Scope.Time(min(paddedMs, all[0].From.UnixMilli()))
	return p, nil
}

// splitForRoundSteps returns windows that hold a history, and whose steps begin at
// round times. Steps count from a window's start, so a short first one stands alone.
func splitForRoundSteps(scope *aggregate.Scope, history timerange.Range, step time.Duration) (windows []*aggregate.Scope) {
	start := scope.Time(max(history.FromMs, scope.SinceMs))
	midnight := calendar.Midnight(start.Year(), start.Month(), start.Day(), scope.Zone)
	roundMs := midnight.Add(start.Sub(midnight).Truncate(step)).UnixMilli()
	add := func(sinceMs, untilMs int64) {
		window := *scope
		window.SinceMs = sinceMs
		window.UntilMs = min(untilMs, scope.UntilMs)
		if window.SinceMs < window.UntilMs {
			windows = append(windows, &window)
		}
	}
	if roundMs < scope.SinceMs {
		roundMs += step.Milliseconds()
		add(scope.SinceMs, roundMs)
	}
	add(roundMs, history.UntilMs+2*step.Milliseconds())
	return windows
}

func (b *builder) appendPeriods(p *periods, window *aggregate.Scope) error {
	counts := tally.TokenFields() | store.Fields(store.Requests)
	models, err := b.aggregate(window, aggregate.Spec{
		Grouping: p.resolution.grouping(aggregate.ByTarget, aggregate.ByModel), Fields: counts, CountsOnly: true,
	})
	if err != nil {
		return err
	}
	servers, err := b.aggregate(window, aggregate.Spec{
		Grouping: p.resolution.grouping(aggregate.ByTarget),
		Fields:   tally.TokenFields() | store.Fields(store.Running, store.Waiting, store.KVCacheBasisPoints, store.PrefillMs, store.DecodeMs),
	})
	if err != nil {
		return err
	}
	totals, err := b.aggregate(window, aggregate.Spec{
		Grouping: p.resolution.grouping(), Fields: counts, Metrics: latency.Histograms(shownMetrics()...), Probes: true,
	})
	if err != nil {
		return err
	}
	p.models = append(p.models, readRows(models)...)
	p.servers = append(p.servers, readRows(servers)...)
	for _, row := range readRows(totals) {
		p.totals = append(p.totals, row)
		span := spanOf(window, row.Period)
		p.timeline.Periods = append(p.timeline.Periods, page.Period{Span: span, Label: p.resolution.label(span)})
	}
	return nil
}

func spanOf(scope *aggregate.Scope, r timerange.Range) page.Span {
	return page.Span{From: scope.Time(r.FromMs), Until: scope.Time(r.UntilMs)}
}

// indexOf finds a row's period.
func (p *periods) indexOf(row *aggregate.Row) (int, bool) {
	return slices.BinarySearchFunc(p.timeline.Periods, time.UnixMilli(row.Period.FromMs), func(period page.Period, start time.Time) int {
		return period.From.Compare(start)
	})
}
