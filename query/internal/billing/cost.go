package billing

import (
	"cmp"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// IsHourlyOnly reports whether a price charges for time alone, so that tokens are free. p may be nil.
func (p *Price) IsHourlyOnly() bool {
	return p != nil && p.Hour != nil && cmp.Or(p.Prompt, p.Cached, p.Generation) == nil
}

// HasCacheDiscount reports whether cached tokens have a price of their own. p may be nil.
func (p *Price) HasCacheDiscount() bool {
	return p != nil && p.Cached != nil && p.Prompt != nil && !p.Cached.Equal(*p.Prompt)
}

// TokenCost returns the exact cost of some tokens. ok is false if some have no price. p may be nil.
func (p *Price) TokenCost(counts *tally.Counts) (cost decimal.Decimal, ok bool) {
	if p == nil {
		return cost, counts.Tokens() == 0
	}
	if p.IsHourlyOnly() {
		return cost, true
	}
	for _, item := range []struct {
		tokens     int64
		perMillion *decimal.Decimal
	}{
		{counts.Of(store.UncachedTokens), p.Prompt},
		{counts.Of(store.CachedTokens), cmp.Or(p.Cached, p.Prompt)},
		{counts.Of(store.GenerationTokens), p.Generation},
	} {
		if item.tokens <= 0 {
			continue
		}
		if item.perMillion == nil {
			return cost, false
		}
		cost = cost.Add(item.perMillion.Mul(decimal.New(item.tokens, -6)))
	}
	return cost, true
}

// Uptime is a time range in which a model took up a steady number of replicas:
// Replicas / Per of them, which is less than one where models share a server.
type Uptime struct {
	timerange.Range
	Replicas, Per int64
}

// Hours returns the time that the replicas were up, added together.
func (u Uptime) Hours() float64 {
	return float64(u.Ms()) * float64(u.Replicas) / float64(u.Per) / float64(time.Hour.Milliseconds())
}

// HourlyCost returns the charge for an uptime. p may be nil.
//
// A price by the hour seldom gives a finite decimal for other lengths of time. The
// cost is therefore the difference of a running charge, rounded down to nine
// decimals. That charge runs from the Unix epoch, so the parts of any split add
// up exactly, whatever window each was asked for in.
func (p *Price) HourlyCost(u Uptime) decimal.Decimal {
	if p == nil || p.Hour == nil {
		return decimal.Decimal{}
	}
	const decimals = 9
	rate := p.Hour.Mul(decimal.NewFromInt(u.Replicas))
	divisor := decimal.NewFromInt(u.Per).Mul(decimal.NewFromInt(time.Hour.Milliseconds()))
	chargeUpTo := func(timeMs int64) decimal.Decimal {
		charge, _ := rate.Mul(decimal.NewFromInt(timeMs)).QuoRem(divisor, decimals)
		return charge
	}
	return chargeUpTo(u.UntilMs).Sub(chargeUpTo(u.FromMs))
}

// Rates are a price's amounts as exact decimals, each empty where there is none. Equal amounts give equal Rates.
type Rates struct{ Prompt, Cached, Generation, Hour string }

// Rates returns the amounts that p charges. p may be nil.
func (p *Price) Rates() Rates {
	if p == nil {
		return Rates{}
	}
	text := func(amount *decimal.Decimal) string {
		if amount == nil {
			return ""
		}
		return amount.String()
	}
	return Rates{text(p.Prompt), text(cmp.Or(p.Cached, p.Prompt)), text(p.Generation), text(p.Hour)}
}
