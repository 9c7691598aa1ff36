// Package billing says which price and which owners hold for a model at a time, and what usage costs.
package billing

import (
	"cmp"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/wildcard"
)

// Terms are prices and owners. A closed month stores them as JSON, so the tags are part of the file's format.
type Terms struct {
	// Currency is only a label; empty means USD.
	Currency string  `json:"currency,omitempty"`
	Prices   []Price `json:"prices,omitempty"`
	Owners   []Owner `json:"owners,omitempty"`

	// RanksPatternsAsNames is set for a month that was closed before exact names came first.
	RanksPatternsAsNames bool `json:"-"`
}

// Match says what an entry applies to. An empty pattern matches everything.
type Match struct {
	Target string `json:"target,omitempty"`
	Model  string `json:"model,omitempty"`
	// From is when the entry begins; the zero time means always.
	From time.Time `json:"from,omitzero"`
}

// Price is per million tokens. Tokens of a kind whose price is nil have no cost,
// except that Cached is by default Prompt, and that with Hour alone they are free.
type Price struct {
	Match
	Prompt     *decimal.Decimal `json:"prompt,omitempty"`
	Cached     *decimal.Decimal `json:"cached,omitempty"`
	Generation *decimal.Decimal `json:"generation,omitempty"`
	// Hour is charged for each hour that a replica was up, beside the tokens.
	Hour *decimal.Decimal `json:"hour,omitempty"`
}

// Owner has what it matches.
type Owner struct {
	Match
	Name string `json:"name"`
	// Share, unless nil, divides the usage among the entries that have the same Match. Their shares must add up to 1.
	Share *decimal.Decimal `json:"share,omitempty"`
}

// Check says what is wrong with the entries, without looking at a ledger.
func (t Terms) Check() error { return cmp.Or(t.checkOwnerNames(), t.checkShares()) }

// entry is a [Price] or an [Owner].
type entry interface{ match() Match }

func (m Match) match() Match { return m }

func (m Match) equal(other Match) bool {
	return m.Target == other.Target && m.Model == other.Model && m.From.Equal(other.From)
}

func (m Match) fits(target, model string) bool {
	return (m.Target == "" || wildcard.Match(m.Target, target)) && (m.Model == "" || wildcard.Match(m.Model, model))
}

// rank returns 2 for a target that passes a test, and adds 1 for a model that does.
func (m Match) rank(test func(pattern string) bool) (rank int) {
	if test(m.Target) {
		rank += 2
	}
	if test(m.Model) {
		rank++
	}
	return rank
}

func isGiven(pattern string) bool { return pattern != "" }

func isExact(pattern string) bool { return isGiven(pattern) && !strings.Contains(pattern, "*") }

// displaces reports whether an entry holds instead of one that is listed before it, where both fit.
func (t *Terms) displaces(later, earlier Match) bool {
	specificity := cmp.Compare(later.rank(isGiven), earlier.rank(isGiven))
	exactness := cmp.Compare(later.rank(isExact), earlier.rank(isExact))
	if t.RanksPatternsAsNames {
		exactness = 0
	}
	return cmp.Or(specificity, exactness, later.From.Compare(earlier.From)) >= 0
}

// inForce returns the one of the terms' prices or owners that holds for a model at a time, or nil. Of those
// that fit and have begun, it is the most specific, then the most exact, then the latest, then the last listed.
func inForce[E entry](t *Terms, entries []E, target, model string, atMs int64) (best *E) {
	for i, e := range entries {
		m := e.match()
		if m.From.UnixMilli() > atMs || !m.fits(target, model) {
			continue
		}
		if best == nil || t.displaces(m, (*best).match()) {
			best = &entries[i]
		}
	}
	return best
}

// currency is empty where there are no prices at all.
func (t *Terms) currency() string {
	if len(t.Prices) == 0 {
		return ""
	}
	return cmp.Or(t.Currency, "USD")
}

// changesMs returns the times at which an entry begins.
func (t *Terms) changesMs() (timesMs []int64) {
	for _, price := range t.Prices {
		timesMs = append(timesMs, price.From.UnixMilli())
	}
	for _, owner := range t.Owners {
		timesMs = append(timesMs, owner.From.UnixMilli())
	}
	return timesMs
}
