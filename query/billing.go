package query

import "github.com/tokrec/tokrec/query/internal/billing"

type (
	// Billing says what usage costs and whose it is, in its Currency, Prices and Owners. Of the entries
	// that match and have begun, the most specific holds, then the most exact, the latest, and the last listed.
	Billing = billing.Terms
	// Match says what an entry applies to: a Target and a Model, which may be patterns or empty, From a time on.
	Match = billing.Match
	// Price is a [Match] with amounts for a million Prompt, Cached and Generation tokens, and for an Hour.
	Price = billing.Price
	// Ownership is a [Match] with the Name of its owner, and perhaps a Share.
	Ownership = billing.Owner
)
