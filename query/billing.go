package query

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/query/internal/billing"
)

// Billing says what usage costs and whose it is. Of the entries that match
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
// except that Cached is by default Prompt, and that with Hour alone they are free.
type Price struct {
	Match
	Prompt, Cached, Generation *decimal.Decimal
	// Hour is charged for each hour that a replica was up, beside the tokens.
	Hour *decimal.Decimal
}

// Ownership gives what it matches an owner.
type Ownership struct {
	Match
	Name string
	// Share, unless nil, divides the usage among the entries that have the same Match.
	// Their shares must add up to 1.
	Share *decimal.Decimal
}

// Check says what is wrong with the entries, without looking at a ledger.
func (b Billing) Check() error {
	terms := b.terms()
	return terms.CheckShares()
}

func (b Billing) terms() billing.Terms {
	terms := billing.Terms{Currency: b.Currency}
	for _, p := range b.Prices {
		terms.Prices = append(terms.Prices, billing.Price{
			Match: billing.Match(p.Match), Prompt: p.Prompt, Cached: p.Cached, Generation: p.Generation, Hour: p.Hour,
		})
	}
	for _, o := range b.Owners {
		terms.Owners = append(terms.Owners, billing.Owner{Match: billing.Match(o.Match), Name: o.Name, Share: o.Share})
	}
	return terms
}
