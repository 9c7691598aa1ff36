// Package statement turns a month's usage into each owner's lines, in cents that add up.
package statement

import (
	"cmp"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/store"
)

// Statement is what one owner is charged.
type Statement struct {
	// Owner is empty for usage that has none.
	Owner  string
	Lines  []Line
	Tokens int64
	// Total is in whole cents. It is nil if the amount of a line is.
	Total *decimal.Decimal
}

// Item is what a line charges for.
type Item string

// The items. Uncached and Cached take the place of Prompt where cached tokens have a price of their own.
const (
	Prompt    Item = "Prompt tokens"
	Uncached  Item = "Uncached prompt tokens"
	Cached    Item = "Cached prompt tokens"
	Generated Item = "Generated tokens"
	Hours     Item = "Hours up"
	// Unpriced stands for all of a model's usage where its cost is unknown.
	Unpriced Item = "Tokens"
)

// Line is the charge for one item at one price.
type Line struct {
	Targets, Models []string
	Item            Item
	// FromMs is when the price began to hold, or 0 if it did so from the start.
	FromMs int64
	// Served is the quantity of all owners together, and Billed this owner's part of it.
	Served, Billed float64
	// Price is for an hour or for a million tokens. It and Amount are nil for [Unpriced].
	Price, Amount *decimal.Decimal
}

// mostLines is how many lines fit on a printed page. A longer statement has one line for each item and price.
const mostLines = 30

// Of returns a statement for each owner of a table of costs, whose rows are by owner, target, model and price.
// The totals add up to the table's cost, rounded to cents, and so depend on it having every owner.
func Of(table *aggregate.Table) (statements []Statement) {
	served := map[aggregate.Key][]*aggregate.Row{}
	for _, row := range table.Rows {
		served[withoutOwner(row)] = append(served[withoutOwner(row)], row)
	}
	for _, row := range table.Rows {
		if len(statements) == 0 || statements[len(statements)-1].Owner != row.Owner {
			statements = append(statements, Statement{Owner: row.Owner, Total: &decimal.Decimal{}})
		}
		s := &statements[len(statements)-1]
		s.Lines = append(s.Lines, linesOf(row, served[withoutOwner(row)], firstHeldMs(table.Scope, row))...)
		s.Tokens += row.Tokens()
		s.Total = sum(s.Total, row.Cost())
	}

	var totals []*decimal.Decimal
	for _, s := range statements {
		totals = append(totals, s.Total)
	}
	roundToCents(totals, nil)
	for i := range statements {
		s := &statements[i]
		if len(s.Lines) > mostLines {
			s.Lines = joinByPrice(s.Lines)
		}
		var amounts []*decimal.Decimal
		for _, line := range s.Lines {
			amounts = append(amounts, line.Amount)
		}
		roundToCents(amounts, s.Total)
	}
	return statements
}

func withoutOwner(row *aggregate.Row) aggregate.Key {
	return aggregate.Key{Target: row.Target, Model: row.Model, Price: row.Price}
}

// firstHeldMs returns the change of tariff at which a row's price began, or 0 if it held at the window's start.
func firstHeldMs(s *aggregate.Scope, row *aggregate.Row) int64 {
	holdsAt := func(atMs int64) bool { return s.Billing.At(row.Target, row.Model, atMs).Price.Rates() == row.Price }
	changesMs := s.Billing.ChangesMs(s.Window())
	if at := slices.IndexFunc(changesMs, holdsAt); at >= 0 && !holdsAt(s.SinceMs) {
		return changesMs[at]
	}
	return 0
}

// linesOf divides a row's exact cost among its items. allOwners are the rows of the same model and price.
func linesOf(row *aggregate.Row, allOwners []*aggregate.Row, fromMs int64) (lines []Line) {
	cost := row.Cost()
	rates := row.Price
	prices := map[Item]string{Prompt: rates.Prompt, Uncached: rates.Prompt, Cached: rates.Cached, Generated: rates.Generation, Hours: rates.Hour}
	items := []Item{Prompt, Generated, Hours}
	switch {
	case cost == nil:
		items = []Item{Unpriced}
	case rates.Cached != rates.Prompt:
		items = []Item{Uncached, Cached, Generated, Hours}
	}
	var listed decimal.Decimal
	for _, item := range items {
		line := Line{Targets: []string{row.Target}, Models: []string{row.Model}, Item: item, FromMs: fromMs, Billed: quantity(row, item)}
		for _, other := range allOwners {
			line.Served += quantity(other, item)
		}
		if item != Unpriced {
			if prices[item] == "" || line.Served == 0 {
				continue
			}
			line.Price = new(decimal.RequireFromString(prices[item]))
			line.Amount = new(line.listAmount())
			listed = listed.Add(*line.Amount)
		}
		lines = append(lines, line)
	}
	// Money is shared exactly and tokens in whole numbers, so the two can differ by the price of a token.
	if !listed.IsZero() {
		const decimals = 12
		for _, line := range lines {
			*line.Amount, _ = line.Amount.Mul(*cost).QuoRem(listed, decimals)
		}
	}
	return lines
}

// listAmount returns the billed quantity times the price.
func (l Line) listAmount() decimal.Decimal {
	amount := decimal.NewFromFloat(l.Billed).Mul(*l.Price)
	if l.Item == Hours {
		return amount
	}
	return amount.Shift(-6)
}

func quantity(row *aggregate.Row, item Item) float64 {
	uncached, cached := row.Counts.Of(store.UncachedTokens), row.Counts.Of(store.CachedTokens)
	switch item {
	case Prompt:
		return float64(uncached + cached)
	case Uncached:
		return float64(uncached)
	case Cached:
		return float64(cached)
	case Generated:
		return float64(row.Counts.Of(store.GenerationTokens))
	case Hours:
		return row.UpHours
	}
	return float64(row.Tokens())
}

// joinByPrice makes one line of those that have the same item and price.
func joinByPrice(lines []Line) (joined []Line) {
	for _, line := range lines {
		at := slices.IndexFunc(joined, func(other Line) bool {
			return other.Item == line.Item && other.FromMs == line.FromMs && (line.Price == nil || other.Price.Equal(*line.Price))
		})
		if at < 0 {
			joined = append(joined, line)
			continue
		}
		into := &joined[at]
		into.Targets = plain.AppendNew(into.Targets, line.Targets[0])
		into.Models = plain.AppendNew(into.Models, line.Models[0])
		into.Served += line.Served
		into.Billed += line.Billed
		into.Amount = sum(into.Amount, line.Amount)
	}
	return joined
}

// sum is nil if either amount is.
func sum(a, b *decimal.Decimal) *decimal.Decimal {
	if a == nil || b == nil {
		return nil
	}
	return new(a.Add(*b))
}

// roundToCents rounds those amounts that are not nil so that they add up to a total, which is by default
// their own sum, rounded. Each is rounded down, and the cents that are left go to those that lost most.
func roundToCents(amounts []*decimal.Decimal, total *decimal.Decimal) {
	const decimals = 2
	amounts = slices.DeleteFunc(amounts, func(amount *decimal.Decimal) bool { return amount == nil })
	loss := func(amount *decimal.Decimal) decimal.Decimal { return amount.Sub(amount.RoundFloor(decimals)) }
	slices.SortStableFunc(amounts, func(a, b *decimal.Decimal) int { return loss(b).Cmp(loss(a)) })

	var exact, roundedDown decimal.Decimal
	for _, amount := range amounts {
		exact = exact.Add(*amount)
		*amount = amount.RoundFloor(decimals)
		roundedDown = roundedDown.Add(*amount)
	}
	left := cmp.Or(total, new(exact.Round(decimals))).Sub(roundedDown)
	for i, amount := range amounts {
		given := left.Div(decimal.NewFromInt(int64(len(amounts) - i))).RoundCeil(decimals)
		*amount = amount.Add(given)
		left = left.Sub(given)
	}
}
