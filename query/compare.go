package query

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"strconv"
	"sync"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
)

// GroupedRow is the row of any report that is not a list.
type GroupedRow interface{ grouped }

// Compare returns a report that is written with the rows of an earlier one beside its own.
// Both come from the same function, with the same grouping, and not from [InBatches].
// A period is paired with the one that lies as far into the earlier window.
func Compare[Row GroupedRow](now, before *Report[Row]) *Report[Row] {
	report := new(*now)
	earlier := newEarlierRows(before, now.Since.Sub(before.Since))
	pairs := map[*Row]*Row{}
	for i, row := range now.Rows {
		pairs[&now.Rows[i]] = earlier.match(row)
	}
	if now.Total != nil && len(before.Rows) > 0 {
		pairs[now.Total] = before.Total
	}
	report.columns = comparedColumns(now.columns, pairs)

	window := describeWindow(before.Since, before.Until)
	if len(before.Rows) == 0 {
		report.addNotes(notes.New(notes.Comparison, nil, "there is nothing to compare with in "+window))
		return report
	}
	report.addNotes(notes.New(notes.Comparison, nil, "changes are against "+window))
	if now.isRunning {
		report.addNotes(notes.New(notes.Comparison, nil, "this window has not ended, so its sums are not complete"))
	}
	if unmatched := len(before.Rows) - len(earlier.matched); unmatched > 0 {
		report.addNotes(notes.New(notes.Comparison, nil, "not shown: "+plain.Count(unmatched, "row")+" of that window with no counterpart in this one"))
	}
	for _, note := range before.notes {
		if note.Kind == problem.Unobserved || note.BearsOnBill() {
			report.addNotes(notes.New(notes.Comparison, note.Targets, "in that window: "+note.Message))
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
	if !arePeriodsComparable(group, (*candidates[at]).group()) {
		return nil
	}
	e.matched[candidates[at]] = true
	return candidates[at]
}

// arePeriodsComparable reports whether two periods are different ones of about the same length, as
// any two months are. A whole day beside a part of one would show a change where there is none.
func arePeriodsComparable(now, before Group) bool {
	length := now.PeriodEnd.Sub(now.PeriodStart)
	difference := length - before.PeriodEnd.Sub(before.PeriodStart)
	return before.PeriodStart.Before(now.PeriodStart) && difference.Abs() <= length/8
}

// comparedColumns gives people each figure with its change, and programs every column twice.
// pairs leads from each row to the earlier one, or to nil.
func comparedColumns[Row any](columns []render.ColumnOf[Row], pairs map[*Row]*Row) []render.ColumnOf[Row] {
	rows := slices.Collect(maps.Keys(pairs))
	currencyAt := slices.IndexFunc(columns, func(c render.ColumnOf[Row]) bool { return c.Name == "currency" })
	var own, earlier []render.ColumnOf[Row]
	for _, column := range columns {
		cell := column.Cell
		before := column.ForPrograms()
		before.Parent = "before"
		before.Break = false
		before.Cell = func(r *Row) render.Cell {
			if pairs[r] == nil {
				return render.Cell{}
			}
			return cell(pairs[r])
		}
		if column.Name != "" {
			earlier = append(earlier, before)
		}
		if column.Title != "" && !column.Key && column.Kind.IsNumber() && column.Kind != render.Share {
			// Programs get the column as it is, and so do not pay for the changes.
			own = append(own, withChange(column.ForPeople(), rows, func(r *Row) render.Cell {
				if column.Kind == render.Money && pairs[r] != nil && columns[currencyAt].Cell(r).Text != columns[currencyAt].Cell(pairs[r]).Text {
					return render.Cell{} // amounts in two currencies have no change
				}
				return before.Cell(r)
			}))
			column = column.ForPrograms()
			column.Break = false
		}
		own = append(own, column)
	}
	return append(own, earlier...)
}

// withChange returns a column of numbers in which each is followed, for people, by its change from an earlier value.
func withChange[Row any](column render.ColumnOf[Row], rows []*Row, before func(*Row) render.Cell) render.ColumnOf[Row] {
	plainCell := column.Cell
	change := func(r *Row) string { return describeChange(column.Kind, plainCell(r), before(r)) }
	// The changes are padded to one width, so that the numbers before them stay aligned.
	width := sync.OnceValue(func() (widest int) {
		for _, row := range rows {
			widest = max(widest, len(change(row)))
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
