// Package users divides what the servers served among the users that a gateway shows.
//
// It works a calendar day at a time, because a server counts tokens as they are made and
// a gateway when the request ends. Over a day the two agree far better than over an hour.
// The days are then added up into a report's slices, so that memory grows only with its rows.
package users

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store"
)

// Unattributed is the user, and the team, of the tokens that no weight accounts for.
const Unattributed = "(unattributed)"

// Who is a user, and the team under which they asked. Either may be empty.
type Who struct{ User, Team string }

// isNobody reports whether a weight has no name, as for a gateway's key with no user. Its tokens are unattributed.
func (w *Who) isNobody() bool { return *w == Who{} || w.User == Unattributed }

// Tokens holds a count for each kind of token.
type Tokens [3]int64

// The kinds of token. Cached tokens are a part of the prompt, and a weight has none.
const (
	Prompt = iota
	Generation
	Cached
)

// Sum returns the prompt and generated tokens.
func (t Tokens) Sum() int64 { return t[Prompt] + t[Generation] }

func (t *Tokens) add(other Tokens) {
	for kind, count := range other {
		t[kind] += count
	}
}

// Part is the tokens that someone is given.
type Part struct {
	*Who
	Tokens
}

// partList adds up parts, in the order in which each user first came. The zero value is ready to use.
type partList struct {
	parts   []Part
	indexes map[*Who]int
}

// reserve makes room for more users.
func (l *partList) reserve(count int) {
	if l.indexes == nil {
		l.indexes = make(map[*Who]int, count)
	}
	l.parts = slices.Grow(l.parts, count)
}

func (l *partList) add(who *Who, tokens Tokens) {
	if tokens.Sum() == 0 {
		return
	}
	at, found := l.indexes[who]
	if !found {
		l.reserve(1)
		at = len(l.parts)
		l.indexes[who] = at
		l.parts = append(l.parts, Part{Who: who})
	}
	l.parts[at].add(tokens)
}

// Spec says what to divide.
type Spec struct {
	// Targets are all that have usage, since a weight that names only a model can belong to any.
	Targets []*store.Target
	// DayEdgesMs cut the window into calendar days, of which the first and last may be partial. CutsMs cut it into slices.
	DayEdgesMs, CutsMs []int64
	Zone               *time.Location
	PresentMs          int64
	IncludeProbes      bool
}

// Division is the tokens of each model and slice, divided among users.
type Division struct {
	// Balances has an entry for each target that has tokens or weights in the window.
	Balances map[string]*Balance
	// Unmatched holds the weights that fit no target, by their address or else their model.
	Unmatched map[string]int64
	// Seen has everyone with a weight in the window's days.
	Seen []Who
	// WeightTokens are those of all weights in the window, and CutTokens those of the weights that its ends cut.
	WeightTokens, CutTokens int64

	spec Spec
	// portions holds each slice's, by target.
	portions []map[string][]*portion
}

// portion is what one model of one target served in one slice, and the users' parts of it.
type portion struct {
	model        string
	servedTokens int64
	partList
}

// Balance compares a target's tokens with its weights.
type Balance struct {
	ServedTokens, AttributedTokens int64
	// WeightTokens are those of the weights, and ExcessTokens those of them that were shrunk away.
	WeightTokens, ExcessTokens int64
}

// Divide reads the weights and the usage of a window, and divides each day.
func Divide(tx *store.Tx, spec Spec) (*Division, error) {
	d := &Division{
		Balances: map[string]*Balance{}, Unmatched: map[string]int64{},
		spec: spec, portions: make([]map[string][]*portion, len(spec.CutsMs)-1),
	}
	reader := newClaimReader(d)
	const daysAtOnce = 92
	for first := 0; first < len(spec.DayEdgesMs)-1; first += daysAtOnce {
		edgesMs := spec.DayEdgesMs[first:min(first+daysAtOnce+1, len(spec.DayEdgesMs))]
		claims, err := reader.read(tx, edgesMs)
		if err != nil {
			return nil, err
		}
		pots, err := readPots(tx, spec, edgesMs)
		if err != nil {
			return nil, err
		}
		for day := range pots {
			d.divideDay(claims[day], pots[day])
		}
	}
	return d, nil
}

func (d *Division) balanceOf(target string) *Balance {
	if d.Balances[target] == nil {
		d.Balances[target] = &Balance{}
	}
	return d.Balances[target]
}

func (d *Division) portionOf(at place, slice int) *portion {
	if d.portions[slice] == nil {
		d.portions[slice] = map[string][]*portion{}
	}
	all := d.portions[slice][at.target]
	if i := slices.IndexFunc(all, func(p *portion) bool { return p.model == at.model }); i >= 0 {
		return all[i]
	}
	added := &portion{model: at.model}
	d.portions[slice][at.target] = append(all, added)
	return added
}

// Of returns the users' parts of what a model served in a slice. What they do not add up to is unattributed.
func (d *Division) Of(target, model string, slice int) []Part {
	return d.portionOf(place{target, model}, slice).parts
}

// OfDay returns the users' parts of all that a target served on the day
// of a slice, and those tokens' number. No slice may span two days.
func (d *Division) OfDay(target string, slice int) (parts []Part, servedTokens int64) {
	dayEdgesMs, cutsMs := d.spec.DayEdgesMs, d.spec.CutsMs
	day := timerange.IndexAt(dayEdgesMs, cutsMs[slice])
	for _, ofSlice := range d.portions[timerange.IndexAt(cutsMs, dayEdgesMs[day]) : timerange.IndexAt(cutsMs, dayEdgesMs[day+1]-1)+1] {
		for _, p := range ofSlice[target] {
			parts = append(parts, p.parts...)
			servedTokens += p.servedTokens
		}
	}
	return parts, servedTokens
}
