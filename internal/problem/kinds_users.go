package problem

// The problems of dividing usage among users, which reports find.
var (
	NoWeights = define(Entry{
		Kind:  "no_weights",
		Cause: "no gateway shows users in this window",
		Next:  "record LiteLLM as a target, or import a file; see `tokrec import --help`",
		Bill:  Warns,
	})
	// Unattributed is raised only where an owner names a user or a team.
	Unattributed = define(Entry{
		Kind:   "unattributed",
		Cause:  "{1} of its tokens are unattributed, and go to the server's owner",
		Next:   "send all requests through the gateway, or import the missing users",
		Effect: EitherWay, Bill: Stops, Tolerance: 0.05, Waivable: true,
	})
	WeightsShrunk = define(Entry{
		Kind:  "weights_shrunk",
		Cause: "the gateway shows {1} more than was served, as its cache can, so users' counts are scaled down",
		Bill:  Warns,
	})
	WeightsCut = define(Entry{
		Kind:  "weights_cut",
		Cause: "the window cuts an hour or a day of weights, so users' counts are estimates",
		Next:  "ask for whole days",
		Bill:  Warns,
	})
	WeightsUnmatched = define(Entry{
		Kind:  "weights_unmatched",
		Cause: "the gateway sent {1} to {2}, which no target served",
		Next:  "for a server of yours, record it, or add the address to its `aliases`",
		Bill:  Warns,
	})
)
