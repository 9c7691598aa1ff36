package problem

// The problems of prices, owners and bills.

// NoPrices stops a strict bill, because it may also mean that the config was not found.
var NoPrices = define(Entry{
	Kind:  "no_prices",
	Cause: "there are no prices",
	Next:  "add a [[price]] to the config, with prompt = 0 and generation = 0 for a bill of tokens alone",
	Bill:  Stops,
})

// Unpriced takes the models of which some tokens have no price.
var Unpriced = define(Entry{
	Kind:  "unpriced",
	Cause: "no price covers tokens of {1}, so their rows have no cost",
	Next:  "give each kind of token a price, in a [[price]] or with --price",
	Bill:  Stops,
})

// Unowned takes the models of which some usage has no owner.
var Unowned = define(Entry{
	Kind:  "unowned",
	Cause: "tokens of {1} have no owner",
	Next:  "add an [[owner]] that covers them",
	Bill:  Stops,
})

// RepeatedPrice takes what two prices with different amounts both apply to.
var RepeatedPrice = define(Entry{
	Kind:   "repeated_price",
	Cause:  "there is more than one [[price]] for {1}, and only the last holds",
	Next:   "make them one entry, or give the later one a `from`",
	Effect: EitherWay, Bill: Stops,
})

// RepeatedOwner takes two owners, and what they both have with no share.
var RepeatedOwner = define(Entry{
	Kind:   "repeated_owner",
	Cause:  "the owners {1} and {2} both have {3}, and all of it goes to {2}",
	Next:   "give each a `share`, or the later one a `from`",
	Effect: EitherWay, Bill: Stops,
})

// MixedCurrencies is a window whose costs cannot be added up.
var MixedCurrencies = define(Entry{
	Kind:  "mixed_currencies",
	Cause: "the window has costs in several currencies, which are not added up",
	Next:  "ask for one month at a time",
	Bill:  Stops,
})

// CachedUnknown takes the models whose price for cached tokens could not be applied.
var CachedUnknown = define(Entry{
	Kind:   "cached_unknown",
	Cause:  "cached tokens of {1} are unknown, so the whole prompt is charged in full",
	Next:   "to accept that, give it a [[price]] without `cached`",
	Effect: TooHigh, Bill: Stops, Tolerance: 0.01, Waivable: true,
})

// UnknownCost is a target that has prices, and no tokens to apply them to.
var UnknownCost = define(Entry{
	Kind:   "unknown_cost",
	Cause:  "it has no cost, because its tokens are unknown",
	Next:   "`tokrec status` says why, and a [[price]] with only `hour` needs none",
	Effect: TooLow, Bill: Stops,
})

// LowCoverage takes a target's coverage, the least that a bill needs, and the command that lists its events.
var LowCoverage = define(Entry{
	Kind:   "low_coverage",
	Cause:  "it is covered {1}, less than {2}",
	Next:   "{3} shows when",
	Effect: TooLow, Bill: Stops, Waivable: true,
})

// Miscounted takes the share of the time that was free of [StopsByTime] problems, the least that a bill needs, and the last such problem.
var Miscounted = define(Entry{
	Kind:   "miscounted",
	Cause:  "its tokens were counted correctly for {1} of the time, less than {2}: {3}",
	Effect: EitherWay, Bill: Stops, Waivable: true,
})

// Untried is a configured target that the ledger lacks.
var Untried = define(Entry{
	Kind:   "untried",
	Cause:  "it is in the config, but no tick has tried it",
	Next:   "`tokrec cron install` schedules every configured target",
	Effect: TooLow, Bill: Stops, Waivable: true,
})

// GapAcrossEdge takes the ends of a gap in the ticks, its share of the tokens, and the end of a bill or change of tariff that it spans.
var GapAcrossEdge = define(Entry{
	Kind:   "gap_across_edge",
	Cause:  "no tick ran from {1} to {2}, so {3} of its tokens may lie on either side of {4}",
	Effect: EitherWay, Bill: Stops, Tolerance: 0.01, Waivable: true,
})
