package query_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

func TestHourlyPrice_IsChargedForCoveredTimeAndDividedAmongModels(t *testing.T) {
	s := newSite(t)
	// The router is down from 12:00 to 12:30, and unobserved from 13:00 to 13:30.
	s.plant(store.Target{Name: "hub"}, []store.Interval{
		served("big", "10:00", "12:00", 2_000_000), served("big", "12:30", "14:00", 0), served("small", "11:00", "12:00", 0),
	}, eventOf(store.Uncovered, "13:00", "13:30"))
	// Three replicas are up for an hour, and then one for half of the next.
	s.plant(store.Target{Name: "pool"}, []store.Interval{
		with(served("qwen", "10:00", "11:00", 1_000_000), store.UpMs, 3*time.Hour.Milliseconds()),
		with(served("qwen", "11:00", "12:00", 0), store.UpMs, time.Hour.Milliseconds()/2),
	})
	request := s.between("10:00", "14:00")
	request.Billing.Prices = []query.Price{
		{Hour: priceOf("7.20")}, {Match: query.Match{Target: "pool"}, Hour: priceOf("1"), Prompt: priceOf("0.5"), Generation: priceOf("0")},
	}
	wantRows(s, query.Usage, request, `
		model up_hours cost cost_per_million_tokens
		big   2.5      18   9
		small 0.5      3.6  null
		qwen  3.5      4    4`)
	request.Models = []string{"small"}
	wantRows(s, query.Usage, request, "cost\n3.6")
}

func TestHourlyPrice_LeavesTheColumnsOfEarlierBillsAlone(t *testing.T) {
	s := newMillion(t)
	request := s.between("10:00", "11:00")
	request.Billing.Prices = []query.Price{{Match: query.Match{From: timeOfDay("11:00")}, Hour: priceOf("1")}}
	if csv := csvOf(s, query.Usage, request); strings.Contains(csv, "up_hours") {
		t.Error(csv)
	}
}

func TestByPrice_SplitsRowsInTheOrderInWhichPricesBegan(t *testing.T) {
	s := newMillion(t)
	request := s.between("10:00", "11:00", query.ByPrice)
	request.Billing.Prices = []query.Price{
		{Prompt: priceOf("9"), Generation: priceOf("0")},
		{Match: query.Match{From: timeOfDay("10:15")}, Prompt: priceOf("0.125"), Cached: priceOf("0"), Generation: priceOf("0"), Hour: priceOf("4")},
	}
	wantRows(s, query.Usage, request, `
		prompt_price cached_price generation_price hour_price prompt_tokens cost
		9            9            0                null       250000        2.25
		0.125        0            0                4          750000        3.075`)
}

func TestForecast_ExtendsEachTargetsOwnPace(t *testing.T) {
	s := newSite(t)
	s.plant(store.Target{Name: "gone", Retired: true}, []store.Interval{served("gemma", "00:00", "06:00", 500)})
	s.plant(store.Target{Name: "brain"}, []store.Interval{served("qwen", "00:00", "12:00", 1_000_000)})
	request := query.Request{Now: s.clock.Now(), Zone: time.UTC}
	request.Billing.Prices = []query.Price{{Prompt: priceOf("2"), Generation: priceOf("2")}}
	request.Since = time.Date(2026, time.November, 1, 0, 0, 0, 0, time.UTC)
	request.Until = request.Since.AddDate(0, 1, 0)

	// brain has 29 days, of which half a day has passed.
	report := reportOf(s, query.Usage, request)
	s.wantLine([]string{textOf(s, report, query.JSON, query.Style{})}, `"forecast": {"prompt_tokens": 58000500, "generation_tokens": 0, "cost": "116.001"}`)
	s.wantLine(report.Notes, "58,000,500 prompt and 0 generated tokens, 116.00 USD")
	request.Now = request.Until
	if forecast := reportOf(s, query.Usage, request).Forecast; forecast != nil {
		t.Errorf("a month that has ended has the forecast %+v", forecast)
	}
}

func TestForecast_TakesThePaceSinceTheLastChangeOfOwnerOrPrice(t *testing.T) {
	s := newSite(t)
	s.plant(store.Target{Name: "brain"}, []store.Interval{served("qwen", "00:00", "12:00", 1200)})
	fromSix := query.Match{From: timeOfDay("06:00")}
	request := query.Request{Now: s.clock.Now(), Zone: time.UTC}
	request.Billing.Prices = []query.Price{{Hour: priceOf("1")}, {Match: fromSix, Hour: priceOf("10")}}
	request.Billing.Owners = []query.Ownership{{Name: "old"}, {Match: fromSix, Name: "new"}}
	request.Since = time.Date(2026, time.November, 1, 0, 0, 0, 0, time.UTC)
	request.Until = request.Since.AddDate(0, 1, 0)

	// The month has 690 hours after the change.
	for owner, want := range map[string]string{"old": "600 tokens cost 6", "new": "69000 tokens cost 6900"} {
		request.Owners = []string{owner}
		forecast := reportOf(s, query.Usage, request).Forecast
		if got := fmt.Sprint(forecast.PromptTokens, " tokens cost ", forecast.Cost); got != want {
			t.Errorf("%s: %s, want %s", owner, got, want)
		}
	}
}
