// Package billing says which price and which owners hold for a model at a time, and what usage costs.
package billing

import (
	"bytes"
	"cmp"
	"encoding/json"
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
	// User and Team are only for owners. An entry with either holds only for what a gateway shows for them.
	User string `json:"user,omitempty"`
	Team string `json:"team,omitempty"`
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
	// Forgotten says, in a closed month, whether the pattern User fitted each user whose name has since been replaced.
	Forgotten map[string]bool `json:"forgotten,omitempty"`
}

// Check says what is wrong with the entries, without looking at a ledger.
func (t Terms) Check() error { return cmp.Or(t.checkOwnerNames(), t.checkShares(), t.checkUsers()) }

// Equal reports whether two terms are written alike, and so give the same bills.
func (t Terms) Equal(other Terms) bool {
	own, ownErr := json.Marshal(t)
	others, othersErr := json.Marshal(other)
	return cmp.Or(ownErr, othersErr) == nil && bytes.Equal(own, others) && t.RanksPatternsAsNames == other.RanksPatternsAsNames
}

// entry is a [Price] or an [Owner].
type entry interface{ match() Match }

func (m Match) match() Match { return m }

func (m Match) equal(other Match) bool {
	return m.Target == other.Target && m.Model == other.Model && m.User == other.User && m.Team == other.Team && m.From.Equal(other.From)
}

func (m Match) fits(target, model string) bool {
	return (m.Target == "" || wildcard.Match(m.Target, target)) && (m.Model == "" || wildcard.Match(m.Model, model))
}

// rank scores the keys that pass a test. Each outweighs all that follow it: user, team, target, model.
func (m Match) rank(test func(pattern string) bool) (rank int) {
	for _, pattern := range []string{m.User, m.Team, m.Target, m.Model} {
		rank *= 2
		if test(pattern) {
			rank++
		}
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

// inForce returns the one of the terms' prices or owners that holds for a model at a time, whoever used it, or nil.
func inForce[E entry](t *Terms, entries []E, target, model string, atMs int64) *E {
	return highest(t, entries, atMs, func(e *E) bool {
		m := (*e).match()
		return !m.namesUsers() && m.fits(target, model)
	})
}

// highest returns, of the entries that fit and have begun, the most specific, then the most exact, the latest, and the last listed.
func highest[E entry](t *Terms, entries []E, atMs int64, fits func(*E) bool) (best *E) {
	for i := range entries {
		if !fits(&entries[i]) {
			continue
		}
		m := entries[i].match()
		if m.From.UnixMilli() > atMs {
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
