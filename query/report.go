package query

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query/internal/notes"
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

	title   string
	columns []render.ColumnOf[Row]
	// notes are the Notes, with their kinds.
	notes      []notes.Note
	hasOpening bool
}

func newReport[Row any](s *scope, title string, columns []render.ColumnOf[Row]) *Report[Row] {
	return &Report[Row]{
		Since: s.Time(s.SinceMs), Until: s.Time(s.UntilMs), Warnings: notes.ScopeWarnings(&s.Scope), title: title, columns: columns,
	}
}

func (r *Report[Row]) setNotes(all []notes.Note) {
	r.notes = all
	r.Notes = notes.Texts(all)
}

func (r *Report[Row]) addNotes(more ...notes.Note) { r.setNotes(slices.Concat(r.notes, more)) }

// WhyEmpty says, worded as a warning, why the report has no rows and what to do. It is empty if there are rows.
func (r *Report[Row]) WhyEmpty() string {
	for _, note := range r.notes {
		if note.Kind == notes.NoRows {
			return note.Message
		}
	}
	return ""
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

func (s Style) forRendering() render.Style {
	return render.Style{Style: table.Style{Width: s.Width, Unicode: s.Unicode, Colour: s.Colour}, Terminal: s.Terminal}
}

// Write renders the report.
func (r *Report[Row]) Write(w io.Writer, format Format, style Style) error {
	switch format {
	case Table:
		return render.Table(w, r.sheet(), style.forRendering())
	case CSV:
		return render.CSV(w, r.sheet(), style.forRendering())
	case JSON:
		return render.JSON(w, r.sheet())
	case Markdown:
		return render.Markdown(w, r.sheet())
	}
	return fmt.Errorf("there is no format %q; choose table, csv, json or markdown", format)
}

func (r *Report[Row]) sheet() *render.Sheet {
	s := render.SheetOf(r.Rows, r.Total, r.columns)
	s.Since, s.Until = r.Since, r.Until
	s.Notes = r.Notes
	if r.title != "" {
		s.Heading = r.title + ", " + describeWindow(r.Since, r.Until)
	}
	if r.hasOpening {
		s.Opening = render.SheetOf(r.Opening, nil, openingColumns())
	}
	return s
}

func describeWindow(since, until time.Time) string {
	layout := "Mon " + notes.MinuteLayout
	if until.Sub(since) < 5*time.Minute {
		layout += ":05"
	}
	return fmt.Sprintf("%s to %s (%s)", since.Format(layout), until.Format(layout), since.Location())
}
