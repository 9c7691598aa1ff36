package query

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// The methods of Report are compiled once for each type of row. To keep the
// binary small, they leave what does not depend on that type to plain functions.

// Report is an answer: rows of one type, and what is to be said about them.
type Report[Row any] struct {
	// The window, in the request's zone.
	Since, Until time.Time
	Rows         []Row
	// Total is the window as one row; lists and latencies have none.
	Total *Row
	// Opening are the opening balances taken in the window, for [Summary] and [Usage].
	Opening []Opening
	// Forecast is set by [Usage] for a calendar month that is running.
	Forecast *Forecast
	// HasMixedCurrencies is set by [Usage] if costs in several currencies leave the total with none.
	HasMixedCurrencies bool
	// Notes say what makes a figure less than exact, or with no rows, what to do next.
	Notes []string
	// Warnings are for whoever takes the rows without the notes.
	Warnings []string

	title   string
	columns []render.ColumnOf[Row]
	// notes are the Notes, with their kinds.
	notes      []notes.Note
	hasOpening bool
	// isRunning says that the window reaches well past the present.
	isRunning bool
	// eachBatch is set in place of Rows by [InBatches].
	eachBatch func(visit func([]Row) error) error
	// estimatedInRows and allTokens are what the note on estimated tokens is made of.
	estimatedInRows, allTokens int64
}

func newReport[Row any](s *scope, title string, columns []render.ColumnOf[Row]) *Report[Row] {
	return &Report[Row]{
		Since: s.Time(s.SinceMs), Until: s.Time(s.UntilMs), Warnings: notes.ScopeWarnings(&s.Scope), title: title, columns: columns,
		isRunning: s.UntilMs > s.NowMs+store.ClockSlack.Milliseconds(),
	}
}

func (r *Report[Row]) setNotes(all []notes.Note) {
	r.notes = all
	r.Notes = notes.Texts(all)
}

func (r *Report[Row]) addNotes(more ...notes.Note) { r.setNotes(slices.Concat(r.notes, more)) }

// WhyEmpty says, worded as a warning, why the report has no rows and what to do. It is empty if there are rows.
func (r *Report[Row]) WhyEmpty() string { return messageOf(r.notes, problem.NoRows) }

// WhyNotFinal says, worded as a warning, which targets keep a report of [Usage]
// from being final. They need not have a row in it yet. It is empty if there are none.
func (r *Report[Row]) WhyNotFinal() string { return messageOf(r.notes, problem.NotFinal) }

// WhyNotCovered says, worded as a warning, how much of which targets' time went unobserved. It is empty if next to none did.
func (r *Report[Row]) WhyNotCovered() string { return messageOf(r.notes, problem.Unobserved) }

func messageOf(all []notes.Note, kind notes.Kind) string {
	at := slices.IndexFunc(all, func(note notes.Note) bool { return note.Kind == kind })
	if at < 0 {
		return ""
	}
	return all[at].Message
}

// BillWarnings returns, worded as warnings, the notes that tell of usage which
// is left out or charged wrongly. No column shows these, so CSV would hide them.
func (r *Report[Row]) BillWarnings() (warnings []string) { return billWarnings(r.notes) }

func billWarnings(all []notes.Note) (warnings []string) {
	for _, note := range all {
		if note.BearsOnBill() {
			warnings = append(warnings, note.Message)
		}
	}
	return warnings
}

// renewEstimatedNote replaces the note on estimated tokens, once the batches have been added up.
func (r *Report[Row]) renewEstimatedNote() {
	r.setNotes(withEstimatedNote(r.notes, r.estimatedInRows, r.allTokens))
}

func withEstimatedNote(all []notes.Note, estimatedTokens, allTokens int64) []notes.Note {
	others := slices.DeleteFunc(all, func(note notes.Note) bool { return note.Kind == problem.Estimated })
	return append(others, notes.Of(notes.Estimated(estimatedTokens, allTokens)...)...)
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
	// FewNotes leaves a table three lines of notes, and one that counts the rest.
	FewNotes bool
	// Dialect applies to CSV.
	Dialect Dialect
}

// Dialect is a variant of CSV: "excel", "excel-eu", or "" for RFC 4180 with RFC 3339 times.
type Dialect = render.Dialect

func (s Style) forRendering() render.Style {
	return render.Style{
		Style:    table.Style{Width: s.Width, Unicode: s.Unicode, Colour: s.Colour},
		Terminal: s.Terminal,
		Dialect:  s.Dialect,
	}
}

// Write renders the report.
func (r *Report[Row]) Write(w io.Writer, format Format, style Style) error {
	sheet := r.sheet()
	if format == Table && style.FewNotes && len(r.Rows) > 0 {
		sheet.Notes = notes.Few(r.notes, style.forRendering().Style)
	}
	return writeSheet(w, sheet, format, style)
}

func writeSheet(w io.Writer, sheet *render.Sheet, format Format, style Style) error {
	if sheet.EachBatch != nil && format != CSV && format != JSON {
		return fmt.Errorf("a report in batches cannot be written as %q; choose csv or json", format)
	}
	switch format {
	case Table:
		return render.Table(w, sheet, style.forRendering())
	case CSV:
		return render.CSV(w, sheet, style.forRendering())
	case JSON:
		return render.JSON(w, sheet)
	case Markdown:
		return render.Markdown(w, sheet)
	}
	return fmt.Errorf("there is no format %q; choose table, csv, json or markdown", format)
}

func (r *Report[Row]) sheet() *render.Sheet {
	s := render.SheetOf(r.Rows, r.Total, r.columns)
	s.Since, s.Until = r.Since, r.Until
	s.Notes = r.Notes
	s.Heading = heading(r.title, r.Since, r.Until)
	s.Members = jsonMembers(r.hasOpening, r.Opening, r.Forecast, &r.notes)
	if r.eachBatch != nil {
		s.EachBatch = func(visit func(*render.Sheet) error) error {
			return r.eachBatch(func(rows []Row) error { return visit(render.SheetOf(rows, nil, r.columns)) })
		}
	}
	return s
}

func heading(title string, since, until time.Time) string {
	if title == "" {
		return ""
	}
	return title + ", " + describeWindow(since, until)
}

// jsonMembers returns what follows the rows in JSON. It reads the notes only
// then, since writing the rows in batches changes one of them.
func jsonMembers(hasOpening bool, opening []Opening, forecast *Forecast, allNotes *[]notes.Note) (members []render.Member) {
	if hasOpening {
		members = append(members, render.Member{Name: "opening", Sheet: func() *render.Sheet { return openingSheet(opening) }})
	}
	if forecast != nil {
		members = append(members, render.Member{Name: "forecast", Sheet: forecast.sheet, IsObject: true})
	}
	return append(members, render.Member{Name: "notes", Sheet: func() *render.Sheet { return notesSheet(*allNotes) }})
}

func notesSheet(all []notes.Note) *render.Sheet {
	return render.SheetOf(all, nil, []render.ColumnOf[notes.Note]{
		render.TextColumn("kind", "", func(n *notes.Note) string { return string(n.Kind) }),
		render.NewColumn("targets", "", render.List, func(n *notes.Note) render.Cell { return render.Cell{Known: true, Items: n.Targets} }),
		render.TextColumn("text", "", func(n *notes.Note) string { return n.Text }),
	})
}

func describeWindow(since, until time.Time) string {
	layout := "Mon " + notes.MinuteLayout
	if until.Sub(since) < 5*time.Minute {
		layout += ":05"
	}
	return fmt.Sprintf("%s to %s (%s)", since.Format(layout), until.Format(layout), since.Location())
}
