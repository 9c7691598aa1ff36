package render

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
)

// Table writes the sheet for a terminal.
func Table(w io.Writer, s *Sheet, style Style) error {
	out := bufio.NewWriter(w)
	if s.Heading != "" {
		fmt.Fprintf(out, "%s\n\n", style.Paint(table.Bold, strings.Join(table.Wrap(plain.Text(s.Heading), style.Columns()), "\n")))
	}
	if s.Rows > 0 {
		var columns []table.Column
		pendingBreak := false
		shown := s.ShownColumns()
		for column, c := range s.Columns {
			// A break at a column that is left out passes to the next.
			pendingBreak = pendingBreak || c.Break
			if slices.Contains(shown, column) {
				columns = append(columns, tableColumn(s, len(columns), column, style))
				columns[len(columns)-1].Break = pendingBreak
				pendingBreak = false
			}
		}
		if err := table.Write(out, columns, s.ShownRows() > s.Rows, style.Style); err != nil {
			return err
		}
		if len(s.Notes) > 0 {
			fmt.Fprintln(out)
		}
	}
	for _, note := range s.Notes {
		fmt.Fprintln(out, strings.Join(table.Paragraph(plain.Text(note), style.Columns()), "\n"))
	}
	return out.Flush()
}

func tableColumn(s *Sheet, nth, column int, style Style) table.Column {
	c := s.Columns[column]
	out := table.Column{
		Title: c.Title, Right: c.Kind.IsNumber(), Key: c.Key, Name: c.Kind == Text && c.Name != "", Prose: c.Kind == Prose, Spare: c.Spare,
		Cells: make([]table.Cell, s.ShownRows()), Chart: chartOf(s, column, style),
	}
	marks := make([]string, len(out.Cells))
	for row := range out.Cells {
		text, cell := s.ShownText(row, nth, column, style)
		out.Cells[row] = table.Cell{Text: text, Colour: colourOf(c.Kind, cell, row == s.Rows)}
		marks[row] = cell.After
	}
	// Marks hang past the digits, which so stay aligned.
	if slices.ContainsFunc(marks, func(mark string) bool { return mark != "" }) {
		for row, mark := range marks {
			out.Cells[row].Text += fmt.Sprintf("%-1s", mark)
		}
	}
	return out
}

func colourOf(kind Kind, cell Cell, isTotal bool) table.Colour {
	switch {
	case cell.Flagged:
		return table.Yellow
	case cell.Known && kind >= Bar:
		return table.Cyan
	case isTotal:
		return table.Bold
	case !cell.Known:
		return table.Faint
	}
	return ""
}

// Markdown writes the table's figures as a pipe table.
func Markdown(w io.Writer, s *Sheet) error {
	out := bufio.NewWriter(w)
	style := Style{Style: table.Style{Unicode: true}}
	escaper := markdownEscaper()
	fmt.Fprintf(out, "%s\n\n", escaper.Replace(plain.Text(s.Heading)))
	shown := slices.DeleteFunc(s.ShownColumns(), func(column int) bool { return s.Columns[column].Kind >= Bar })
	writeRow := func(text func(nth, column int) string) {
		for nth, column := range shown {
			fmt.Fprintf(out, "| %s ", text(nth, column))
		}
		fmt.Fprintln(out, "|")
	}
	if s.Rows > 0 {
		writeRow(func(_, column int) string {
			return escaper.Replace(strings.NewReplacer("-\n", "", "\n", " ").Replace(s.Columns[column].Title))
		})
		writeRow(func(_, column int) string {
			if s.Columns[column].Kind.IsNumber() {
				return "---:"
			}
			return "---"
		})
		for row := range s.ShownRows() {
			writeRow(func(nth, column int) string {
				text, cell := s.ShownText(row, nth, column, style)
				return escaper.Replace(text + cell.After)
			})
		}
		fmt.Fprintln(out)
	}
	for _, note := range s.Notes {
		fmt.Fprintf(out, "- %s\n", escapeListMark(withCodeSpans(escaper.Replace(plain.Text(note)))))
	}
	return out.Flush()
}

// withCodeSpans unescapes the backticks around a command that holds nothing of Markdown's.
func withCodeSpans(escaped string) string {
	return regexp.MustCompile(`\\\x60([a-zA-Z0-9 .:/+-]+)\\\x60`).ReplaceAllString(escaped, "`$1`")
}

// escapeListMark keeps a text that begins like "+ " or "1. " from starting a list.
func escapeListMark(text string) string {
	number := len(text) - len(strings.TrimLeft(text, "0123456789"))
	marks := "+-"
	if number > 0 {
		marks = ".)"
	}
	if rest := text[number:]; len(rest) > 1 && rest[1] == ' ' && strings.IndexByte(marks, rest[0]) >= 0 {
		return text[:number] + `\` + rest
	}
	return text
}

func markdownEscaper() *strings.Replacer {
	var pairs []string
	for _, r := range "\\`*_[]<>|&~$#" {
		pairs = append(pairs, string(r), `\`+string(r))
	}
	return strings.NewReplacer(pairs...)
}
