package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

type queryCmd struct {
	Report string `arg:"" optional:"" default:"summary" enum:"summary,usage,throughput,requests,latency,load,events,probes" help:"One of summary (default), usage, throughput, requests, latency, load, events or probes."`
	Format string `default:"table" enum:"table,csv,json,markdown" help:"One of ${enum}."`
	windowFlags
	groupFlags
	Percentiles []float64 `group:"Latency and probes" placeholder:"P" help:"The percentiles of the latency report. Default: 50,95,99."`
	Source      []string  `group:"Latency and probes" sep:"none" placeholder:"NAME" help:"Only these sources: tick, manual, a label, or server; repeatable."`
	Metric      []string  `group:"Latency and probes" enum:"ttft,tpot,e2e,max_gap,itl,queue" placeholder:"NAME" help:"Only these metrics of the latency report: ${enum}."`
	Slowest     int       `group:"Latency and probes" placeholder:"N" help:"Only the N slowest of the probes report."`
}

func (*queryCmd) Help() string {
	return `The window is by default the last 24 hours.

Examples:

  tokrec query
  tokrec query usage --month this --by day
  tokrec query throughput --since 6h --step 15m --target brain
  tokrec query latency --since "yesterday 20:00" --by hour --metric ttft
  tokrec query events --since 7d --format json`
}

func (c *queryCmd) Run(a *app) error {
	switch {
	case c.Report != "latency" && len(c.Percentiles)+len(c.Metric) > 0:
		return usagef("--percentiles and --metric belong to `tokrec query latency`")
	case c.Report != "probes" && c.Slowest != 0:
		return usagef("--slowest belongs to `tokrec query probes`")
	case c.Report != "latency" && c.Report != "probes" && len(c.Source) > 0:
		return usagef("--source belongs to `tokrec query latency` and `tokrec query probes`")
	}
	if c.Price != nil && c.Report != "usage" {
		a.warn("--price changes nothing here; costs are in `tokrec query usage`")
	}
	if (c.Report == "events" || c.Report == "probes") && (len(c.By) > 0 || c.Step != 0) {
		a.warn("--by and --step change nothing here; %s is a list, not grouped", c.Report)
	}
	w, err := a.workspace()
	if err != nil {
		return err
	}
	r, err := c.request(w, c.groupFlags, windowFlags{Since: "24h"})
	if err != nil {
		return err
	}
	r.Percentiles, r.Sources, r.Metrics, r.Slowest = c.Percentiles, c.Source, c.Metric, c.Slowest
	if err := checkRequest(r); err != nil {
		return err
	}
	postponeFirstCollection()
	return w.printReport(context.Background(), c.Report, r, query.Format(c.Format))
}

// postponeFirstCollection lets the heap reach 16 MiB instead of 4, which is
// enough for a year by day and a tenth quicker. Larger reports go on as usual.
func postponeFirstCollection() {
	usual := debug.SetGCPercent(400)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}

func (w *workspace) printReport(ctx context.Context, name string, r query.Request, format query.Format) error {
	switch r.Activity = format == query.Table; name {
	case "usage":
		return printRows(ctx, w, query.Usage, r, format)
	case "throughput":
		return printRows(ctx, w, query.Throughput, r, format)
	case "requests":
		return printRows(ctx, w, query.Requests, r, format)
	case "latency":
		return printRows(ctx, w, query.Latency, r, format)
	case "load":
		return printRows(ctx, w, query.Load, r, format)
	case "events":
		return printRows(ctx, w, query.Events, r, format)
	case "probes":
		return printRows(ctx, w, query.Probes, r, format)
	}
	return printRows(ctx, w, query.Summary, r, format)
}

func printRows[Row any](
	ctx context.Context, w *workspace, ask func(context.Context, store.DB, query.Request) (*query.Report[Row], error),
	r query.Request, format query.Format,
) error {
	report, err := ask(ctx, w.db, r)
	if err != nil {
		return err
	}
	if err := report.Write(w.stdout, format, w.queryStyle()); err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	warnOf(w, report, format)
	return nil
}

// warnOf also gives the reason for no rows, where the format has no place for it.
func warnOf[Row any](w *workspace, report *query.Report[Row], format query.Format) {
	for _, warning := range report.Warnings {
		w.warn("%s", warning)
	}
	if report.WhyEmpty() != "" && (format == query.CSV || format == query.JSON) {
		w.warn("%s", report.WhyEmpty())
	}
}
