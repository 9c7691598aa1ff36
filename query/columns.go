package query

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// column takes one cell from a row.
type column[Row any] struct {
	render.Column
	cell func(*Row) render.Cell
}

func newColumn[Row any](name, title string, kind render.Kind, cell func(*Row) render.Cell) column[Row] {
	return column[Row]{render.Column{Name: name, Title: title, Kind: kind}, cell}
}

func (c column[Row]) key() column[Row] {
	c.Key = true
	return c
}

func (c column[Row]) breaking() column[Row] {
	c.Break = true
	return c
}

// textColumn shows an empty text as unknown.
func textColumn[Row any](name, title string, get func(*Row) string) column[Row] {
	return newColumn(name, title, render.Text, func(r *Row) render.Cell { return render.Cell{Known: get(r) != "", Text: get(r)} })
}

func proseColumn[Row any](name, title string, get func(*Row) string) column[Row] {
	c := textColumn(name, title, get)
	c.Kind = render.Prose
	return c
}

func timeColumn[Row any](name, title string, get func(*Row) time.Time) column[Row] {
	return newColumn(name, title, render.Time, func(r *Row) render.Cell { return render.Cell{Known: !get(r).IsZero(), Time: get(r)} })
}

func countColumn[Row any](name, title string, get func(*Row) *int64) column[Row] {
	return newColumn(name, title, render.Count, func(r *Row) render.Cell {
		if count := get(r); count != nil {
			return render.Cell{Known: true, Int: *count}
		}
		return render.Cell{}
	})
}

func floatColumn[Row any](name, title string, kind render.Kind, get func(*Row) *float64) column[Row] {
	return newColumn(name, title, kind, func(r *Row) render.Cell { return floatCell(get(r)) })
}

func floatCell(value *float64) render.Cell {
	if value == nil {
		return render.Cell{}
	}
	return render.Cell{Known: true, Float: *value}
}

func coverageColumn[Row any](get func(*Row) *float64) column[Row] {
	return newColumn("coverage", "Coverage", render.Share, func(r *Row) render.Cell {
		cell := floatCell(get(r))
		cell.Flagged = cell.Known && cell.Float < 0.99
		return cell
	})
}

// grouped is a row that has a Group, and a bar when it is one of several periods.
type grouped interface {
	group() Group
	bar() bar
}

func (g Group) group() Group { return g }

// bar is a row's length in a chart. Only bars of one scale are compared.
type bar struct {
	length float64
	scale  string
	isGap  bool
}

// charted is embedded in rows to give them a bar.
type charted struct{ chart bar }

func (c charted) bar() bar { return c.chart }

func (r *row) charted(length *float64) charted {
	if length == nil {
		return charted{bar{isGap: true}}
	}
	return charted{bar{length: *length, isGap: r.isGap()}}
}

// addBars puts a chart after the column of a name, in a report by period.
func addBars[Row grouped](report *Report[Row], r Request, after, title string) {
	if !r.hasPeriods() {
		return
	}
	rows := report.Rows
	longest := sync.OnceValue(func() map[string]float64 { // only a table asks
		longest := map[string]float64{}
		for _, row := range rows {
			longest[row.bar().scale] = max(longest[row.bar().scale], row.bar().length)
		}
		return longest
	})
	at := slices.IndexFunc(report.columns, func(c column[Row]) bool { return c.Name == after })
	report.columns = slices.Insert(report.columns, at+1, newColumn("", title, render.Bar, func(row *Row) render.Cell {
		b := (*row).bar()
		if b.length == 0 {
			return render.Cell{Known: !b.isGap}
		}
		return render.Cell{Known: true, Float: b.length / longest()[b.scale]}
	}))
}

func groupColumns[Row grouped](r Request) []column[Row] {
	columns := []column[Row]{
		timeColumn("period_start", "", func(row *Row) time.Time { return (*row).group().PeriodStart }),
		timeColumn("period_end", "", func(row *Row) time.Time { return (*row).group().PeriodEnd }),
	}
	if r.hasPeriods() {
		title, layout := periodLabel(r)
		columns = append(columns, textColumn("", title, func(row *Row) string {
			start := (*row).group().PeriodStart
			if calendar.IsRepeat(start) {
				return start.Format(layout + " MST")
			}
			return start.Format(layout)
		}).key())
	}
	for _, d := range r.names() {
		title := strings.ToUpper(string(d[:1])) + string(d[1:])
		columns = append(columns, textColumn(string(d), title, func(row *Row) string { return new((*row).group()).name(d) }).key())
	}
	return columns
}

func periodLabel(r Request) (title, layout string) {
	switch r.unit() {
	case calendar.Hour:
		return "Hour", "Jan 02 15:04"
	case calendar.Day:
		return "Day", "Mon " + time.DateOnly
	case calendar.Week:
		return "Week from", time.DateOnly
	case calendar.Month:
		return "Month", "2006-01"
	}
	if r.Step%time.Minute != 0 {
		return "From", "Jan 02 15:04:05"
	}
	if r.Step >= 24*time.Hour {
		return "From", minuteLayout
	}
	return "From", "Jan 02 15:04"
}

func scaled(value *float64, factor float64) *float64 {
	if value == nil {
		return nil
	}
	return new(*value * factor)
}

// known turns a stored figure into one that may be nil.
func known(value int64) *int64 {
	if value == store.Unknown {
		return nil
	}
	return &value
}

// knownPer is known for a figure that is stored in a smaller unit.
func knownPer(value int64, units float64) *float64 {
	if value == store.Unknown {
		return nil
	}
	return new(float64(value) / units)
}

func forPeople[Row any](c column[Row]) column[Row] {
	c.Name = ""
	return c
}

func forPrograms[Row any](c column[Row]) column[Row] {
	c.Title = ""
	return c
}
