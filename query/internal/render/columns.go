package render

import (
	"time"

	"github.com/shopspring/decimal"
)

// ColumnOf is a column, and the way to take its cell from a row.
type ColumnOf[Row any] struct {
	Column
	Cell func(*Row) Cell
}

// NewColumn returns a column of any kind. Its name is for programs and its title for people; either may be empty.
func NewColumn[Row any](name, title string, kind Kind, cell func(*Row) Cell) ColumnOf[Row] {
	return ColumnOf[Row]{Column{Name: name, Title: title, Kind: kind}, cell}
}

// AsKey returns the column as one that says what a row is about.
func (c ColumnOf[Row]) AsKey() ColumnOf[Row] {
	c.Key = true
	return c
}

// AsSpare returns the column as one that a narrow table leaves out, the highest rank first.
func (c ColumnOf[Row]) AsSpare(rank int) ColumnOf[Row] {
	c.Spare = rank
	return c
}

// WithBreak returns the column as the one at which a table that is too wide had best be split.
func (c ColumnOf[Row]) WithBreak() ColumnOf[Row] {
	c.Break = true
	return c
}

// ForPeople returns the column as one that CSV and JSON leave out.
func (c ColumnOf[Row]) ForPeople() ColumnOf[Row] {
	c.Name = ""
	return c
}

// ForPrograms returns the column as one that tables leave out.
func (c ColumnOf[Row]) ForPrograms() ColumnOf[Row] {
	c.Title = ""
	return c
}

// TextColumn shows an empty text as unknown.
func TextColumn[Row any](name, title string, get func(*Row) string) ColumnOf[Row] {
	return NewColumn(name, title, Text, func(r *Row) Cell { return TextCell(get(r)) })
}

// TextCell is unknown for an empty text.
func TextCell(text string) Cell { return Cell{Known: text != "", Text: text} }

// ProseColumn is a [TextColumn] that a table wraps.
func ProseColumn[Row any](name, title string, get func(*Row) string) ColumnOf[Row] {
	c := TextColumn(name, title, get)
	c.Kind = Prose
	return c
}

// TimeColumn shows the zero time as unknown.
func TimeColumn[Row any](name, title string, get func(*Row) time.Time) ColumnOf[Row] {
	return NewColumn(name, title, Time, func(r *Row) Cell { return TimeCell(get(r)) })
}

// TimeCell is unknown for the zero time.
func TimeCell(at time.Time) Cell { return Cell{Known: !at.IsZero(), Time: at} }

// BoolColumn is true or false.
func BoolColumn[Row any](name, title string, get func(*Row) bool) ColumnOf[Row] {
	return NewColumn(name, title, Bool, func(r *Row) Cell {
		if get(r) {
			return Cell{Known: true, Int: 1}
		}
		return Cell{Known: true}
	})
}

// CountColumn shows nil as unknown.
func CountColumn[Row any](name, title string, get func(*Row) *int64) ColumnOf[Row] {
	return NewColumn(name, title, Count, func(r *Row) Cell {
		if count := get(r); count != nil {
			return Cell{Known: true, Int: *count}
		}
		return Cell{}
	})
}

// FloatColumn is of the kind Rate, Millis or Share, and shows nil as unknown.
func FloatColumn[Row any](name, title string, kind Kind, get func(*Row) *float64) ColumnOf[Row] {
	return NewColumn(name, title, kind, func(r *Row) Cell { return FloatCell(get(r)) })
}

// FloatCell is unknown for nil.
func FloatCell(value *float64) Cell {
	if value == nil {
		return Cell{}
	}
	return Cell{Known: true, Float: *value}
}

// MoneyColumn shows nil as unknown.
func MoneyColumn[Row any](name, title string, get func(*Row) *decimal.Decimal) ColumnOf[Row] {
	return NewColumn(name, title, Money, func(r *Row) Cell {
		if amount := get(r); amount != nil {
			return Cell{Known: true, Text: amount.String()}
		}
		return Cell{}
	})
}

// CoverageColumn flags a coverage of under 99%.
func CoverageColumn[Row any](get func(*Row) *float64) ColumnOf[Row] {
	return NewColumn("coverage", "Coverage", Share, func(r *Row) Cell {
		cell := FloatCell(get(r))
		cell.Flagged = cell.Known && cell.Float < 0.99
		return cell
	})
}

// SheetOf returns a sheet of some rows. total may be nil.
// Inlined, it would be copied into several functions for each type of row.
//
//go:noinline
func SheetOf[Row any](rows []Row, total *Row, columns []ColumnOf[Row]) *Sheet {
	s := &Sheet{Rows: len(rows), HasTotal: total != nil}
	for _, c := range columns {
		s.Columns = append(s.Columns, c.Column)
	}
	s.Cell = func(row, column int) Cell {
		if row == len(rows) {
			return columns[column].Cell(total)
		}
		return columns[column].Cell(&rows[row])
	}
	return s
}
