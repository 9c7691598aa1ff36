package query

import (
	"fmt"
	"math"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// Forecast is what a running month will come to if each target keeps its pace so far.
type Forecast struct {
	PromptTokens, GenerationTokens int64
	// Cost is nil if the cost so far is unknown.
	Cost *decimal.Decimal
}

// shortestPaceMs is how long a target must have been recorded to have a pace. A few readings say nothing of a month.
const shortestPaceMs = int64(time.Hour / time.Millisecond)

// isRunningMonth reports whether the window is exactly the calendar month that holds the present.
func (s *scope) isRunningMonth() bool {
	year, month, _ := s.Time(s.NowMs).Date()
	return s.SinceMs == calendar.Midnight(year, month, 1, s.Zone).UnixMilli() &&
		s.UntilMs == calendar.Midnight(year, month+1, 1, s.Zone).UnixMilli()
}

// addForecast gives a report of a running month its forecast, once some target has a pace.
func (s *scope) addForecast(report *Report[UsageRow]) error {
	if !s.isRunningMonth() {
		return nil
	}
	table, err := s.withoutPeriods(Target).aggregate(usageSpec())
	if err != nil {
		return err
	}
	var forecast Forecast
	var cost decimal.Decimal
	var longestMs int64
	for i, row := range table.Rows {
		// Rows and targets are both in order of name.
		target := table.Targets[i].Target
		// Time in which a server was off counts too, or its hours and tokens would be forecast for that time as well.
		elapsed := s.Window().Within(timerange.Range{FromMs: target.Span().FirstAttemptMs, UntilMs: target.Span().LastAttemptMs})
		growth := 1.0
		if elapsed.Ms() >= shortestPaceMs && !target.Retired {
			growth = float64(s.UntilMs-elapsed.FromMs) / float64(elapsed.Ms())
		}
		longestMs = max(longestMs, elapsed.Ms())
		generated := row.Counts.Of(store.GenerationTokens)
		forecast.PromptTokens += int64(math.Round(growth * float64(row.Tokens()-generated)))
		forecast.GenerationTokens += int64(math.Round(growth * float64(generated)))
		if soFar := row.Cost(); soFar != nil {
			cost = cost.Add(soFar.Mul(decimal.NewFromFloat(growth)))
		}
	}
	if longestMs < shortestPaceMs {
		return nil
	}
	if table.Total.Cost() != nil {
		const decimals = 6
		forecast.Cost = new(cost.Round(decimals))
	}
	report.Forecast = &forecast
	report.addNotes(forecast.note(table, time.Duration(longestMs)*time.Millisecond))
	return nil
}

func (f *Forecast) note(table *aggregate.Table, basis time.Duration) notes.Note {
	message := fmt.Sprintf("forecast for the month, at the pace of its %s so far: %s",
		plain.Duration(basis), notes.Counts(f.PromptTokens, f.GenerationTokens, store.Unknown))
	if f.Cost != nil {
		message += ", " + render.Human(render.Money, render.Cell{Known: true, Text: f.Cost.String()}, render.Style{}) + " " + table.Currency
	}
	return notes.New(notes.Forecast, nil, message)
}

func (f *Forecast) sheet() *render.Sheet {
	return render.SheetOf([]Forecast{*f}, nil, []render.ColumnOf[Forecast]{
		render.CountColumn("prompt_tokens", "", func(f *Forecast) *int64 { return &f.PromptTokens }),
		render.CountColumn("generation_tokens", "", func(f *Forecast) *int64 { return &f.GenerationTokens }),
		render.MoneyColumn("cost", "", func(f *Forecast) *decimal.Decimal { return f.Cost }),
	})
}
