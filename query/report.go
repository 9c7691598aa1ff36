package query

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query/internal/render"
)

// Report is an answer: rows of one type, and what is to be said about them.
type Report[Row any] struct {
	// The window, in the request's zone.
	Since, Until time.Time
	Rows         []Row
	// Total is the window as one row; lists and latencies have none.
	Total *Row
	// Opening are the opening balances taken in the window, for [Summary] and [Usage].
	Opening []Opening
	// Notes say what makes a figure less than exact, or with no rows, what to do next.
	Notes []string
	// Warnings are for whoever takes the rows without the notes.
	Warnings []string

	title      string
	columns    []column[Row]
	hasOpening bool
}

// Opening is what a server had counted before its first reading. It is in no window.
type Opening struct {
	Target, Model                                          string
	Time                                                   time.Time
	PromptTokens, CachedTokens, GenerationTokens, Requests *int64
}

// Format is a way to write a report.
type Format string

// The formats.
const (
	Table    Format = "table"
	CSV      Format = "csv"
	JSON     Format = "json"
	Markdown Format = "markdown"
)

// Style is what the place written to can show. The zero value is plain ASCII in 100 columns.
type Style struct {
	Width           int
	Unicode, Colour bool
	// Terminal makes even CSV spell out control characters.
	Terminal bool
}

// Write renders the report.
func (r *Report[Row]) Write(w io.Writer, format Format, style Style) error {
	look := render.Style{Style: table.Style{Width: style.Width, Unicode: style.Unicode, Colour: style.Colour}, Terminal: style.Terminal}
	switch format {
	case Table:
		return render.Table(w, r.sheet(), look)
	case CSV:
		return render.CSV(w, r.sheet(), look)
	case JSON:
		return render.JSON(w, r.sheet())
	case Markdown:
		return render.Markdown(w, r.sheet())
	}
	return fmt.Errorf("there is no format %q; choose table, csv, json or markdown", format)
}

func (r *Report[Row]) sheet() *render.Sheet {
	s := sheetOf(r.Rows, r.Total, r.columns)
	s.Since, s.Until, s.Notes = r.Since, r.Until, r.Notes
	if r.title != "" {
		s.Heading = r.title + ", " + describeWindow(r.Since, r.Until)
	}
	if r.hasOpening {
		s.Opening = sheetOf(r.Opening, nil, []column[Opening]{
			textColumn("target", "", func(o *Opening) string { return o.Target }),
			textColumn("model", "", func(o *Opening) string { return o.Model }),
			timeColumn("time", "", func(o *Opening) time.Time { return o.Time }),
			countColumn("prompt_tokens", "", func(o *Opening) *int64 { return o.PromptTokens }),
			countColumn("cached_tokens", "", func(o *Opening) *int64 { return o.CachedTokens }),
			countColumn("generation_tokens", "", func(o *Opening) *int64 { return o.GenerationTokens }),
			countColumn("requests", "", func(o *Opening) *int64 { return o.Requests }),
		})
	}
	return s
}

func sheetOf[Row any](rows []Row, total *Row, columns []column[Row]) *render.Sheet {
	s := &render.Sheet{Rows: len(rows), HasTotal: total != nil}
	for _, c := range columns {
		s.Columns = append(s.Columns, c.Column)
	}
	s.Cell = func(row, column int) render.Cell {
		if row == len(rows) {
			return columns[column].cell(total)
		}
		return columns[column].cell(&rows[row])
	}
	return s
}

const minuteLayout = "2006-01-02 15:04"

func describeWindow(since, until time.Time) string {
	layout := "Mon " + minuteLayout
	if until.Sub(since) < 5*time.Minute {
		layout += ":05"
	}
	return fmt.Sprintf("%s to %s (%s)", since.Format(layout), until.Format(layout), since.Location())
}

func newReport[Row any](s *scope, title string, columns []column[Row]) *Report[Row] {
	return &Report[Row]{
		Since: s.time(s.sinceMs), Until: s.time(s.untilMs), title: title, columns: columns, Warnings: s.warnings(),
	}
}

// groupedReport makes a report with a row for each of the grid's, and a total.
func groupedReport[Row grouped](g *grid, title string, makeRow func(*row) Row, columns ...column[Row]) *Report[Row] {
	report := newReport(g.scope, title, append(groupColumns[Row](g.Request), columns...))
	report.Rows = slices.Grow(report.Rows, len(g.rows))
	for _, r := range g.sortedRows() {
		if r.isRead() {
			report.Rows = append(report.Rows, makeRow(r))
		}
	}
	report.Total = new(makeRow(&g.total))
	if len(g.facts.unowned) > 0 {
		report.Warnings = append(report.Warnings, "tokens of "+listOf(g.facts.unowned)+" have no owner; add an [[owner]] that covers them")
	}
	if report.Notes = g.notes(); len(report.Rows) == 0 {
		report.Notes = []string{g.adviceForNoRows()}
	}
	return report
}
