package query

import (
	"slices"
	"sync"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// Group says what a row is about. A name that rows are not grouped by is empty,
// as is the Owner of what has none.
type Group struct {
	// The period is clipped to the window.
	PeriodStart, PeriodEnd time.Time
	Owner, Target, Model   string
	// User and Team are "(unattributed)" for the tokens that no gateway accounts for.
	Team, User string
	// Price is empty unless rows are grouped by [ByPrice].
	Price Rates
}

// Rates are the Prompt, Cached, Generation and Hour of a [Price] as exact decimals. Each is empty where there is none.
type Rates = billing.Rates

func (s *scope) groupOf(r *aggregate.Row) Group {
	return Group{
		PeriodStart: s.Time(r.Period.FromMs), PeriodEnd: s.Time(r.Period.UntilMs),
		Owner: r.Owner, Team: r.Team, User: r.User, Target: r.Target, Model: r.Model, Price: r.Price,
	}
}

func (g Group) key() aggregate.Key {
	return aggregate.Key{Owner: g.Owner, Team: g.Team, User: g.User, Target: g.Target, Model: g.Model, Price: g.Price}
}

// grouped is a row that has a Group, and a bar when it is one of several periods.
type grouped interface {
	group() Group
	bar() bar
}

func (g Group) group() Group { return g }

// groupedReport makes a report with a row for each of the table's, a total, and the notes that all such reports have.
func groupedReport[Row grouped](
	s *scope, table *aggregate.Table, title string, makeRow func(Group, *aggregate.Row) Row, columns ...render.ColumnOf[Row],
) *Report[Row] {
	report := newReport(s, title, append(groupColumns[Row](s.request), columns...))
	report.Rows = slices.Grow(report.Rows, len(table.Rows))
	for _, r := range table.Rows {
		if r.IsRead() {
			report.Rows = append(report.Rows, makeRow(s.groupOf(r), r))
		}
	}
	report.Total = new(makeRow(s.groupOf(&table.Total), &table.Total))
	if table.Spec.Grouping.Has(aggregate.ByOwner) {
		report.Warnings = append(report.Warnings, notes.Unowned(table)...)
	}
	if table.Spec.Cost {
		report.Warnings = append(report.Warnings, fullPriceWarnings(s.request.Prices, &table.Total)...)
	}
	if table.Spec.Fields.Has(store.GenerationTokens) {
		report.estimatedInRows = table.EstimatedInRows()
		report.allTokens = table.Total.Tokens()
	}
	report.setNotes(notes.ForTable(table))
	return report
}

// fullPriceWarnings warns of a price for one question that charges cached tokens in full, since API providers seldom do.
func fullPriceWarnings(prices []Price, total *aggregate.Row) []string {
	cachedTokens := total.Counts.Of(store.CachedTokens)
	if cachedTokens == 0 || !slices.ContainsFunc(prices, func(p Price) bool { return p.Prompt != nil && p.Cached == nil }) {
		return nil
	}
	return []string{"the price has no cached=, so the full prompt price is charged for " + plain.Count(cachedTokens, "cached token")}
}

// groupColumns returns the columns that say what a row is about.
func groupColumns[Row grouped](r Request) (columns []render.ColumnOf[Row]) {
	for _, c := range columnsOfGroup(r) {
		columns = append(columns, render.ColumnOf[Row]{Column: c.Column, Cell: func(row *Row) render.Cell { return c.cell((*row).group()) }})
	}
	return columns
}

// groupColumn is a column whose cell depends only on a row's group.
type groupColumn struct {
	render.Column
	cell func(Group) render.Cell
}

func columnsOfGroup(r Request) []groupColumn {
	columns := []groupColumn{
		{render.Column{Name: "period_start", Kind: render.Time}, func(g Group) render.Cell { return render.TimeCell(g.PeriodStart) }},
		{render.Column{Name: "period_end", Kind: render.Time}, func(g Group) render.Cell { return render.TimeCell(g.PeriodEnd) }},
	}
	grouping := r.grouping()
	if grouping.HasPeriods() {
		title, layout := periodLabel(grouping.Unit, r.Step)
		columns = append(columns, groupColumn{render.Column{Title: title, Kind: render.Text, Key: true}, func(g Group) render.Cell {
			if calendar.IsRepeat(g.PeriodStart) {
				return render.TextCell(g.PeriodStart.Format(layout + " MST"))
			}
			return render.TextCell(g.PeriodStart.Format(layout))
		}})
	}
	for _, dimension := range grouping.Keys {
		for _, label := range dimension.Labels {
			column := render.Column{Name: label.Name, Title: label.Title, Kind: render.Text, Key: true}
			if label.IsAmount {
				column.Kind = render.Price
			}
			columns = append(columns, groupColumn{column, func(g Group) render.Cell { return render.TextCell(label.Text(g.key())) }})
		}
	}
	return columns
}

func periodLabel(unit calendar.Unit, step time.Duration) (title, layout string) {
	switch {
	case unit == calendar.Hour:
		return "Hour", "Jan 02 15:04"
	case unit == calendar.Day:
		return "Day", "Mon " + time.DateOnly
	case unit == calendar.Week:
		return "Week from", time.DateOnly
	case unit == calendar.Month:
		return "Month", "2006-01"
	case step%time.Minute != 0:
		return "From", "Jan 02 15:04:05"
	case step >= 24*time.Hour:
		return "From", notes.MinuteLayout
	}
	return "From", "Jan 02 15:04"
}

// bar is a row's length in a chart. Only bars of one scale are compared.
type bar struct {
	length float64
	scale  string
	isGap  bool
}

// charted is embedded in rows to give them a bar.
type charted struct{ chart bar }

func (c charted) bar() bar { return c.chart }

// chartOf returns a row's bar, which is a gap if its length is unknown.
func chartOf(r *aggregate.Row, length *float64) charted {
	if length == nil {
		return charted{bar{isGap: true}}
	}
	return charted{bar{length: *length, isGap: r.IsGap()}}
}

// addBars puts a chart after the column of a name, in a report by period.
func addBars[Row grouped](report *Report[Row], r Request, after, title string) {
	if !r.grouping().HasPeriods() {
		return
	}
	rows := report.Rows
	// Only a table has bars, so the other formats never pay for this.
	longestByScale := sync.OnceValue(func() map[string]float64 {
		longest := map[string]float64{}
		for _, row := range rows {
			longest[row.bar().scale] = max(longest[row.bar().scale], row.bar().length)
		}
		return longest
	})
	column := render.NewColumn("", title, render.Bar, func(row *Row) render.Cell {
		b := (*row).bar()
		if b.length == 0 {
			return render.Cell{Known: !b.isGap}
		}
		return render.Cell{Known: true, Float: b.length / longestByScale()[b.scale]}
	})
	at := slices.IndexFunc(report.columns, func(c render.ColumnOf[Row]) bool { return c.Name == after })
	report.columns = slices.Insert(report.columns, at+1, column)
}
