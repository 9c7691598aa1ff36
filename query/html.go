package query

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// WriteHTML writes one self-contained page of headline figures, charts and the
// usage table. It takes the request's window, zone, filters and billing, and
// chooses the rows and periods itself. The file is closed before w is written to.
//
// The warnings, such as that the window is empty, stand at the top of the page too.
func WriteHTML(ctx context.Context, w io.Writer, db store.DB, r Request) (warnings []string, err error) {
	r.By, r.Step, r.Activity = nil, 0, false
	r.Percentiles, r.Sources, r.Metrics = []float64{50, 95}, nil, []string{"ttft", "tpot", "itl"}
	if len(r.Billing.Owners) > 0 {
		r.By = []Dimension{Owner, Target, Model}
	}
	p, err := view(ctx, db, r, (*scope).page)
	if err != nil {
		return nil, err
	}
	return p.Notices, p.Write(w)
}

func (s *scope) page() (*page.Page, error) {
	usage, err := s.usage()
	if err != nil {
		return nil, err
	}
	latency, err := s.by(Target, Model).latency()
	if err != nil {
		return nil, err
	}
	p := &page.Page{
		Title: "Token usage", Subtitle: describeDays(usage.Since, usage.Until), Scope: s.describeScope(usage),
		Notices: usage.Warnings,
		Footer:  "Made by tokrec on " + s.Time(s.NowMs).Format("2 January 2006 at 15:04") + ", from the servers' own counters.",
	}
	speed := page.Section{Title: "Latency", Table: latencySheet(latency.Rows), Notes: explainLatency(latency.Rows)}
	periods, err := s.readPeriods(usage.Rows)
	if err != nil {
		return nil, err
	}
	// Before any time was due to be observed there is nothing to chart, and zeros would mislead.
	if usage.Total.Coverage == nil || len(periods.usage) == 0 {
		p.Notices = append(p.Notices, noticeForNoUsage(usage))
		p.Sections = []page.Section{openingSection(usage.Opening), speed}
		return p, nil
	}

	servers, err := s.by(Target).summary()
	if err != nil {
		return nil, err
	}
	lanes, err := s.readLanes(servers.Rows, &periods.timeline)
	if err != nil {
		return nil, err
	}
	events, err := s.events()
	if err != nil {
		return nil, err
	}
	p.Figures, p.Timeline = headlineFigures(usage, servers), periods.timeline
	speed.Charts = periods.latencyCharts(latency.Rows)
	speed.Notes = explainLatency(slices.Concat(latency.Rows, periods.chartedLatency()))
	p.Sections = []page.Section{
		{Title: "Tokens", Charts: []page.Chart{periods.tokenChart(lanes)}},
		{Title: "Usage", Table: usage.sheet(), Notes: append(usage.Notes, "Coverage is the share of the servers' time that was observed.")},
		{Title: "Traffic and load", Charts: periods.trafficCharts()},
		speed,
		eventSection(events.Rows, servers.Rows),
	}
	return p, nil
}

// describeDays names the days that a window touches, as briefly as a person would.
func describeDays(since, until time.Time) string {
	const date = "2 January 2006"
	last := until.Add(-time.Millisecond)
	startsMonth := func(t time.Time) bool { return t.Add(-time.Millisecond).Month() != t.Month() }
	switch {
	case since.Year() != last.Year():
		return since.Format(date) + " – " + last.Format(date)
	case since.Month() != last.Month():
		return since.Format("2 January") + " – " + last.Format(date)
	case startsMonth(since) && startsMonth(until):
		return since.Format("January 2006")
	case since.Day() != last.Day():
		return since.Format("2") + "–" + last.Format(date)
	}
	return since.Format(date)
}

// describeScope names the filters too, so that a page of some servers is not taken for one of all.
func (s *scope) describeScope(usage *Report[UsageRow]) string {
	parts := []string{describeWindow(usage.Since, usage.Until)}
	var targets, models []string
	for _, r := range usage.Rows {
		targets, models = appendNew(targets, r.Target), appendNew(models, r.Model)
	}
	if len(targets) > 0 {
		parts = append(parts, plain.Count(len(targets), "server")+", "+plain.Count(len(models), "model"))
	}
	if len(s.Filter.Targets) > 0 {
		parts = append(parts, "only targets matching "+strings.Join(s.Filter.Targets, " or "))
	}
	if len(s.Filter.Models) > 0 {
		parts = append(parts, "only models matching "+strings.Join(s.Filter.Models, " or "))
	}
	if s.request.IncludeProbes {
		parts = append(parts, "probes included")
	}
	return strings.Join(parts, " · ")
}

func noticeForNoUsage(usage *Report[UsageRow]) string {
	switch {
	case len(usage.Rows) == 0:
		return strings.Join(usage.Notes, " ")
	case len(usage.Opening) == 0:
		return "No tick has run in this window yet. Try an earlier --since."
	}
	return "One reading so far. Usage is counted from the next one on: run `tokrec record` again, or schedule it with `tokrec cron install`."
}

func headlineFigures(usage *Report[UsageRow], summary *Report[SummaryRow]) []page.Figure {
	total, rates := usage.Total, summary.Total
	var figures []page.Figure
	addCount := func(label string, count *int64, detail string) {
		figure := page.Figure{Label: label, Detail: detail}
		switch {
		case count == nil:
			return
		case *count == 0 && *total.Coverage == 0:
			figure.Value, figure.Detail = "–", "not observed"
		case *count < 1_000_000:
			figure.Value = plain.Int(*count)
		default:
			figure.Value = page.Short(float64(*count))
		}
		figures = append(figures, figure)
	}
	rate := func(value *float64, unit string) string {
		if value == nil {
			return ""
		}
		return plain.Number(*value) + unit
	}
	var cached string
	if total.PromptTokens != nil && total.CachedTokens != nil && *total.CachedTokens > 0 {
		cached = render.Percent(float64(*total.CachedTokens)/float64(*total.PromptTokens)) + " from cache"
	}
	addCount("Prompt tokens", total.PromptTokens, cached)
	addCount("Generated tokens", total.GenerationTokens, rate(rates.GenerationTokensPerSecond, " a second"))
	requests := rate(rates.RequestsPerMinute, " a minute")
	if slices.ContainsFunc(summary.Rows, func(r SummaryRow) bool { return r.Requests == nil }) {
		requests = "on some servers"
	}
	addCount("Requests", total.Requests, requests)

	if total.Cost != nil {
		cost := page.Figure{Label: "Cost", Value: human(render.Money, render.Cell{Known: true, Text: total.Cost.String()}), Unit: total.Currency, Detail: "not final"}
		if total.Final {
			cost.Detail = "final"
		}
		figures = append(figures, cost)
	}
	if rates.TTFTP50.Ms != nil {
		figures = append(figures, page.Figure{
			Label: "Time to first token", Value: human(render.Millis, rates.TTFTP50.cell()), Unit: "ms",
			Detail: "median of " + describeSource(rates.TTFTSource),
		})
	}
	coverage := render.CoverageColumn(func(r *UsageRow) *float64 { return r.Coverage }).Cell(total)
	return append(figures, page.Figure{
		Label: "Coverage", Value: render.Percent(coverage.Float), Detail: plain.Count(total.Restarts, "restart"), Flagged: coverage.Flagged,
	})
}

func human(kind render.Kind, cell render.Cell) string {
	return render.Human(kind, cell, render.Style{}) + cell.After
}

// describeSource is for a reader who has never run tokrec.
func describeSource(source string) string {
	switch source {
	case store.FromServer:
		return "real traffic"
	case store.FromTick:
		return "probes"
	}
	return source + " probes"
}
