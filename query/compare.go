package query

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
)

// comparisonNote is the kind of the notes that say what a report is compared with.
const comparisonNote notes.Kind = "comparison"

// GroupedRow is the row of any report that is not a list.
type GroupedRow interface{ grouped }

// Compared is a row beside the same row of an earlier window.
type Compared[Row any] struct {
	Row Row
	// Before is nil if the earlier window has no such row.
	Before *Row
}

// Compare puts beside each row of a report that of an earlier one, made by the
// same function with the same grouping. A period is paired with the one that
// lies as far into the earlier window. Lists, which have no groups, cannot be compared.
func Compare[Row GroupedRow](now, before *Report[Row]) *Report[Compared[Row]] {
	report := &Report[Compared[Row]]{
		Since: now.Since, Until: now.Until, Opening: now.Opening, Forecast: now.Forecast, Warnings: now.Warnings,
		title: now.title, hasOpening: now.hasOpening,
	}
	earlier := newEarlierRows(before, now.Since.Sub(before.Since))
	for _, row := range now.Rows {
		report.Rows = append(report.Rows, Compared[Row]{row, earlier.match(row)})
	}
	if now.Total != nil {
		report.Total = &Compared[Row]{Row: *now.Total}
		if len(before.Rows) > 0 {
			report.Total.Before = before.Total
		}
	}
	report.columns = comparedColumns(report, now.columns)

	report.addNotes(now.notes...)
	window := describeWindow(before.Since, before.Until)
	if len(before.Rows) == 0 {
		report.addNotes(notes.New(comparisonNote, nil, "there is nothing to compare with in "+window))
		return report
	}
	report.addNotes(notes.New(comparisonNote, nil, "changes are against "+window))
	if unmatched := len(before.Rows) - len(earlier.matched); unmatched > 0 {
		report.addNotes(notes.New(comparisonNote, nil, "not shown: "+plain.Count(unmatched, "row")+" of that window with no counterpart in this one"))
	}
	for _, note := range before.notes {
		if note.Kind == notes.Unobserved || note.Kind.BearsOnBill() {
			report.addNotes(notes.New(comparisonNote, note.Targets, "in that window: "+note.Message))
		}
	}
	return report
}

// series names the rows that differ only in their period. scale tells a latency's source and metric.
type series struct {
	key   aggregate.Key
	scale string
}

func seriesOfRow[Row grouped](row Row) series { return series{row.group().key(), row.bar().scale} }

// earlierRows finds the rows of the earlier report.
type earlierRows[Row grouped] struct {
	// bySeries has each series' rows in order of period.
	bySeries map[series][]*Row
	offset   time.Duration
	matched  map[*Row]bool
}

func newEarlierRows[Row grouped](report *Report[Row], offset time.Duration) earlierRows[Row] {
	e := earlierRows[Row]{bySeries: map[series][]*Row{}, offset: offset, matched: map[*Row]bool{}}
	for i, row := range report.Rows {
		e.bySeries[seriesOfRow(row)] = append(e.bySeries[seriesOfRow(row)], &report.Rows[i])
	}
	return e
}

// match goes by the middle of a row's period, since daylight saving and the lengths of months move the edges.
func (e earlierRows[Row]) match(row Row) *Row {
	group := row.group()
	middle := group.PeriodStart.Add(group.PeriodEnd.Sub(group.PeriodStart) / 2).Add(-e.offset)
	candidates := e.bySeries[seriesOfRow(row)]
	at := sort.Search(len(candidates), func(i int) bool { return (*candidates[i]).group().PeriodEnd.After(middle) })
	if at == len(candidates) || (*candidates[at]).group().PeriodStart.After(middle) {
		return nil
	}
	e.matched[candidates[at]] = true
	return candidates[at]
}

// comparedColumns gives people each figure with its change, and programs every column twice.
func comparedColumns[Row any](report *Report[Compared[Row]], columns []render.ColumnOf[Row]) []render.ColumnOf[Compared[Row]] {
	type R = Compared[Row]
	shownRows := report.Rows
	if report.Total != nil {
		shownRows = append(slices.Clip(shownRows), *report.Total)
	}
	var own, earlier []render.ColumnOf[R]
	for _, c := range columns {
		cellBefore := func(r *R) render.Cell {
			if r.Before == nil {
				return render.Cell{}
			}
			return c.Cell(r.Before)
		}
		column := render.ColumnOf[R]{Column: c.Column, Cell: func(r *R) render.Cell { return c.Cell(&r.Row) }}
		if c.Title != "" && !c.Key && c.Kind.IsNumber() && c.Kind != render.Share {
			// Programs get the column as it is, and so do not pay for the changes.
			own = append(own, withChange(column.ForPeople(), shownRows, cellBefore))
			column = column.ForPrograms()
		}
		own = append(own, column)
		if c.Name != "" {
			before := render.NewColumn(c.Name, "", c.Kind, cellBefore)
			before.Parent = "before"
			earlier = append(earlier, before)
		}
	}
	return append(own, earlier...)
}

// withChange returns a column of numbers in which each is followed, for people, by its change from an earlier value.
func withChange[Row any](column render.ColumnOf[Row], rows []Row, before func(*Row) render.Cell) render.ColumnOf[Row] {
	plainCell := column.Cell
	change := func(r *Row) string { return describeChange(column.Kind, plainCell(r), before(r)) }
	// The changes are padded to one width, so that the numbers before them stay aligned.
	width := sync.OnceValue(func() (widest int) {
		for i := range rows {
			widest = max(widest, utf8.RuneCountInString(change(&rows[i])))
		}
		return widest
	})
	column.Cell = func(r *Row) render.Cell {
		cell := plainCell(r)
		if width() > 0 {
			cell.After = fmt.Sprintf("%-1s%*s", cell.After, width(), change(r))
		}
		return cell
	}
	return column
}

// describeChange returns "+12%", "-94%" or "31x". It is empty if either value is
// unknown or only a bound, or the earlier one is zero.
func describeChange(kind render.Kind, now, before render.Cell) string {
	number := func(cell render.Cell) float64 {
		switch kind {
		case render.Count:
			return float64(cell.Int)
		case render.Money:
			amount, _ := strconv.ParseFloat(cell.Text, 64) // an unknown amount is 0
			return amount
		}
		return cell.Float
	}
	if !now.Known || !before.Known || now.Before+before.Before != "" || number(before) == 0 {
		return ""
	}
	factor := number(now) / number(before)
	percent := math.Round(100 * (factor - 1))
	switch {
	case factor >= 10:
		return plain.Int(int64(math.Round(factor))) + "x"
	case percent == 0:
		return "0%"
	case percent == -100 && factor > 0:
		return "-99%"
	}
	return fmt.Sprintf("%+.0f%%", percent)
}
