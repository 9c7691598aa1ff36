package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query"
)

type exportCmd struct {
	Output       string   `short:"o" placeholder:"FILE" help:"Write this file, whole or not at all."`
	Format       string   `default:"csv" enum:"csv,json,markdown,table,openmetrics" help:"One of ${enum}."`
	MinCoverage  *float64 `placeholder:"0.99" help:"Exit 3, writing nothing, if a row has less coverage."`
	RequireFinal bool     `help:"Exit 3, writing nothing, if a row can still change."`
	windowFlags
	groupFlags
}

func (*exportCmd) Help() string {
	return `The window is by default last month, or for openmetrics all history. Rows are by owner too, where owners are configured.

Examples:

  tokrec export -o november.csv --month 2026-11
  tokrec export --require-final --min-coverage 0.99 -o bill.csv
  tokrec export --by day,model --price prompt=3,cached=0.3,generation=15
  tokrec export --format openmetrics -o history.om`
}

const openMetrics = "openmetrics"

func (c *exportCmd) Run(a *app) error {
	if c.MinCoverage != nil && !(*c.MinCoverage >= 0 && *c.MinCoverage <= 1) {
		return usagef("--min-coverage is a share from 0 to 1; for 99%% write 0.99")
	}
	w, err := a.workspace()
	if err != nil {
		return err
	}
	defaults := windowFlags{Month: "last"}
	if c.Format == openMetrics {
		defaults = windowFlags{Since: "all"}
	}
	if len(c.By) == 0 && len(w.config.Billing.Owners) > 0 {
		c.By = []string{"owner", "target", "model"}
	}
	r, err := c.request(w, c.groupFlags, defaults)
	if err != nil {
		return err
	}
	if err := w.checkOutput(c.Output); err != nil {
		return err
	}

	postponeFirstCollection()
	var report *query.Report[query.UsageRow]
	if c.Format != openMetrics || c.hasChecks() {
		if report, err = query.Usage(context.Background(), w.db, r); err != nil {
			return err
		}
		if err := c.check(report); err != nil {
			return err
		}
	}
	if c.Format == openMetrics {
		return w.writeOutput(c.Output, func(out io.Writer, style query.Style) error {
			if style.Terminal {
				out = escapingWriter{out}
			}
			return query.WriteOpenMetrics(context.Background(), out, w.db, r)
		})
	}
	err = w.writeOutput(c.Output, func(out io.Writer, style query.Style) error {
		return report.Write(out, query.Format(c.Format), style)
	})
	if err != nil {
		return err
	}
	warnOf(w, report, query.Format(c.Format))
	for _, shortfall := range []string{notFinal(report), notCovered(report, 1)} {
		if shortfall != "" {
			w.warn("%s", shortfall)
		}
	}
	return nil
}

func (c *exportCmd) hasChecks() bool { return c.RequireFinal || c.MinCoverage != nil }

func (c *exportCmd) check(report *query.Report[query.UsageRow]) error {
	var shortfall string
	if c.RequireFinal {
		shortfall = notFinal(report)
	}
	if c.MinCoverage != nil && shortfall == "" {
		shortfall = notCovered(report, *c.MinCoverage)
	}
	if len(report.Rows) == 0 && c.hasChecks() {
		shortfall = "the window has no rows; see `tokrec status`"
	}
	if shortfall != "" {
		return checkFailedf("nothing was written: %s", shortfall)
	}
	return nil
}

func notFinal(report *query.Report[query.UsageRow]) string {
	return describeRows(report, func(r query.UsageRow) bool { return !r.Final },
		"not final", "export after the next reading, or if a server is gone for good, run `tokrec db retire NAME`")
}

func notCovered(report *query.Report[query.UsageRow], least float64) string {
	how := "not fully covered"
	if least < 1 {
		how = fmt.Sprintf("covered less than %v", least)
	}
	return describeRows(report, func(r query.UsageRow) bool { return r.Coverage == nil || *r.Coverage < least },
		how, "tokens may have gone uncounted; `tokrec query events` shows when")
}

// describeRows counts the rows that fall short and names the first, or returns "" if none does.
func describeRows(report *query.Report[query.UsageRow], fallsShort func(query.UsageRow) bool, how, advice string) string {
	var count int
	var first string
	for _, r := range report.Rows {
		if !fallsShort(r) {
			continue
		}
		if count++; count == 1 {
			names := slices.Compact(slices.DeleteFunc([]string{r.Owner, r.Target, r.Model}, func(name string) bool { return name == "" }))
			first = strings.Join(append(names, "from "+r.PeriodStart.Format(time.DateOnly)), ", ")
		}
	}
	if count == 0 {
		return ""
	}
	verb := "are"
	if count == 1 {
		verb = "is"
	}
	return fmt.Sprintf("%s of %s %s %s (first: %s); %s", plain.Int(int64(count)), plain.Count(len(report.Rows), "row"), verb, how, first, advice)
}
