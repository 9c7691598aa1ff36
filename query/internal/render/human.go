package render

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
)

// Human returns a cell as people read it, without its After mark.
func Human(kind Kind, cell Cell, style Style) string {
	switch {
	case kind == Bar:
		return bar(cell, style)
	case kind == Prose && !cell.Known:
		return ""
	case !cell.Known:
		return style.Choose("–", "-")
	}
	var text string
	switch kind {
	case Time:
		text = cell.Time.Format("2006-01-02 15:04:05")
	case Bool:
		text = []string{"no", "yes"}[cell.Int]
	case Count:
		text = plain.Int(cell.Int)
	case Rate:
		text = plain.Number(cell.Float)
	case Millis:
		if text = plain.Number(cell.Float); cell.Before != "" {
			text = strconv.FormatFloat(cell.Float, 'f', -1, 64) // a bucket's bound
		}
	case Share:
		text = Percent(cell.Float)
	case Money:
		text = money(cell.Text)
	case Sparkline:
		text = sparkline(cell.Levels, style)
	default:
		text = plain.Text(cell.Text)
	}
	return cell.Before + text
}

// Percent shows 100% only for the whole.
func Percent(share float64) string {
	if share >= 1 {
		return "100%"
	}
	return strconv.FormatFloat(min(share*100, 99.9), 'f', 1, 64) + "%"
}

// money rounds to cents, unless that would hide a cost altogether.
func money(exact string) string {
	amount, err := decimal.NewFromString(exact)
	if err != nil {
		return exact
	}
	if !amount.IsZero() && amount.Round(2).IsZero() {
		return "<0.01"
	}
	return plain.Grouped(amount.StringFixed(2))
}

const barWidth = 12

// bar draws any amount above zero as something, zero as nothing, and a gap as dots.
func bar(cell Cell, style Style) string {
	if !cell.Known {
		return strings.Repeat(style.gapMark(), barWidth)
	}
	if !style.Unicode {
		return strings.Repeat("#", int(math.Ceil(cell.Float*barWidth)))
	}
	eighths := int(math.Ceil(cell.Float * barWidth * 8))
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}

// gapMark is drawn for time that was not observed.
func (s Style) gapMark() string { return s.Choose("·", ".") }

// sparkline keeps its lowest mark for zero.
func sparkline(levels []float64, style Style) string {
	marks := []rune(style.Choose("▁▂▃▄▅▆▇█", "_-=+*#"))
	var b strings.Builder
	for _, level := range levels {
		if level < 0 {
			b.WriteString(style.gapMark())
		} else {
			b.WriteRune(marks[int(math.Ceil(level*float64(len(marks)-1)))])
		}
	}
	return b.String()
}

// halved joins a sparkline's levels in pairs. A pair is a gap if both are.
func halved(levels []float64) (pairs []float64) {
	var highest float64
	for pair := range slices.Chunk(levels, 2) {
		level := max(slices.Max(pair), pair[0]+pair[len(pair)-1])
		pairs, highest = append(pairs, level), max(highest, level)
	}
	for i, level := range pairs {
		if level > 0 {
			pairs[i] = level / highest
		}
	}
	return pairs
}

// IsNumber reports whether a kind's cells align to the right.
func (k Kind) IsNumber() bool { return k >= Count && k <= Money }

// ShownColumns returns the columns for people, less those that are unknown throughout.
func (s *Sheet) ShownColumns() []int {
	return slices.DeleteFunc(s.columnsWith(func(c Column) bool { return c.Title != "" }), func(column int) bool {
		for row := range s.Rows {
			if s.Cell(row, column).Known {
				return false
			}
		}
		return true
	})
}

// ShownRows counts the rows for people. One row is its own total.
func (s *Sheet) ShownRows() int {
	if s.HasTotal && s.Rows > 1 {
		return s.Rows + 1
	}
	return s.Rows
}

// ShownText returns the text of a row's nth shown column, which is the word "Total" in a total's first.
func (s *Sheet) ShownText(row, nth, column int, style Style) (string, Cell) {
	c := s.Columns[column]
	switch {
	case row == s.Rows && nth == 0 && c.Key:
		return "Total", Cell{}
	case row == s.Rows && (c.Key || c.Kind == Bar):
		return "", Cell{}
	}
	cell := s.Cell(row, column)
	return Human(c.Kind, cell, style), cell
}
