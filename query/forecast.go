package query

import (
	"fmt"
	"math"
	"slices"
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
	month, err := s.withoutPeriods(Target).aggregate(usageSpec())
	if err != nil {
		return err
	}
	recent := s.withoutPeriods(Target)
	recent.SinceMs = s.paceFromMs()
	pace := month
	if recent.SinceMs != s.SinceMs {
		if pace, err = recent.aggregate(usageSpec()); err != nil {
			return err
		}
	}

	forecast := Forecast{Cost: month.Total.Cost()}
	forecast.addTokens(&month.Total, 1)
	var longestMs int64
	for _, part := range month.Targets {
		target := part.Target
		// Time in which a server was off counts too, or its hours and tokens would be forecast for that time as well.
		elapsed := recent.Window().Within(timerange.Range{FromMs: target.Span().FirstAttemptMs, UntilMs: target.Span().LastAttemptMs})
		longestMs = max(longestMs, elapsed.Ms())
		at := slices.IndexFunc(pace.Rows, func(row *aggregate.Row) bool { return row.Target == target.Name })
		if at < 0 || elapsed.Ms() < shortestPaceMs || target.Retired {
			continue
		}
		row := pace.Rows[at]
		timesAgain := float64(s.UntilMs-elapsed.UntilMs) / float64(elapsed.Ms())
		forecast.addTokens(row, timesAgain)
		if soFar := row.Cost(); soFar != nil && forecast.Cost != nil {
			forecast.Cost = new(forecast.Cost.Add(soFar.Mul(decimal.NewFromFloat(timesAgain))))
		}
	}
	if longestMs < shortestPaceMs {
		return nil
	}
	if forecast.Cost != nil {
		const decimals = 6
		forecast.Cost = new(forecast.Cost.Round(decimals))
	}
	report.Forecast = &forecast
	report.addNotes(forecast.note(month, time.Duration(longestMs)*time.Millisecond))
	return nil
}

// paceFromMs returns the start of the time that the pace is taken from: the latest change
// of a price or an owner, or else the month's start. What came before a change does not go on.
func (s *scope) paceFromMs() int64 {
	changesMs := s.Billing.ChangesMs(timerange.Range{FromMs: s.SinceMs, UntilMs: min(s.NowMs, s.Attempts.LastAttemptMs) - shortestPaceMs})
	return slices.Max(append(changesMs, s.SinceMs))
}

// addTokens adds a multiple of a row's tokens.
func (f *Forecast) addTokens(row *aggregate.Row, factor float64) {
	generated := row.Counts.Of(store.GenerationTokens)
	f.PromptTokens += int64(math.Round(factor * float64(row.Tokens()-generated)))
	f.GenerationTokens += int64(math.Round(factor * float64(generated)))
}

func (f *Forecast) note(table *aggregate.Table, basis time.Duration) notes.Note {
	message := fmt.Sprintf("forecast for the month, at the pace of the last %s: %s",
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
