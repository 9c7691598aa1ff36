// Package users divides what the servers served among the users that a gateway shows.
//
// It works a calendar day at a time, because a server counts tokens as they are made and
// a gateway when the request ends. Over a day the two agree far better than over an hour.
package users

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// Unattributed is the user, and the team, of the tokens that no weight accounts for.
const Unattributed = "(unattributed)"

// Who is a user, and the team under which they asked. Either may be empty.
type Who struct{ User, Team string }

// isNobody reports whether a weight has no name, as for a gateway's key with no user. Its tokens are unattributed.
func (w *Who) isNobody() bool { return *w == Who{} || w.User == Unattributed }

// Tokens holds a count for each kind of token.
type Tokens [2]int64

// The kinds of token. A gateway does not know which prompt tokens were cached.
const (
	Prompt = iota
	Generation
)

// TokensOf returns the tokens of each kind in some counts.
func TokensOf(counts *tally.Counts) Tokens {
	generated := counts.Of(store.GenerationTokens)
	return Tokens{counts.Tokens() - generated, generated}
}

// Sum returns the tokens of both kinds.
func (t Tokens) Sum() int64 { return t[Prompt] + t[Generation] }

func (t *Tokens) add(other Tokens) {
	t[Prompt] += other[Prompt]
	t[Generation] += other[Generation]
}

// Part is the tokens that someone is given.
type Part struct {
	*Who
	Tokens
}

// Spec says what to divide.
type Spec struct {
	// Targets are all that have usage, since a weight that names only a model can belong to any.
	Targets []*store.Target
	// DayEdgesMs cut the window into calendar days, of which the first and last may be partial.
	DayEdgesMs    []int64
	Zone          *time.Location
	PresentMs     int64
	IncludeProbes bool
}

// Division is the tokens of each target and day, divided among users.
type Division struct {
	// Balances has an entry for each target that has weights in the window.
	Balances map[string]*Balance
	// Unmatched holds the weights that fit no target, by their address or else their model.
	Unmatched map[string]int64

	dayEdgesMs []int64
	// pots holds each day's, by target.
	pots []map[string][]*pot
}

// Balance compares a target's tokens with its weights.
type Balance struct {
	ServedTokens, AttributedTokens int64
	// ExcessTokens are those of the weights that were shrunk away.
	ExcessTokens int64
}

// Divide reads the weights and the usage of a window, and divides each day.
func Divide(tx *store.Tx, spec Spec) (*Division, error) {
	d := &Division{
		Balances: map[string]*Balance{}, Unmatched: map[string]int64{},
		dayEdgesMs: spec.DayEdgesMs, pots: make([]map[string][]*pot, len(spec.DayEdgesMs)-1),
	}
	claims, err := readClaims(tx, spec)
	if err != nil {
		return nil, err
	}
	pots, err := readPots(tx, spec)
	if err != nil {
		return nil, err
	}
	served := map[string]int64{}
	for day := range d.pots {
		d.divideDay(claims[day], pots[day])
		claims[day] = nil
		d.pots[day] = map[string][]*pot{}
		for _, p := range pots[day] {
			d.pots[day][p.target] = append(d.pots[day][p.target], p)
			served[p.target] += p.served.Sum()
		}
	}
	for target, balance := range d.Balances {
		balance.ServedTokens = served[target]
	}
	return d, nil
}

// Take returns the users' parts of some tokens that a model served at a time. What they do
// not add up to is unattributed. Once all of a day's tokens are taken, each user has had their due exactly.
func (d *Division) Take(target, model string, atMs int64, tokens Tokens) (parts []Part) {
	for _, p := range d.pots[timerange.IndexAt(d.dayEdgesMs, atMs)][target] {
		if p.model != model || len(p.parts) == 0 {
			continue
		}
		prompts := draw(tokens[Prompt], p.left[Prompt])
		generations := draw(tokens[Generation], p.left[Generation])
		parts = slices.Grow(parts, len(p.parts))
		for i, part := range p.parts {
			parts = append(parts, Part{part.Who, Tokens{prompts[i], generations[i]}})
		}
	}
	return parts
}

// OfDay returns the users' parts of all that a target served on the day of a time, and those tokens' number.
func (d *Division) OfDay(target string, atMs int64) (parts []Part, servedTokens int64) {
	for _, p := range d.pots[timerange.IndexAt(d.dayEdgesMs, atMs)][target] {
		parts = append(parts, p.parts...)
		servedTokens += p.served.Sum()
	}
	return parts, servedTokens
}
