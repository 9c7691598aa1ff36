package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/query"
)

type queryCmd struct {
	Report string `arg:"" optional:"" default:"summary" enum:"${reports}" help:"One of ${enum}. Default: summary."`
	Format string `default:"table" enum:"table,csv,json,markdown" help:"One of ${enum}."`
	Notes  bool   `help:"Show every note under a table, with its next step."`
	windowFlags
	groupFlags
	Compare     string    `group:"Rows" placeholder:"WHEN" help:"Beside each row, the same row for an earlier window: previous, or as long ago as 7d."`
	Percentiles []float64 `group:"Latency and probes" placeholder:"P" help:"The percentiles of the latency report. Default: 50,95,99."`
	Source      []string  `group:"Latency and probes" sep:"none" placeholder:"NAME" help:"Only these sources: tick, manual, a label, or server; repeatable."`
	Metric      []string  `group:"Latency and probes" enum:"ttft,tpot,e2e,max_gap,itl,queue,prefill" placeholder:"NAME" help:"Only these metrics of the latency report: ${enum}."`
	Slowest     int       `group:"Latency and probes" placeholder:"N" help:"Only the N slowest of the probes report."`
}

func (*queryCmd) Help() string {
	return `The window is by default the last 24 hours. The overview, which is also plain ` + "`tokrec`" + `, has its own periods.

Examples:

  tokrec query
  tokrec query usage --month this --by day
  tokrec query usage --month this --by user
  tokrec query usage --month last --compare previous
  tokrec query incidents --since 7d
  tokrec query runs --since 30d --target brain
  tokrec query latency --since 22:00 --by hour --metric ttft
  tokrec query events --since tuesday --format json`
}

func (c *queryCmd) Run(a *app) error {
	report := reportNamed(c.Report)
	if err := c.checkFlags(a, report); err != nil {
		return err
	}
	w, err := a.workspace()
	if err != nil {
		return err
	}
	r, err := c.request(w, c.groupFlags, windowFlags{Since: "24h"})
	if err != nil {
		return err
	}
	if r.ShowsUsers() && report.name != "usage" {
		return usagef("only tokens and costs are divided among users and teams; use `tokrec query usage`")
	}
	r.Percentiles = c.Percentiles
	r.Sources = c.Source
	r.Metrics = c.Metric
	r.Slowest = c.Slowest
	if err := checkRequest(r); err != nil {
		return err
	}
	q := question{request: r, format: query.Format(c.Format), allNotes: c.Notes}
	if c.Compare != "" {
		q.earlier, err = c.earlierRequest(w, r)
		if err != nil {
			return err
		}
	}
	postponeFirstCollection()
	return report.answer(context.Background(), w, q)
}

// checkFlags refuses the flags that the report does not take. Of those that
// export and report share with it, and that change nothing here, it only warns.
func (c *queryCmd) checkFlags(a *app, report queryReport) error {
	for _, flag := range []struct {
		name  string
		isSet bool
	}{
		{"--percentiles", len(c.Percentiles) > 0}, {"--metric", len(c.Metric) > 0},
		{"--source", len(c.Source) > 0}, {"--slowest", c.Slowest != 0},
	} {
		if flag.isSet && !slices.Contains(report.flags, flag.name) {
			return usagef("%s belongs to %s", flag.name, reportsThatTake(flag.name))
		}
	}
	if report.name == overviewName && c.Since+c.Until+c.Month+c.Compare != "" {
		return usagef("the overview has its own periods; for another window, use `tokrec query` or `tokrec query usage`")
	}
	if c.Compare != "" && report.isList {
		return usagef("--compare needs rows to pair, and %s is a list", report.name)
	}
	if c.Price != nil && !slices.Contains(report.flags, "--price") && !slices.Contains(c.By, string(query.ByPrice)) {
		a.warn("--price changes nothing here; costs are in %s", reportsThatTake("--price"))
	}
	if report.isList && (len(c.By) > 0 || c.Step != 0) {
		a.warn("--by and --step change nothing here; %s is a list, not grouped", report.name)
	}
	return nil
}

// earlierRequest returns the request for the window that --compare names.
func (c *queryCmd) earlierRequest(w *workspace, r query.Request) (*query.Request, error) {
	if r.Since.IsZero() {
		return nil, usagef("--compare needs a window with a start, and --since all has none")
	}
	offset := r.Until.Sub(r.Since)
	if r.Until.IsZero() {
		r.Until = r.Now.Truncate(time.Second).Add(time.Second)
		offset = r.Until.Sub(r.Since)
		// Today so far is compared with yesterday up to the same time.
		if isMidnight(r.Since.In(r.Zone)) {
			offset = daysBegun(r.Since.In(r.Zone), r.Until.In(r.Zone))
		}
	}
	switch {
	case strings.ToLower(c.Compare) != "previous":
		var err error
		offset, err = query.ParseDuration(c.Compare)
		if err != nil || offset == 0 {
			return nil, usagef("--compare: %q is neither previous nor a duration such as 24h or 7d", c.Compare)
		}
	case c.Month != "":
		return c.monthBefore(w, r)
	}
	r.Since, r.Until = moveBack(r.Since.In(r.Zone), r.Until.In(r.Zone), offset)
	return &r, nil
}

// monthBefore returns the request for the month before that of r.
func (c *queryCmd) monthBefore(w *workspace, r query.Request) (_ *query.Request, err error) {
	name := monthStart(r).AddDate(0, -1, 0).Format(monthLayout)
	r.Since, r.Until, err = query.ParseMonth(name, r.Now.In(r.Zone))
	if err != nil {
		return nil, err
	}
	r, err = w.monthRequest(r, c.TZ != "")
	return &r, err
}

// moveBack returns a window that lies an offset earlier. One that begins at midnight moves by
// calendar days, so that whole days are compared with whole days across a change of daylight saving.
func moveBack(since, until time.Time, offset time.Duration) (time.Time, time.Time) {
	isOfWholeDays := offset%day == 0 || offset == until.Sub(since) && isMidnight(until)
	if !isMidnight(since) || !isOfWholeDays {
		return since.Add(-offset), until.Add(-offset)
	}
	days := int(offset.Round(day) / day)
	return since.AddDate(0, 0, -days), until.AddDate(0, 0, -days)
}

const day = 24 * time.Hour

func isMidnight(t time.Time) bool { return t.Add(-time.Nanosecond).Day() != t.Day() }

// daysBegun returns 24 hours for each calendar day that a window has a part of.
func daysBegun(since, until time.Time) time.Duration {
	days := 1
	for since.AddDate(0, 0, days).Before(until) {
		days++
	}
	return time.Duration(days) * day
}

// postponeFirstCollection lets the heap reach 16 MiB instead of 4, which is
// enough for a year of ten servers by day. That took 43 ms of CPU in place of 52
// on a busy two-core machine, and spares a small tick its only collection. Larger work goes on as usual.
func postponeFirstCollection() {
	usual := debug.SetGCPercent(400)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}

func printReport[Row any](w *workspace, report *query.Report[Row], q question) error {
	style := w.queryStyle()
	style.FewNotes = !q.allNotes
	if err := report.Write(w.stdout, q.format, style); err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	warnOf(w, report, q.format)
	if q.format == query.CSV {
		for _, warning := range report.BillWarnings() {
			w.warn("%s", warning)
		}
	}
	return nil
}

// warnOf prints a report's warnings, and the reason for no rows where the format has no place for it.
func warnOf[Row any](w *workspace, report *query.Report[Row], format query.Format) {
	for _, warning := range report.Warnings {
		w.warn("%s", warning)
	}
	if report.WhyEmpty() != "" && (format == query.CSV || format == query.JSON) {
		w.warn("%s", report.WhyEmpty())
	}
}
