package billing

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wildcard"
)

// Schedule gives the terms for any time: a closed month's own, and otherwise the current ones.
type Schedule struct {
	Current Terms
	Closed  []ClosedMonth
}

// Tariff is what holds for one model of one target at one time.
type Tariff struct {
	// Price is nil if no entry holds.
	Price *Price
	// Currency is empty if the terms have no prices at all.
	Currency string
	// Shares has one entry at least. What has no owner has one with no name.
	Shares []Share
}

// At returns the tariff of a model at a time.
func (s *Schedule) At(target, model string, atMs int64) Tariff {
	terms, name := s.termsAt(target, atMs)
	return Tariff{
		Price:    inForce(terms, terms.Prices, name, model, atMs),
		Currency: terms.currency(),
		Shares:   sharesOf(terms.Owners, inForce(terms, terms.Owners, name, model, atMs)),
	}
}

// Changes reports whether a model's price or owners change at a time.
func (s *Schedule) Changes(target, model string, atMs int64) bool {
	before, after := s.At(target, model, atMs-1), s.At(target, model, atMs)
	isSame := func(a, b Share) bool { return a.Owner == b.Owner && a.Portion.Size().Equal(b.Portion.Size()) }
	terms, name := s.termsAt(target, atMs)
	beginsForUsers := func(o Owner) bool { return o.namesUsers() && o.From.UnixMilli() == atMs && o.fits(name, model) }
	return before.Price.Rates() != after.Price.Rates() || !slices.EqualFunc(before.Shares, after.Shares, isSame) ||
		slices.ContainsFunc(terms.Owners, beginsForUsers)
}

// termsAt returns the terms at a time, and the name that they know a target by.
func (s *Schedule) termsAt(target string, atMs int64) (terms *Terms, name string) {
	for i := range s.Closed {
		if month := &s.Closed[i]; month.Contains(atMs) {
			return &month.Terms, month.NameAtClosing(target)
		}
	}
	return &s.Current, target
}

// ReplacePrices puts the given prices, in the current currency, in place of those of all the terms.
func (s *Schedule) ReplacePrices(prices []Price) {
	s.Current.Prices = prices
	for i := range s.Closed {
		s.Closed[i].Terms.Prices = prices
		s.Closed[i].Terms.Currency = s.Current.Currency
	}
}

// ClosedTime returns the time of the closed months.
func (s *Schedule) ClosedTime() timerange.Union {
	var ranges []timerange.Range
	for _, month := range s.Closed {
		ranges = append(ranges, month.Range)
	}
	return timerange.NewUnion(ranges)
}

// MonthOf returns the closed month that holds all of a window, or nil.
func (s *Schedule) MonthOf(window timerange.Range) *ClosedMonth {
	for i := range s.Closed {
		if window.Within(s.Closed[i].Range) == window {
			return &s.Closed[i]
		}
	}
	return nil
}

// ChangesMs returns the times inside a window at which a tariff can change, ascending.
func (s *Schedule) ChangesMs(window timerange.Range) []int64 {
	timesMs := s.Current.changesMs()
	for _, month := range s.Closed {
		timesMs = slices.DeleteFunc(timesMs, month.Contains)
	}
	for _, month := range s.Closed {
		timesMs = append(timesMs, month.FromMs, month.UntilMs)
		for _, changeMs := range month.Terms.changesMs() {
			if month.Contains(changeMs) {
				timesMs = append(timesMs, changeMs)
			}
		}
	}
	return slices.DeleteFunc(timerange.MergeCuts(timesMs), func(ms int64) bool { return ms <= window.FromMs || ms >= window.UntilMs })
}

// During returns the terms that hold in some part of a window, the current ones first.
func (s *Schedule) During(window timerange.Range) (all []*Terms) {
	if s.ClosedTime().MsWithin(window) < window.Ms() {
		all = append(all, &s.Current)
	}
	for i := range s.Closed {
		if s.Closed[i].Overlaps(window) {
			all = append(all, &s.Closed[i].Terms)
		}
	}
	return all
}

// Currency returns the currency of the first terms in a window that have prices, or "".
func (s *Schedule) Currency(window timerange.Range) (currency string) {
	for _, terms := range s.During(window) {
		currency = cmp.Or(currency, terms.currency())
	}
	return currency
}

// anyOwner reports whether an owner of any terms in a window passes a test.
func (s *Schedule) anyOwner(window timerange.Range, test func(Owner) bool) bool {
	return slices.ContainsFunc(s.During(window), func(t *Terms) bool { return slices.ContainsFunc(t.Owners, test) })
}

// HasOwners reports whether any terms in a window name an owner.
func (s *Schedule) HasOwners(window timerange.Range) bool {
	return s.anyOwner(window, func(Owner) bool { return true })
}

// HasShares reports whether owners share anything in a window.
func (s *Schedule) HasShares(window timerange.Range) bool {
	return s.anyOwner(window, func(o Owner) bool { return o.Share != nil })
}

// MatchesAnOwner reports whether a pattern fits an owner of any terms in a window, or the empty name of what has none.
func (s *Schedule) MatchesAnOwner(pattern string, window timerange.Range) bool {
	return wildcard.Match(pattern, "") || s.anyOwner(window, func(o Owner) bool { return wildcard.Match(pattern, o.Name) })
}

// HasHourlyPrice reports whether a price by the hour has begun by the end of a
// window. One that begins later leaves the columns of an earlier bill as they were.
func (s *Schedule) HasHourlyPrice(window timerange.Range) bool {
	isHourly := func(p Price) bool { return p.Hour != nil && p.From.UnixMilli() < window.UntilMs }
	return slices.ContainsFunc(s.During(window), func(t *Terms) bool { return slices.ContainsFunc(t.Prices, isHourly) })
}

// Possible returns every tariff that a model of a target could have at a time,
// whatever the model's name. It may return more than are possible, but never fewer.
func (s *Schedule) Possible(target string, atMs int64) (tariffs []Tariff) {
	terms, name := s.termsAt(target, atMs)
	for _, price := range candidates(terms, terms.Prices, name, atMs) {
		for _, owner := range candidates(terms, terms.Owners, name, atMs) {
			tariffs = append(tariffs, Tariff{price, terms.currency(), sharesOf(terms.Owners, owner)})
		}
		for _, owner := range terms.Owners {
			if owner.namesUsers() && owner.fits(name, owner.Model) {
				tariffs = append(tariffs, Tariff{price, terms.currency(), []Share{{Owner: owner.Name}}})
			}
		}
	}
	return tariffs
}

// candidates returns the entries that hold for some model of a target. The first is
// that for a model that no entry names, and is nil if there is none.
func candidates[E entry](t *Terms, entries []E, target string, atMs int64) []*E {
	const unnamedModel = "\x00"
	found := []*E{inForce(t, entries, target, unnamedModel, atMs)}
	for _, e := range entries {
		// A pattern, taken as a name, fits itself and whatever pattern is wider.
		holder := inForce(t, entries, target, cmp.Or(e.match().Model, unnamedModel), atMs)
		if !slices.Contains(found, holder) {
			found = append(found, holder)
		}
	}
	return found
}
