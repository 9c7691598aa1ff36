// Package render writes a report's rows as a table, CSV, JSON or Markdown.
package render

import (
	"time"

	"github.com/tokrec/tokrec/internal/table"
)

// Kind says how a column's cells are written.
type Kind int

// The kinds, with the field of Cell that each uses.
const (
	Text      Kind = iota // Text
	Prose                 // Text, wrapped in a table; it is the last column
	List                  // Items for JSON, and Text for CSV
	Time                  // Time
	Bool                  // Int, 0 or 1
	Count                 // Int
	Rate                  // Float
	Millis                // Float
	Share                 // Float, 0 to 1
	Price                 // Text, an exact decimal that is never rounded
	Money                 // Text, an exact decimal
	Bar                   // Float, 0 to 1; null is a gap
	Sparkline             // Levels
)

func (k Kind) isText() bool { return k == Text || k == Prose || k == List }

// Column describes one column.
type Column struct {
	// Name is the column's in CSV and JSON; without one it is only for people.
	Name string
	// Title is the column's for people, in up to two lines; without one it is only for programs.
	Title string
	Kind  Kind
	// Parent, unless empty, names an object that holds the column in JSON, and is a prefix of its name
	// in CSV. Columns with a parent come last, and all have the same one.
	Parent string
	// Key columns say what a row is about. A total has none, and a split table repeats them.
	Key bool
	// Break is where a table that is too wide had best be split.
	Break bool
	// Spare is as in [table.Column].
	Spare int
}

// Cell is one value. The zero value is unknown.
type Cell struct {
	Known bool
	Text  string
	Items []string
	Int   int64
	Float float64
	Time  time.Time
	// Levels are SparklineLevels amounts; one that is negative is a gap.
	Levels []float64
	// Before and After stand beside the value for people: "<" for a bound, "*" for a footnote.
	Before, After string
	// Flagged draws the eye to a figure that is less than it should be.
	Flagged bool
}

// Sheet is a report, ready to be written.
type Sheet struct {
	Since, Until time.Time
	Columns      []Column
	Rows         int
	// HasTotal says that there is one more row, the total.
	HasTotal bool
	// Cell may be called for two rows at the same time.
	Cell func(row, column int) Cell
	// EachBatch, unless nil, supplies the rows for CSV and JSON, as sheets with the same columns.
	EachBatch func(visit func(*Sheet) error) error
	// Members follow the rows and the total in JSON.
	Members []Member

	// For people: a line on top, and the footnotes. With no rows they stand alone.
	Heading string
	Notes   []string
}

// Style is what the place written to can show.
type Style struct {
	table.Style
	// Terminal makes even CSV spell out control characters.
	Terminal bool
	Dialect  Dialect
}

// eachBatch visits the sheets that hold the rows.
func (s *Sheet) eachBatch(visit func(batch *Sheet) error) error {
	if s.EachBatch != nil {
		return s.EachBatch(visit)
	}
	return visit(s)
}

// eachRow visits each row but the total, with the sheet that holds it.
func (s *Sheet) eachRow(visit func(batch *Sheet, row int) error) error {
	return s.eachBatch(func(batch *Sheet) error {
		for row := range batch.Rows {
			if err := visit(batch, row); err != nil {
				return err
			}
		}
		return nil
	})
}

// columnsWith returns the indexes of the columns that pass a test.
func (s *Sheet) columnsWith(test func(Column) bool) (indexes []int) {
	for i, c := range s.Columns {
		if test(c) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
