package problem

// The problems of logs and other records of requests.

// NeedsLog is a server whose counters omit tokens that its log would show. It takes the way to give it one.
var NeedsLog = define(Entry{
	Kind:   "needs_log",
	Cause:  "with no log, cached prompt tokens, embeddings and cancelled output are left out",
	Next:   "to count them, {1}",
	Effect: TooLow, HasHistory: true, Bill: Warns,
})

// LogNotUnderstood is a log that gives no usage, or a wrong one. It takes the cause, with its next step.
var LogNotUnderstood = define(Entry{
	Kind:  "log_not_understood",
	Cause: "{1}",
	Check: CheckCounting, Effect: EitherWay, NeedsPerson: true, HasHistory: true, Bill: StopsByTime, Waivable: true,
})

// LogUnread is a log that one tick could not read, which may pass. It takes the cause, with its next step.
var LogUnread = define(Entry{
	Kind:  "log_unread",
	Cause: "{1}",
})

// Lost takes what records were lost, with the next step.
var Lost = define(Entry{
	Kind:   "lost",
	Cause:  "{1}",
	Effect: TooLow, NeedsPerson: true, Bill: Warns,
})

// LogIgnored takes the reason why a log is not read, with its next step.
var LogIgnored = define(Entry{
	Kind:        "log_ignored",
	Cause:       "its log is not read, because {1}",
	NeedsPerson: true,
})

// LogBehind takes the name of a log that a tick could not finish.
var LogBehind = define(Entry{
	Kind:        "log_behind",
	Cause:       "{1} could not be read to its end in time, so the next tick goes on from there",
	NeedsPerson: true,
})

// UsageSourceChanged is a target whose usage has moved between its log and its counters. It takes what changed.
var UsageSourceChanged = define(Entry{
	Kind:        "usage_source_changed",
	Cause:       "{1}",
	NeedsPerson: true,
})

// TokenlessRequests takes how many requests ran without a record of their tokens, and their share.
var TokenlessRequests = define(Entry{
	Kind:   "tokenless_requests",
	Cause:  "{1} ({2}) ran, but some or all of their tokens are unknown and left out",
	Effect: TooLow, Bill: Stops, Tolerance: 0.01, Waivable: true,
})
