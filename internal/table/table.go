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
	// Narrow, if set, are smaller cells to use before anything else has to give.
	Narrow []Cell
	Right  bool
	// Key columns are repeated when a table is split.
	Key bool
	// Name columns may be shortened, and a Prose column, which is the last, wrapped.
	Name, Prose bool
	// Break is where a table that is too wide had best be split.
	Break bool

	width int
}

// Cell is text that is safe for a terminal.
type Cell struct {
	Text   string
	Colour Colour
}

const (
	gap = 2
	// Names are shortened to shortestName before a table is split further.
	shortestName  = 14
	shortestProse = 32
)

// Write writes the columns side by side, or in several tables one below the
// other if they are too wide. With ruledTotal the last row stands apart.
func Write(w io.Writer, columns []Column, ruledTotal bool, style Style) error {
	for i := range columns {
		columns[i].width = columns[i].measure(columns[i].Cells)
	}
	out := bufio.NewWriter(w)
	for i, panel := range split(columns, style.Columns()) {
		if i > 0 {
			_ = out.WriteByte('\n') // Flush reports any error
		}
		shrink(panel, style.Columns())
		writePanel(out, panel, ruledTotal, style)
	}
	return out.Flush()
}

func (c Column) measure(cells []Cell) (width int) {
	for line := range strings.SplitSeq(c.Title, "\n") {
		width = max(width, Width(line))
	}
	for _, cell := range cells {
		width = max(width, Width(cell.Text))
	}
	return width
}

func (c Column) leastWidth() int {
	switch {
	case c.Narrow != nil:
		return c.measure(c.Narrow)
	case c.Name:
		return min(c.width, shortestName)
	case c.Prose:
		return min(c.width, shortestProse)
	}
	return c.width
}

func widthOf(columns []Column, width func(Column) int) int {
	total := -gap
	for _, c := range columns {
		total += width(c) + gap
	}
	return total
}

func fullWidth(c Column) int { return c.width }

func split(columns []Column, width int) (panels [][]Column) {
	keys := slices.DeleteFunc(slices.Clone(columns), func(c Column) bool { return !c.Key })
	tooWide := widthOf(columns, fullWidth) > width
	panel := slices.Clone(keys)
	for _, c := range columns {
		if c.Key {
			continue
		}
		if len(panel) > len(keys) && (c.Break && tooWide || widthOf(append(slices.Clip(panel), c), Column.leastWidth) > width) {
			panels, panel = append(panels, panel), slices.Clone(keys)
		}
		panel = append(panel, c)
	}
	return append(panels, panel)
}

// shrink takes from columns with a narrow form first, then from prose, then from the longest name.
func shrink(panel []Column, width int) {
	for i := range panel {
		if c := &panel[i]; c.Narrow != nil && widthOf(panel, fullWidth) > width {
			c.Cells, c.width = c.Narrow, c.leastWidth()
		}
	}
	for excess := widthOf(panel, fullWidth) - width; excess > 0; excess-- {
		var widest *Column
		for i := range panel {
			if c := &panel[i]; c.width > c.leastWidth() && (widest == nil || c.Prose || c.width > widest.width) {
				widest = c
			}
		}
		if widest == nil {
			return
		}
		widest.width--
	}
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
			if text = style.Paint(content.Colour, text); c.Right {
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
		writeRow(rule)
	}
	for row := range panel[0].Cells {
		if ruledTotal && row == len(panel[0].Cells)-1 {
			writeRow(rule)
		}
		writeRow(func(c Column) Cell { return c.Cells[row] })
	}
}
