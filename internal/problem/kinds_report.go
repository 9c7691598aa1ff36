package problem

// The problems that a report finds in its window.

// NoRows takes the reason why a window is empty, with its next step.
var NoRows = define(Entry{
	Kind:  "no_rows",
	Cause: "{1}",
	Bill:  Stops,
})

// OneReading is a target whose usage has yet to begin.
var OneReading = define(Entry{
	Kind:  "one_reading",
	Cause: "one reading so far, and usage is counted from the next",
	Next:  "run `tokrec record {targets}` again, or wait for a tick if `tokrec status` shows a schedule",
})

// NotFinal is a target whose next reading can change a window. It takes the names of those like it that are not being read.
var NotFinal = define(Entry{
	Kind:  "not_final",
	Cause: "not final, since the next reading can still add to this window",
	Next:  "if it is gone for good, run `tokrec db retire {1}`",
	Bill:  Stops, Waivable: true,
})

// Overdue takes the time of the last attempt on a target that the ticks have left.
var Overdue = define(Entry{
	Kind:   "overdue",
	Cause:  "no tick since {1}",
	Next:   "see `tokrec status`, or if gone for good, run `tokrec db retire {targets}`",
	Effect: TooLow,
})

// Unobserved takes the length of the time that is not covered, and the command that lists the window's events.
var Unobserved = define(Entry{
	Kind:   "unobserved",
	Cause:  "{1} went unobserved, so tokens may be missing",
	Next:   "see {2}",
	Effect: TooLow,
})

// OpeningBalance takes the tokens that servers had counted before their first readings.
var OpeningBalance = define(Entry{
	Kind:  "opening_balance",
	Cause: "opening balance, in no window: {1}",
	Bill:  Warns,
})

// Voided takes the command that lists the window's events.
var Voided = define(Entry{
	Kind:  "voided",
	Cause: "usage in this window was taken out with `tokrec db void`",
	Next:  "see {1}",
	Bill:  Warns,
})

// Estimated takes the tokens that may belong to another row, and their share.
var Estimated = define(Entry{
	Kind:   "estimated",
	Cause:  "estimated: {1} ({2}), whose time is not known exactly",
	Effect: EitherWay,
})

// ProbesLeftOut takes the tokens of probes.
var ProbesLeftOut = define(Entry{
	Kind:  "probes_left_out",
	Cause: "left out: {1} of tokrec's own probes",
	Next:  "--include-probes puts them in",
})

// Rounded is a standing limit of some servers.
var Rounded = define(Entry{
	Kind:  "rounded",
	Cause: "the server rounds its counters to six digits",
})

// HiddenRestarts is a standing limit of servers that have no identity.
var HiddenRestarts = define(Entry{
	Kind:   "hidden_restarts",
	Cause:  "restarts show only when a counter falls, so one can hide",
	Effect: TooLow,
})

// Unreported takes the figures that only some of a table's servers report.
var Unreported = define(Entry{
	Kind:   "unreported",
	Cause:  "{1} went unreported, so sums hold only what was reported",
	Effect: TooLow,
})
