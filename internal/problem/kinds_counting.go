package problem

import "time"

// The problems of counting a server's tokens from its counters.

// SeveralProcesses is an address at which more than one process answers.
var SeveralProcesses = define(Entry{
	Kind:  "several_processes",
	Cause: "several processes answer at its address, as behind a load balancer, so some tokens are left out",
	Next:  "list the replicas with `urls`, `dns+` or `file_sd` in the config, or import each with its own --prefix",
	Check: CheckCounting, Effect: TooLow, NeedsPerson: true, HasHistory: true, Bill: Warns, Waivable: true,
})

// NoTokenCounters is a server that works and shows no tokens. It takes the cause, with its next step.
var NoTokenCounters = define(Entry{
	Kind:  "no_token_counters",
	Cause: "{1}",
	Check: CheckCounting, Effect: TooLow, NeedsPerson: true, HasHistory: true, Bill: StopsByTime, Waivable: true,
})

// CountedTwice takes the two addresses or targets that read one server.
var CountedTwice = define(Entry{
	Kind:  "counted_twice",
	Cause: "{1} and {2} seem to be one server, so it is counted twice",
	Next:  "list it once, and if this target is then left over, end it with `tokrec db retire {target}`",
	Check: CheckCounting, Effect: TooHigh, NeedsPerson: true, HasHistory: true, Bill: StopsByTime, Waivable: true,
})

// CountedElsewhere takes the target or replica that counts a process, and the name under which this one reads it.
var CountedElsewhere = define(Entry{
	Kind:        "counted_elsewhere",
	Cause:       "{1} already reads {2}, so it is counted only there",
	Next:        "list each server once, and if this target is then left over, end it with `tokrec db retire {target}`",
	NeedsPerson: true, HasHistory: true,
})

// StaleList takes the error that kept a target's replicas from being listed.
var StaleList = define(Entry{
	Kind:  "stale_list",
	Cause: "its replicas cannot be listed, so new ones are not read: {1}",
	Check: CheckCounting, Effect: TooLow, NeedsPerson: true, HasHistory: true, Bill: StopsByTime, Waivable: true,
})

// Switched takes the tokens that switched events left out, the reason, the flags of a window
// with all of those events and of one with the first, and words for what that one holds.
var Switched = define(Entry{
	Kind:   "switched",
	Cause:  "{1} are left out, because {2}",
	Next:   "`tokrec db accept --target {target} {3} --yes` counts them, and `tokrec db void --target {target} {4} --yes` dismisses {5}",
	Effect: TooLow, NeedsPerson: true, Bill: Stops, Waivable: true,
})

// Unusual takes the time of the first unusual event, the flags of its window, and words for what that holds.
var Unusual = define(Entry{
	Kind:   "unusual",
	Cause:  "its counters jumped at {1} as when a load balancer changes replica, and those tokens are counted",
	Next:   "if they are not real, list the replicas, and `tokrec db void --target {target} {2} --yes` takes {3} out",
	Effect: TooHigh, NeedsPerson: true, Bill: Stops, Waivable: true,
})

// NewUnusual returns the problem as a tick announces it. The command that settles it comes from `tokrec status`, since its time can still grow.
func NewUnusual(fromMs int64) Problem {
	since := time.UnixMilli(fromMs).UTC().Format("2006-01-02 15:04 MST")
	return New(Unusual, since).Advising("`tokrec status` gives the command that takes them out")
}

// LateTokens is tokens of a closed month that a tick has only now found.
var LateTokens = define(Entry{
	Kind:        "late_tokens",
	Cause:       "tokens of a closed month have turned up, and are counted with the first reading after it",
	Next:        "if there will be none, `tokrec db retire {targets}` counts them",
	NeedsPerson: true,
})

// ProbeCounted is a probe whose cost was never stored.
var ProbeCounted = define(Entry{
	Kind:   "probe_counted",
	Cause:  "tokrec was killed during a probe, whose tokens are counted as usage",
	Effect: TooHigh, HasHistory: true, Bill: Warns,
})
