package problem

// The problems that `status` and `check` find by comparing the ledger with the clock, the schedule or a limit.

// NotRecording takes what shows that no ticks run, with its next step.
var NotRecording = define(Entry{
	Kind:  "not_recording",
	Cause: "{1}",
	Check: CheckRecorder,
})

// BrokenSchedule takes the program or config that a schedule names.
var BrokenSchedule = define(Entry{
	Kind:  "broken_schedule",
	Cause: "it needs {1}, which is gone",
	Next:  "run `tokrec cron install` again",
})

// NotUp is a target whose last attempt failed, before it is [Unread]. It takes the cause, with its next step.
var NotUp = define(Entry{
	Kind:  "not_up",
	Cause: "{1}",
})

// Unread is a target whose next reading is overdue. It takes how long it has had none, and why.
var Unread = define(Entry{
	Kind:  "unread",
	Cause: "no reading {1}",
	Check: CheckUnread, Effect: TooLow,
})

// ReplicaUnread takes a replica, and for how much of the last day it was unobserved.
var ReplicaUnread = define(Entry{
	Kind:  "replica_unread",
	Cause: "its replica {1} has not been read for {2} of the last day, and coverage has fallen far enough to stop `close`",
	Next:  "keep it running or take it off the list, and `tokrec query events --target {target}` says how it fails",
	Check: CheckUnread, Effect: TooLow,
})

// SlowFirstToken takes a model, its time in ms, what that was measured on, and the limit.
var SlowFirstToken = define(Entry{
	Kind:  "slow_first_token",
	Cause: "the p95 time to first token of {1} is {2} ms in {3}, and the limit is {4}",
	Check: CheckTTFT,
})

// LongQueue takes a model, its most waiting requests, and the limit.
var LongQueue = define(Entry{
	Kind:  "long_queue",
	Cause: "{1} had {2} waiting, and the limit is {3}",
	Check: CheckWaiting,
})

// OverBudget takes the cost and the limit.
var OverBudget = define(Entry{
	Kind:  "over_budget",
	Cause: "the cost is {1}, and the limit is {2}",
	Check: CheckCost,
})

// BudgetUnknown is a cost that may be over its limit unseen. It takes the reason, with its next step.
var BudgetUnknown = define(Entry{
	Kind:  "budget_unknown",
	Cause: "the cost is unknown, because {1}",
	Check: CheckCost,
})

// OverTokens takes the tokens and the limit.
var OverTokens = define(Entry{
	Kind:  "over_tokens",
	Cause: "the usage is {1}, and the limit is {2}",
	Check: CheckTokens,
})
