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

func (c *Column) measure(style Style) {
	var titleWidth int
	for line := range strings.SplitSeq(c.Title, "\n") {
		titleWidth = max(titleWidth, Width(line))
	}
	c.width = titleWidth
	for _, cell := range c.Cells {
		c.width = max(c.width, Width(cell.Text))
	}
	switch c.least = c.width; {
	case c.Chart != nil:
		c.width, c.least = max(titleWidth, slices.Max(c.Chart.Widths)), max(titleWidth, slices.Min(c.Chart.Widths))
	case c.Name && c.width > shortestName:
		c.least = c.leastNameWidth(style)
	case c.Prose:
		c.least = min(c.width, shortestProse)
	}
}

// leastNameWidth keeps names that differ from being shortened to the same text.
func (c *Column) leastNameWidth(style Style) (width int) {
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
func leastWidth(c Column) int { return c.least }

func comfortableWidth(c Column) int {
	switch {
	case c.Chart != nil:
		return max(c.least, min(c.width, comfortableChart))
	case c.Name:
		return max(c.least, min(c.width, comfortableName))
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

// split deals the columns out to panels that fit a width.
func split(columns []Column, width int) (panels [][]Column) {
	keys := slices.DeleteFunc(slices.Clone(columns), func(c Column) bool { return !c.Key })
	tooWide := widthOf(columns, comfortableWidth) > width
	panel := slices.Clone(keys)
	for _, c := range columns {
		if c.Key {
			continue
		}
		if len(panel) > len(keys) && (c.Break && tooWide || widthOf(append(slices.Clip(panel), c), leastWidth) > width) {
			end := len(panel)
			if c.Chart != nil && end > len(keys)+1 {
				end-- // a chart does not stand alone
			}
			keys = neededKeys(keys)
			panels, panel = append(panels, panel[:end]), slices.Concat(keys, panel[end:])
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

// shrink takes from charts first, then from prose, then from the longest name.
func shrink(panel []Column, width int) {
	for i := range panel {
		if c := &panel[i]; c.Chart != nil {
			c.drawWithin(width - widthOf(panel, fullWidth) + c.width)
		}
	}
	for excess := widthOf(panel, fullWidth) - width; excess > 0; excess-- {
		var widest *Column
		for i := range panel {
			if c := &panel[i]; c.width > c.least && (widest == nil || c.Prose || c.width > widest.width) {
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
		if width <= max(room, c.least) {
			drawn = max(drawn, width)
		}
	}
	c.least = max(c.least, drawn)
	c.width, c.Cells = c.least, slices.Clone(c.Cells)
	for row := range c.Cells {
		c.Cells[row].Text = c.Chart.Draw(row, drawn)
	}
}
