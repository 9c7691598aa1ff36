package query_test

import (
	"testing"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
)

func priceOf(text string) *decimal.Decimal { return new(decimal.RequireFromString(text)) }

// newMillion has brain's qwen serve a million prompt tokens from 10:00 to 11:00, a fifth of them cached, and generate a tenth as many.
func newMillion(t *testing.T) *site {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	s.tick("10:00", "brain")
	brain.Serve(sim.Request{Prompt: 1_000_000, Cached: 200_000, Generation: 100_000})
	s.tick("11:00", "brain")
	return s
}

func TestCost(t *testing.T) {
	s := newMillion(t)
	flat := func(match query.Match, prompt string) query.Price {
		return query.Price{Match: match, Prompt: priceOf(prompt), Generation: priceOf("0")}
	}
	early, late := timeOfDay("08:00"), timeOfDay("09:00")
	// Each case has a cost of its own.
	for want, prices := range map[string][]query.Price{
		"0.224":           {{Prompt: priceOf("0.2"), Cached: priceOf("0.02"), Generation: priceOf("0.6")}},
		"0.26":            {{Prompt: priceOf("0.2"), Generation: priceOf("0.6")}},
		"0.1000000000001": {flat(query.Match{}, "0.1000000000001")},
		"null":            {{Prompt: priceOf("1")}},
		"1":               {flat(query.Match{Target: "b*", Model: "q*"}, "1"), flat(query.Match{Target: "brain", From: late}, "9")},
		"2":               {flat(query.Match{Target: "brain"}, "2"), flat(query.Match{Model: "qwen"}, "9")},
		"3":               {flat(query.Match{Model: "qwen"}, "3"), flat(query.Match{From: late}, "9")},
		"4":               {flat(query.Match{From: late}, "4"), flat(query.Match{From: early}, "9"), flat(query.Match{}, "9")},
		"5":               {flat(query.Match{Model: "qwen"}, "5"), flat(query.Match{Model: "*", From: late}, "9")},
		"5.1":             {flat(query.Match{Target: "brain"}, "5.1"), flat(query.Match{Target: "br*", From: late}, "9")},
		"5.2":             {flat(query.Match{Target: "brain", Model: "*"}, "5.2"), flat(query.Match{Target: "*", Model: "qwen"}, "9")},
		"5.3":             {flat(query.Match{Target: "br*"}, "9"), flat(query.Match{Target: "*"}, "5.3")},
		"6":               {flat(query.Match{}, "6"), flat(query.Match{Target: "attic"}, "9"), flat(query.Match{From: timeOfDay("11:00")}, "9")},
		"7":               {flat(query.Match{}, "4"), flat(query.Match{From: timeOfDay("10:15")}, "8")},
	} {
		request := s.between("09:00", "12:00")
		request.Billing = query.Billing{Prices: prices}
		wantRows(s, query.Usage, request, "cost currency estimated_tokens\n"+want+" USD 0")
	}
}

func TestCost_UnpricedTokensLeaveTheirRowAndTheTotalWithNone(t *testing.T) {
	s := newPair(t)
	request := s.between("09:00", "11:00")
	request.Billing = query.Billing{Currency: "EUR", Prices: []query.Price{
		{Match: query.Match{Model: "qwen"}, Prompt: priceOf("1"), Generation: priceOf("1")},
	}}
	wantRows(s, query.Usage, request, "target cost currency\nattic null EUR\nbrain 0.0156 EUR")
	report := reportOf(s, query.Usage, request)
	s.wantLine(report.Warnings, "no price covers tokens of gemma on attic")
	if report.Total.Cost != nil {
		t.Errorf("the total costs %v", report.Total.Cost)
	}

	request.Since = timeOfDay("10:05")
	wantRows(s, query.Usage, request, "target cost\nattic 0\nbrain 0.0021")
	request.Since, request.Until = timeOfDay("08:00"), timeOfDay("09:00")
	if cost := reportOf(s, query.Usage, request).Total.Cost; cost != nil {
		t.Errorf("a window with no data costs %v", cost)
	}
}

func TestOwners_SplitUsageAtTheirDates(t *testing.T) {
	s := newMillion(t)
	request := s.between("10:00", "11:00", query.Owner)
	request.Billing.Owners = []query.Ownership{
		{Name: "research", Match: query.Match{From: timeOfDay("10:15")}},
		{Name: "teaching", Match: query.Match{Target: "brain", From: timeOfDay("10:30")}},
	}
	wantRows(s, query.Usage, request, `
		period_start period_end owner    prompt_tokens estimated_tokens final
		10:00        11:00      null     250000        275000           true
		10:00        11:00      research 250000        275000           true
		10:00        11:00      teaching 500000        550000           true`)
	s.wantLine(reportOf(s, query.Usage, request).Warnings, "tokens of qwen on brain have no owner")
}

func TestOwners_AreCoveredOverTheirOwnTime(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	s.tick("10:00", "brain")
	s.at("10:15")
	brain.Restart()
	s.tick("11:00", "brain")
	request := s.between("10:00", "11:00", query.Owner)
	request.Billing.Owners = []query.Ownership{{Name: "first"}, {Name: "second", Match: query.Match{From: timeOfDay("10:30")}}}
	wantRows(s, query.Usage, request, "owner coverage\nfirst 0.5\nsecond 1")
}

func TestPrices_ChangeNoRateOrCoverage(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "old")
	s.tick("10:00", "brain")
	brain.Serve(sim.Request{Generation: 3600})
	s.tick("10:15", "brain")
	s.at("10:30")
	s.server("brain", sim.VLLM, "new")
	s.tick("11:00", "brain")

	request := s.between("10:00", "11:00")
	for _, prices := range [][]query.Price{nil, {{Match: query.Match{From: timeOfDay("10:45")}}}} {
		request.Billing.Prices = prices
		wantRows(s, query.Summary, request, `
			model generation_tokens_per_second coverage
			new   0                            0.75
			old   1                            0.75`)
	}
}
