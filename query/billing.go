package query

import (
	"cmp"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// Billing says what tokens cost and whose they are. Of the entries that match
// and have begun, the most specific holds, then the latest, then the last listed.
type Billing struct {
	// Currency is only a label; empty means USD.
	Currency string
	Prices   []Price
	Owners   []Ownership
}

// Match says what an entry applies to. An empty pattern matches everything.
type Match struct {
	Target, Model string
	// From is when the entry begins; the zero time means always.
	From time.Time
}

// Price is per million tokens. Tokens of a kind whose price is nil have no cost,
// except that Cached is by default Prompt.
type Price struct {
	Match
	Prompt, Cached, Generation *decimal.Decimal
}

// Ownership gives what it matches an owner.
type Ownership struct {
	Match
	Name string
}

func (m Match) match() Match { return m }

func (m Match) specificity() (rank int) {
	if m.Target != "" {
		rank += 2
	}
	if m.Model != "" {
		rank++
	}
	return rank
}

// inForce returns the entry that holds for a model at a time, or nil.
func inForce[E interface{ match() Match }](entries []E, target, model string, atMs int64) (best *E) {
	var held Match
	for i, entry := range entries {
		m := entry.match()
		if m.From.UnixMilli() > atMs || !matches(cmp.Or(m.Target, "*"), target) || !matches(cmp.Or(m.Model, "*"), model) {
			continue
		}
		if best == nil || cmp.Or(cmp.Compare(m.specificity(), held.specificity()), m.From.Compare(held.From)) >= 0 {
			best, held = &entries[i], m
		}
	}
	return best
}

func (b Billing) ownerOf(target, model string, atMs int64) string {
	if entry := inForce(b.Owners, target, model, atMs); entry != nil {
		return entry.Name
	}
	return ""
}

// changesMs returns the times at which usage is split.
func (b Billing) changesMs() (timesMs []int64) {
	for _, price := range b.Prices {
		timesMs = append(timesMs, price.From.UnixMilli())
	}
	for _, owner := range b.Owners {
		timesMs = append(timesMs, owner.From.UnixMilli())
	}
	return timesMs
}

// cost returns the exact cost of a sum's tokens. ok is false if some have no price. p may be nil.
func (p *Price) cost(sum *tally.Sum) (cost decimal.Decimal, ok bool) {
	if p == nil {
		p = &Price{}
	}
	for _, item := range []struct {
		tokens store.Field
		price  *decimal.Decimal
	}{{store.UncachedTokens, p.Prompt}, {store.CachedTokens, cmp.Or(p.Cached, p.Prompt)}, {store.GenerationTokens, p.Generation}} {
		if tokens := sum.Counts[item.tokens]; tokens > 0 {
			if item.price == nil {
				return cost, false
			}
			cost = cost.Add(item.price.Mul(decimal.New(tokens, -6)))
		}
	}
	return cost, true
}
