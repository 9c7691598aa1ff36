package main

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/query"
)

type exportCmd struct {
	Output       string   `short:"o" placeholder:"FILE" help:"Write this file, whole or not at all."`
	Format       string   `default:"csv" enum:"csv,json,markdown,table,openmetrics" help:"One of ${enum}."`
	Dialect      *string  `enum:"excel,excel-eu" placeholder:"NAME" help:"CSV for a spreadsheet: excel, or excel-eu with semicolons and decimal commas."`
	Strict       bool     `help:"Exit 3, writing nothing, if anything would make the bill wrong."`
	MinCoverage  *float64 `placeholder:"0.99" help:"Exit 3, writing nothing, if a row has less coverage; with --strict, if a target has."`
	RequireFinal bool     `help:"Exit 3, writing nothing, if a row can still change."`
	waiverFlags
	windowFlags
	groupFlags
}

func (*exportCmd) Help() string {
	return `The window is by default last month, or for openmetrics all history. Rows are by owner too, where owners are configured.

Examples:

  tokrec export -o november.csv --month 2026-11
  tokrec export --strict --owner robotics --dialect excel -o robotics.csv
  tokrec export --by day,model --price prompt=3,cached=0.3,generation=15
  tokrec export --format openmetrics -o history.om`
}

const openMetrics = "openmetrics"

func (c *exportCmd) Run(a *app) error {
	if err := checkMinCoverage(c.MinCoverage); err != nil {
		return err
	}
	if c.Dialect != nil && query.Format(c.Format) != query.CSV {
		return usagef("--dialect is a kind of CSV; leave out --format %s", c.Format)
	}
	if len(c.Waive) > 0 && !c.Strict {
		return usagef("--waive is for the problems that --strict finds; add that")
	}
	if len(c.Owner)+len(c.User)+len(c.Team) > 0 && c.Format == openMetrics {
		return usagef("the counters of OpenMetrics have no owners, users or teams; filter them with --target or --model")
	}
	w, err := a.workspace()
	if err != nil {
		return err
	}
	if err := w.checkOutput(c.Output); err != nil {
		return err
	}
	postponeFirstCollection()
	ctx := context.Background()
	r, err := c.billRequest(ctx, w)
	if err != nil {
		return err
	}
	// The strict check comes before the rows are read. If it holds, they are final, so no tick can come between.
	verdict, err := c.checkBill(ctx, w, r)
	if err != nil {
		return err
	}
	if len(verdict.Stopping) > 0 {
		return checkFailedf("nothing was written: %s", describeStop(verdict.Stopping))
	}
	report, err := c.usage(ctx, w, r)
	if err != nil {
		return err
	}
	if err := c.checkRows(report); err != nil {
		return err
	}
	if err := w.writeOutput(c.Output, c.writer(ctx, w, r, report)); err != nil {
		return err
	}
	c.printWarnings(w, report, verdict)
	return nil
}

// checkBill finds nothing without --strict.
func (c *exportCmd) checkBill(ctx context.Context, w *workspace, r query.Request) (query.Verdict, error) {
	if !c.Strict {
		return query.Verdict{}, nil
	}
	strictness, err := c.strictness(ctx, w, c.MinCoverage)
	if err != nil {
		return query.Verdict{}, err
	}
	return query.CheckBill(ctx, w.db, r, strictness)
}

// billRequest applies the flags. A closed month has rows by owner if it had owners then, whatever the config says now.
func (c *exportCmd) billRequest(ctx context.Context, w *workspace) (query.Request, error) {
	defaults := windowFlags{Month: "last"}
	if c.Format == openMetrics {
		defaults = windowFlags{Since: "all"}
	}
	r, err := c.request(w, c.groupFlags, defaults)
	if err != nil || c.Format == openMetrics || len(r.By) > 0 {
		return r, err
	}
	hasOwners, err := query.HasOwners(ctx, w.db, r)
	if hasOwners {
		r.By = []query.Dimension{query.Owner, query.Target, query.Model}
	}
	return r, err
}

// usage returns the rows to write. For OpenMetrics they serve only the checks and warnings.
func (c *exportCmd) usage(ctx context.Context, w *workspace, r query.Request) (*query.Report[query.UsageRow], error) {
	if format := query.Format(c.Format); format == query.Table || format == query.Markdown {
		return query.Usage(ctx, w.db, r)
	}
	return query.InBatches(query.Usage)(ctx, w.db, r)
}

func (c *exportCmd) writer(
	ctx context.Context, w *workspace, r query.Request, report *query.Report[query.UsageRow],
) func(io.Writer, query.Style) error {
	return func(out io.Writer, style query.Style) error {
		if c.Format == openMetrics {
			if style.Terminal {
				out = escapingWriter{out}
			}
			return query.WriteOpenMetrics(ctx, out, w.db, r)
		}
		if c.Dialect != nil {
			style.Dialect = query.Dialect(*c.Dialect)
		}
		return report.Write(out, query.Format(c.Format), style)
	}
}

func (c *exportCmd) printWarnings(w *workspace, report *query.Report[query.UsageRow], verdict query.Verdict) {
	warnings := report.BillWarnings()
	if c.Format != openMetrics {
		warnOf(w, report, query.Format(c.Format))
		warnings = append(warnings, report.WhyNotFinal(), report.WhyNotCovered())
	}
	w.warnOfVerdict(verdict, append(warnings, endingWarning(c.Output, c.Format)))
}

// endingWarning returns a warning if a file's name ends like that of another format, or "".
func endingWarning(path, format string) string {
	ending := strings.ToLower(filepath.Ext(path))
	if slices.Contains([]string{".xlsx", ".xls", ".ods"}, ending) {
		return path + " holds " + format + ", not a workbook; for a spreadsheet, name it .csv and add --dialect excel"
	}
	if ending == ".html" {
		return path + " holds " + format + ", not a page; `tokrec report` writes one"
	}
	formats := map[string]string{".csv": "csv", ".json": "json", ".md": "markdown", ".om": openMetrics}
	if other := formats[ending]; other != "" && other != format {
		return path + " holds " + format + ", though its name says " + other + "; choose with --format " + other
	}
	return ""
}
