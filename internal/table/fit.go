package table

import (
	"slices"
	"strings"
)

// A table is split at a Break rather than squeezed below the comfortable
// widths, and anywhere else rather than below the shortest.
const (
	comfortableName, comfortableChart = 20, 12
	shortestName, shortestProse       = 14, 32
	// longestName bounds the room that telling two like names apart may take.
	longestName = 40
)

// measure sets the width that the column needs in full, and the least that it can do with.
func (c *Column) measure(style Style) {
	var titleWidth int
	for line := range strings.SplitSeq(c.Title, "\n") {
		titleWidth = max(titleWidth, Width(line))
	}
	c.width = titleWidth
	for _, cell := range c.Cells {
		c.width = max(c.width, Width(cell.Text))
	}
	c.minWidth = c.width
	switch {
	case c.Chart != nil:
		c.width = max(titleWidth, slices.Max(c.Chart.Widths))
		c.minWidth = max(titleWidth, slices.Min(c.Chart.Widths))
	case c.Name && c.width > shortestName:
		c.minWidth = c.minNameWidth(style)
	case c.Prose:
		c.minWidth = min(c.width, shortestProse)
	}
}

// minNameWidth returns the narrowest width at which different names are still shortened to different texts.
func (c *Column) minNameWidth(style Style) (width int) {
	names := map[string]bool{}
	for _, cell := range c.Cells {
		names[cell.Text] = true
	}
	for width = shortestName; width < min(c.width, longestName); width++ {
		shortened := map[string]bool{}
		for name := range names {
			shortened[Shorten(name, width, style)] = true
		}
		if len(shortened) == len(names) {
			break
		}
	}
	return width
}

func fullWidth(c Column) int  { return c.width }
func minWidthOf(c Column) int { return c.minWidth }

func comfortableWidth(c Column) int {
	switch {
	case c.Chart != nil:
		return max(c.minWidth, min(c.width, comfortableChart))
	case c.Name:
		return max(c.minWidth, min(c.width, comfortableName))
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

// withoutSpares leaves out spare columns until the rest fit a width. Before the last two go, names are shortened.
func withoutSpares(columns []Column, width int) []Column {
	const keptBeforeNames = 2
	for {
		spare := slices.MaxFunc(columns, func(a, b Column) int { return a.Spare - b.Spare }).Spare
		needed := widthOf(columns, comfortableWidth)
		if spare <= keptBeforeNames {
			needed = widthOf(columns, minWidthOf)
		}
		if spare == 0 || needed <= width {
			return columns
		}
		columns = slices.DeleteFunc(slices.Clone(columns), func(c Column) bool { return c.Spare == spare })
	}
}

// split divides the columns into panels: tables that each fit a width, and repeat the key columns.
func split(columns []Column, width int) (panels [][]Column) {
	keys := slices.DeleteFunc(slices.Clone(columns), func(c Column) bool { return !c.Key })
	tooWide := widthOf(columns, comfortableWidth) > width
	panel := slices.Clone(keys)
	for _, c := range columns {
		if c.Key {
			continue
		}
		if len(panel) > len(keys) && (c.Break && tooWide || widthOf(append(slices.Clip(panel), c), minWidthOf) > width) {
			end := len(panel)
			if c.Chart != nil && end > len(keys)+1 {
				end-- // a chart does not stand alone
			}
			keys = neededKeys(keys)
			panels = append(panels, panel[:end])
			panel = slices.Concat(keys, panel[end:])
		}
		panel = append(panel, c)
	}
	return append(panels, panel)
}

// neededKeys returns the first key, and those of the others without which some rows would look alike.
func neededKeys(keys []Column) []Column {
	for i := len(keys) - 1; i > 0; i-- {
		if fewer := slices.Delete(slices.Clone(keys), i, i+1); distinctRows(fewer) == distinctRows(keys) {
			keys = fewer
		}
	}
	return keys
}

func distinctRows(columns []Column) int {
	seen := map[string]bool{}
	for row := range columns[0].Cells {
		var text string
		for _, c := range columns {
			text += c.Cells[row].Text + "\n"
		}
		seen[text] = true
	}
	return len(seen)
}

// shrink narrows a panel to a width. It takes from charts first, then from prose, then from the longest name.
func shrink(panel []Column, width int) {
	for i := range panel {
		if c := &panel[i]; c.Chart != nil {
			c.drawWithin(width - widthOf(panel, fullWidth) + c.width)
		}
	}
	for excess := widthOf(panel, fullWidth) - width; excess > 0; excess-- {
		var widest *Column
		for i := range panel {
			if c := &panel[i]; c.width > c.minWidth && (widest == nil || c.Prose || c.width > widest.width) {
				widest = c
			}
		}
		if widest == nil {
			return
		}
		widest.width--
	}
}

// drawWithin draws a chart as wide as the room allows, and fixes its width.
func (c *Column) drawWithin(room int) {
	var drawn int
	for _, width := range c.Chart.Widths {
		if width <= max(room, c.minWidth) {
			drawn = max(drawn, width)
		}
	}
	c.minWidth = max(c.minWidth, drawn)
	c.width = c.minWidth
	c.Cells = slices.Clone(c.Cells)
	for row := range c.Cells {
		c.Cells[row].Text = c.Chart.Draw(row, drawn)
	}
}
