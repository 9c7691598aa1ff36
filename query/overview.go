package query

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/screen"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// OverviewRow is a row of [Overview].
type OverviewRow struct {
	// Period is "today", "yesterday", "this_month", "last_month" or "all_time".
	Period string
	UsageRow
}

// OverviewReport is a report that people see as one screen, in place of a table.
type OverviewReport struct {
	*Report[OverviewRow]
	screen screen.Screen
}

// WriteScreen writes the overview for a terminal.
func (r *OverviewReport) WriteScreen(w io.Writer, style Style) error {
	afterNews := r.notes[len(r.screen.News):]
	r.screen.Notes = notes.Texts(afterNews)
	if style.FewNotes && r.screen.HasUsage() {
		r.screen.Notes = notes.Weighty(afterNews, style.forRendering().Style)
	}
	return r.screen.Write(w, style.forRendering())
}

// Overview gives the usage of five fixed periods. Its notes begin with the past week's
// outages, slower runs and incidents. The request's window and grouping play no part.
func Overview(ctx context.Context, db store.DB, r Request) (*OverviewReport, error) {
	r.Since, r.Until = time.Time{}, time.Time{}
	r.By = []Dimension{None}
	r.Step = 0
	return view(ctx, db, r, (*scope).overview)
}

func (s *scope) overview() (*OverviewReport, error) {
	allTime, err := s.aggregate(usageSpec())
	if err != nil {
		return nil, err
	}
	report := &OverviewReport{Report: newReport(s, "Overview", overviewColumns(allTime))}
	report.Warnings = slices.Concat(report.Warnings, notes.Unpriced(allTime), fullPriceWarnings(s.request.Prices, &allTime.Total))
	if err := s.addPeriods(report, allTime); err != nil {
		return nil, err
	}
	if report.screen.Models, err = s.recentModels(); err != nil {
		return nil, err
	}
	if report.screen.Recording, err = s.describeRecording(); err != nil {
		return nil, err
	}
	const mostNamedUsers = 3
	users, err := s.between(s.midnightMs(screen.Days-1), s.UntilMs).userShares(mostNamedUsers)
	if err != nil {
		return nil, err
	}
	report.screen.Users = users[""]
	news, err := s.news()
	if err != nil {
		return nil, err
	}
	report.addNotes(notes.ForTable(allTime)...)
	report.addOpening(allTime)
	report.screen.News = notes.Texts(news)
	report.setNotes(slices.Concat(news, report.notes))
	return report, nil
}

// overviewColumns returns the period's name, and then the columns of [Usage].
func overviewColumns(table *aggregate.Table) []render.ColumnOf[OverviewRow] {
	columns := []render.ColumnOf[OverviewRow]{render.TextColumn("period", "Period", func(r *OverviewRow) string { return r.Period }).AsKey()}
	for _, c := range append(groupColumns[UsageRow](Request{By: []Dimension{None}}), usageColumns(table)...) {
		columns = append(columns, render.ColumnOf[OverviewRow]{Column: c.Column, Cell: func(r *OverviewRow) render.Cell { return c.Cell(&r.UsageRow) }})
	}
	return columns
}

// midnightMs returns the start of the day that lies so many days before today.
func (s *scope) midnightMs(daysAgo int) int64 {
	year, month, day := s.Time(s.NowMs).Date()
	return calendar.Midnight(year, month, day-daysAgo, s.Zone).UnixMilli()
}

// addPeriods adds the five rows. Each is worked out as [Usage] would for its window, so the two agree.
func (s *scope) addPeriods(report *OverviewReport, allTime *aggregate.Table) (err error) {
	year, month, _ := s.Time(s.NowMs).Date()
	thisMonthMs := calendar.Midnight(year, month, 1, s.Zone).UnixMilli()
	lastMonthMs := calendar.Midnight(year, month-1, 1, s.Zone).UnixMilli()
	for _, period := range []struct {
		name, label string
		scope       *scope
	}{
		{"today", "Today", s.between(s.midnightMs(0), s.UntilMs)},
		{"yesterday", "Yesterday", s.between(s.midnightMs(1), s.midnightMs(0))},
		{"this_month", "This month", s.between(thisMonthMs, s.UntilMs)},
		{"last_month", "Last month", s.between(lastMonthMs, thisMonthMs)},
		{"all_time", "All time", s},
	} {
		table := allTime
		if period.scope != s {
			if table, err = period.scope.aggregate(usageSpec()); err != nil {
				return err
			}
		}
		report.Rows = append(report.Rows, OverviewRow{period.name, newUsageRow(s.groupOf(&table.Total), &table.Total, table)})
		report.screen.Periods = append(report.screen.Periods, screen.Period{Label: period.label, Row: &table.Total})
	}
	report.screen.Currency = s.request.Billing.Currency
	for _, api := range s.request.APIs {
		report.screen.APIs = append(report.screen.APIs, screen.API(api))
	}
	return nil
}

// recentModels returns the models that served tokens in the screen's days, the busiest first.
func (s *scope) recentModels() (models []screen.Model, _ error) {
	var cutsMs []int64
	for daysAgo := screen.Days - 1; daysAgo >= 0; daysAgo-- {
		cutsMs = append(cutsMs, s.midnightMs(daysAgo))
	}
	fields := tally.TokenFields() | store.Fields(store.DecodeMs, store.ContextTokens, store.OverContext)
	table, err := s.between(cutsMs[0], s.UntilMs).by(Model).aggregate(aggregate.Spec{Fields: fields})
	if err != nil {
		return nil, err
	}
	activity, err := table.Activity(append(cutsMs, s.UntilMs))
	if err != nil {
		return nil, err
	}
	for _, row := range table.Rows {
		if row.Tokens() > 0 {
			models = append(models, screen.Model{Row: row, Days: activity[*row.Key]})
		}
	}
	slices.SortStableFunc(models, func(a, b screen.Model) int { return cmp.Compare(b.Tokens(), a.Tokens()) })
	return models, nil
}
