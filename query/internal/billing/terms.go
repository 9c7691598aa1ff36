// Package billing says which price and which owners hold for a model at a time, and what usage costs.
package billing

import (
	"cmp"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/wildcard"
)

// Terms are prices and owners. A closed month stores them as JSON, so the tags are part of the file's format.
type Terms struct {
	Currency string  `json:"currency,omitempty"`
	Prices   []Price `json:"prices,omitempty"`
	Owners   []Owner `json:"owners,omitempty"`
}

// Match says what an entry applies to. An empty pattern matches everything.
type Match struct {
	Target string    `json:"target,omitempty"`
	Model  string    `json:"model,omitempty"`
	From   time.Time `json:"from,omitzero"`
}

// Price is per million tokens, and per hour that a replica is up. Each may be nil.
type Price struct {
	Match
	Prompt     *decimal.Decimal `json:"prompt,omitempty"`
	Cached     *decimal.Decimal `json:"cached,omitempty"`
	Generation *decimal.Decimal `json:"generation,omitempty"`
	Hour       *decimal.Decimal `json:"hour,omitempty"`
}

// Owner has what it matches, or with a Share, that share of it.
type Owner struct {
	Match
	Name  string           `json:"name"`
	Share *decimal.Decimal `json:"share,omitempty"`
}

// entry is a [Price] or an [Owner].
type entry interface{ match() Match }

func (m Match) match() Match { return m }

func (m Match) equal(other Match) bool {
	return m.Target == other.Target && m.Model == other.Model && m.From.Equal(other.From)
}

func (m Match) fitsTarget(target string) bool {
	return m.Target == "" || wildcard.Match(m.Target, target)
}

func (m Match) fits(target, model string) bool {
	return m.fitsTarget(target) && (m.Model == "" || wildcard.Match(m.Model, model))
}

func (m Match) specificity() (rank int) {
	if m.Target != "" {
		rank += 2
	}
	if m.Model != "" {
		rank++
	}
	return rank
}

// displaces reports whether m holds instead of an entry that is listed before it, where both fit.
func (m Match) displaces(earlier Match) bool {
	return cmp.Or(cmp.Compare(m.specificity(), earlier.specificity()), m.From.Compare(earlier.From)) >= 0
}

// inForce returns the entry that holds for a model at a time, or nil. Of those that
// fit and have begun, it is the most specific, then the latest, then the last listed.
func inForce[E entry](entries []E, target, model string, atMs int64) (best *E) {
	for i, e := range entries {
		m := e.match()
		if m.From.UnixMilli() > atMs || !m.fits(target, model) {
			continue
		}
		if best == nil || m.displaces((*best).match()) {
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
