package codec

import "slices"

// MaxRows is the most that one block holds.
const MaxRows = 4096

// Table is rows held column by column. Each row covers a range of time.
type Table struct {
	StartsMs, EndsMs []int64
	// Lists are constants that describe the columns, such as bucket bounds.
	Lists   [][]int64
	Numbers []Numbers
	Texts   []Texts
}

// Numbers is one column of whole numbers.
type Numbers struct {
	ID int
	// TotalOf, unless 0, is the ID of an earlier column of which this one is
	// nearly the running total. Only the exceptions then take room.
	TotalOf int
	Values  []int64
}

// Texts is one column of strings.
type Texts struct {
	ID     int
	Values []string
}

// Rows returns the number of rows.
func (t *Table) Rows() int { return len(t.EndsMs) }

// Text returns the text in a row and column, or "" if there is no such column.
func (t *Table) Text(row, id int) string {
	for _, column := range t.Texts {
		if column.ID == id {
			return column.Values[row]
		}
	}
	return ""
}

func (t *Table) column(id int) []int64 {
	for _, column := range t.Numbers {
		if column.ID == id {
			return column.Values
		}
	}
	return nil
}

// Join appends other's rows if it has the same columns and they fit in a block.
func (t *Table) Join(other *Table) bool {
	if t.Rows()+other.Rows() > MaxRows ||
		!slices.EqualFunc(t.Lists, other.Lists, slices.Equal) ||
		!slices.EqualFunc(t.Numbers, other.Numbers, func(a, b Numbers) bool { return a.ID == b.ID }) ||
		!slices.EqualFunc(t.Texts, other.Texts, func(a, b Texts) bool { return a.ID == b.ID }) {
		return false
	}
	t.StartsMs = append(t.StartsMs, other.StartsMs...)
	t.EndsMs = append(t.EndsMs, other.EndsMs...)
	for i := range t.Numbers {
		t.Numbers[i].Values = append(t.Numbers[i].Values, other.Numbers[i].Values...)
	}
	for i := range t.Texts {
		t.Texts[i].Values = append(t.Texts[i].Values, other.Texts[i].Values...)
	}
	return true
}

// DropRows removes the rows for which drop returns true.
func (t *Table) DropRows(drop func(row int) bool) {
	dropped := make([]bool, t.Rows())
	for row := range dropped {
		dropped[row] = drop(row)
	}
	t.StartsMs = without(t.StartsMs, dropped)
	t.EndsMs = without(t.EndsMs, dropped)
	for i := range t.Numbers {
		t.Numbers[i].Values = without(t.Numbers[i].Values, dropped)
	}
	for i := range t.Texts {
		t.Texts[i].Values = without(t.Texts[i].Values, dropped)
	}
}

func without[T int64 | string](values []T, dropped []bool) []T {
	kept := values[:0]
	for i, v := range values {
		if !dropped[i] {
			kept = append(kept, v)
		}
	}
	return kept
}
