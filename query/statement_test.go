package query_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

func statementsOf(s *site, r query.Request, owners ...string) []pagePart {
	r.Owners = owners
	r.Statements = true
	return writePage(s.t, s.db, r).all(`<article class="cover">(.*?)</article>`)
}

func TestStatement_ShowsEachLineAndWhetherTheMonthIsClosed(t *testing.T) {
	s := newMillion(t)
	request := s.between("10:00", "11:00")
	request.Billing = query.Billing{
		Currency: "EUR",
		Prices: []query.Price{
			{Prompt: priceOf("2"), Cached: priceOf("0.125"), Generation: priceOf("10")},
			{Match: query.Match{From: timeOfDay("10:30")}, Hour: priceOf("1.8")},
		},
		Owners: []query.Ownership{{Name: "<b>robotics", Share: priceOf("0.4")}, {Name: "vision", Share: priceOf("0.6")}},
	}
	// Its exact cost is 0.885, but the other team loses more by rounding down, and so gets the last cent.
	statement := statementsOf(s, request, "*robotics")[0]
	pageHas(t, "heading", statement.texts(`<h1>(.*?)<span>`), "Statement for <b>robotics")
	pageHas(t, "figures", statement.figures(),
		"Total 0.88 EUR for 440,000 tokens", "The month is open usage is final, but prices and owners can still change")
	pageHas(t, "lines", statement.rows(),
		"qwen on brain Uncached prompt tokens 400,000 40.0% 160,000 2.00 per 1M 0.32",
		"Cached prompt tokens 100,000 40.0% 40,000 0.125 per 1M 0.00",
		"Generated tokens 50,000 40.0% 20,000 10.00 per 1M 0.20",
		"Hours up from 2 Nov 0.500 40.0% 0.200 1.80 an hour 0.36",
		"Total 0.88")

	request.Models = []string{"qwen"}
	s.wantLine(statementsOf(s, request, "vision")[0].figures(), "This is no bill")
	request.Billing.Prices = []query.Price{{Prompt: priceOf("2")}}
	s.wantLine(statementsOf(s, request, "vision")[0].figures(), "Total unknown")
	request.Billing.Prices = nil
	if got := statementsOf(s, request, "vision"); got != nil {
		t.Errorf("with no prices there is a statement: %s", got)
	}
}

func TestStatement_OfManyServersHasALineForEachPrice(t *testing.T) {
	s := newSite(t)
	for i := range 41 {
		s.plant(store.Target{Name: fmt.Sprint("gpu", i)}, []store.Interval{served("qwen", "10:00", "11:00", 1000)})
	}
	request := s.between("10:00", "11:00")
	request.Now = timeOfDay("12:00")
	request.Billing = query.Billing{Prices: []query.Price{{Hour: priceOf("1")}}, Owners: []query.Ownership{{Name: "lab"}}}
	pageHas(t, "lines", statementsOf(s, request, "lab")[0].rows(), "qwen on 41 servers Hours up 41.000 100% 41.000 1.00 an hour 41.00")
}

func TestStatements_AddUpInCents(t *testing.T) {
	s := newSite(t)
	since := time.Date(2026, 10, 1, 0, 0, 0, 0, time.UTC)
	from := since.AddDate(0, 0, -2)
	plantFleet(s, from)
	seeded.Check(t, func(t *rapid.T) {
		month := query.Request{Since: since, Until: since.AddDate(0, 1, 0), Now: s.clock.Now(), Zone: time.UTC, Billing: drawBilling(t, from)}
		month.By = []query.Dimension{query.Owner}
		exact := reportOf(s, query.Usage, month)
		statements := statementsOf(s, month, "*")
		if len(statements) != len(exact.Rows) {
			t.Fatalf("%d statements for %d owners", len(statements), len(exact.Rows))
		}
		var allTeams decimal.Decimal
		for i, statement := range statements {
			total := checkLines(t, statement)
			if cost := exact.Rows[i].Cost; total.Sub(*cost).Abs().GreaterThanOrEqual(*priceOf("0.01")) {
				t.Fatalf("the total is %s for a cost of %s", total, cost)
			}
			allTeams = allTeams.Add(total)
		}
		if want := exact.Total.Cost.Round(2); !allTeams.Equal(want) {
			t.Fatalf("the teams add up to %s, and the month costs %s", allTeams, want)
		}

		last := len(statements) - 1
		if alone := statementsOf(s, month, exact.Rows[last].Owner); alone[0] != statements[last] {
			t.Fatalf("asked for by itself, a statement is\n%s\nand not\n%s", alone[0], statements[last])
		}
	})
}

// checkLines returns a statement's total, to which its lines must add up.
// Each must be its quantity times its price, but for a cent and the last digit of the quantity.
func checkLines(t *rapid.T, statement pagePart) decimal.Decimal {
	number := func(text string) decimal.Decimal {
		return decimal.RequireFromString(strings.ReplaceAll(strings.Fields(text)[0], ",", ""))
	}
	var sum decimal.Decimal
	for _, line := range statement.all(`\n<tr>(.*?)</tr>`) {
		cells := line.texts(`<td[^>]*>(.*?)</td>`)
		billed, price, amount := number(cells[2]), number(cells[3]), number(cells[4])
		slack := price.Shift(-3)
		if strings.HasSuffix(cells[3], "per 1M") {
			price = price.Shift(-6)
		}
		if amount.Exponent() != -2 || amount.Sub(billed.Mul(price)).Abs().GreaterThan(slack.Add(*priceOf("0.011"))) {
			t.Fatalf("the line %q does not multiply out", cells)
		}
		sum = sum.Add(amount)
	}
	total := number(statement.texts(`<b>(.*?)</b>`)[0])
	if !sum.Equal(total) {
		t.Fatalf("the lines add up to %s, and the total is %s", sum, total)
	}
	return total
}
