package render

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
)

// Human returns a cell as people read it, without its After mark. A chart has no text.
func Human(kind Kind, cell Cell, style Style) string {
	switch {
	case kind >= Bar || kind == Prose && !cell.Known:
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
		text = plain.Number(cell.Float)
		if cell.Before != "" {
			text = strconv.FormatFloat(cell.Float, 'f', -1, 64) // a bucket's bound
		}
	case Share:
		text = Percent(cell.Float)
	case Money:
		text = money(cell.Text)
	default:
		text = plain.Text(cell.Text)
	}
	return cell.Before + text
}

// Percent shows 100% only for the whole, and 0% only for nothing.
func Percent(share float64) string {
	switch {
	case share >= 1:
		return "100%"
	case share == 0:
		return "0%"
	case share < 0.0005:
		return "<0.1%"
	}
	return strconv.FormatFloat(min(share*100, 99.9), 'f', 1, 64) + "%"
}

// WholePercent returns a whole percentage, which is 0% only for nothing and 100% only for all.
func WholePercent(part, whole int64) string {
	switch {
	case whole == 0:
		return ""
	case part == 0:
		return "0%"
	case part >= whole:
		return "100%"
	case part*200 <= whole:
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", min(100*float64(part)/float64(whole), 99))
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
	case row == s.Rows && c.Key:
		return "", Cell{}
	}
	cell := s.Cell(row, column)
	return Human(c.Kind, cell, style), cell
}
