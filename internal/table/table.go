// Package table lays text out in columns that fit a terminal.
package table

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"strings"
)

// Colour is an SGR parameter, or empty.
type Colour string

// The colours.
const (
	Bold   Colour = "1"
	Faint  Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Cyan   Colour = "36"
)

// Style is what the place written to can show.
type Style struct {
	// Width is in terminal columns; 0 means 100.
	Width           int
	Unicode, Colour bool
	// Compact leaves out the rule under the titles.
	Compact bool
}

// Paint colours a text, if the style has colour.
func (s Style) Paint(colour Colour, text string) string {
	if !s.Colour || colour == "" || text == "" {
		return text
	}
	return "\x1b[" + string(colour) + "m" + text + "\x1b[0m"
}

// Choose returns the text that the style can show.
func (s Style) Choose(unicode, ascii string) string {
	if s.Unicode {
		return unicode
	}
	return ascii
}

// Columns returns the width to fit.
func (s Style) Columns() int { return cmp.Or(s.Width, 100) }

// Column is one column, with all its cells.
type Column struct {
	// Title may have two lines.
	Title string
	Cells []Cell
	// Chart, if set, gives the cells their text.
	Chart *Chart
	Right bool
	// Key columns come first. A table that is split repeats those that tell its rows apart.
	Key bool
	// Name columns may be shortened, and a Prose column, which is the last, wrapped.
	Name, Prose bool
	// Break is where a table that is too wide had best be split.
	Break bool
	// Spare, if above 0, lets the column be left out so that the table need not be split. The highest goes first.
	Spare int

	width, minWidth int
}

// Chart is a column that is drawn to fit the room that the others leave.
type Chart struct {
	// Widths are those that it can be drawn at.
	Widths []int
	Draw   func(row, width int) string
}

// Cell is text that is safe for a terminal.
type Cell struct {
	Text   string
	Colour Colour
}

const gap = 2

// Write writes the columns side by side, or in several tables one below the
// other if they are too wide. With ruledTotal the last row stands apart.
func Write(w io.Writer, columns []Column, ruledTotal bool, style Style) error {
	for i := range columns {
		columns[i].measure(style)
	}
	out := bufio.NewWriter(w)
	for i, panel := range split(withoutSpares(columns, style.Columns()), style.Columns()) {
		if i > 0 {
			_ = out.WriteByte('\n') // Flush reports any error
		}
		shrink(panel, style.Columns())
		writePanel(out, panel, ruledTotal, style)
	}
	return out.Flush()
}

func writePanel(out *bufio.Writer, panel []Column, ruledTotal bool, style Style) {
	writeRow := func(cell func(Column) Cell) {
		var line strings.Builder
		indent := 0
		for _, c := range panel {
			content := cell(c)
			if c.Prose {
				lines := Wrap(content.Text, c.width)
				line.WriteString(style.Paint(content.Colour, strings.Join(lines, "\n"+strings.Repeat(" ", indent))))
				break
			}
			text := Shorten(content.Text, c.width, style)
			padding := strings.Repeat(" ", c.width-Width(text))
			text = style.Paint(content.Colour, text)
			if c.Right {
				line.WriteString(padding + text + "  ")
			} else {
				line.WriteString(text + padding + "  ")
			}
			indent += c.width + gap
		}
		_, _ = out.WriteString(strings.TrimRight(line.String(), " ") + "\n") // Flush reports any error
	}
	rule := func(c Column) Cell { return Cell{strings.Repeat(style.Choose("─", "-"), c.width), Faint} }

	if slices.ContainsFunc(panel, func(c Column) bool { return strings.Contains(c.Title, "\n") }) {
		writeRow(func(c Column) Cell { return Cell{c.Title[:max(0, strings.IndexByte(c.Title, '\n'))], Bold} })
	}
	if slices.ContainsFunc(panel, func(c Column) bool { return c.Title != "" }) {
		writeRow(func(c Column) Cell { return Cell{c.Title[strings.IndexByte(c.Title, '\n')+1:], Bold} })
		if !style.Compact {
			writeRow(rule)
		}
	}
	for row := range panel[0].Cells {
		if ruledTotal && row == len(panel[0].Cells)-1 {
			writeRow(rule)
		}
		writeRow(func(c Column) Cell { return c.Cells[row] })
	}
}
