package problem

// The problems of reading a server, and of its health.

// Unreadable is a state that only a person can end. It takes the state, and its cause with the next step.
var Unreadable = define(Entry{
	Kind:        "unreadable",
	Cause:       "{1}: {2}",
	NeedsPerson: true,
})

// NoKey takes the error that kept a target's API key from being read.
var NoKey = define(Entry{
	Kind:        "no_key",
	Cause:       "{1}",
	NeedsPerson: true,
})

// Hung takes the requests that have made no progress.
var Hung = define(Entry{
	Kind:  "hung",
	Cause: "{1}",
	Next:  "read the server's log, and restart it",
	Check: CheckHung, NeedsPerson: true,
})

// MayBeHung is [Hung] on a server whose gauges can show requests while it is idle.
var MayBeHung = define(Entry{
	Kind:  "may_be_hung",
	Cause: "{1}, but a vLLM with several API processes can show that while idle",
	Next:  "`tokrec record --probe {targets}` tells whether it answers",
})

// EngineDead takes the server whose API has outlived its engine.
var EngineDead = define(Entry{
	Kind:  "engine_dead",
	Cause: "{1}",
	Next:  "read the server's log, and restart it",
	Check: CheckHung, NeedsPerson: true,
})

// ProbesFailing takes the error of the last probe.
var ProbesFailing = define(Entry{
	Kind:  "probes_failing",
	Cause: "the last three probes failed ({1})",
	Next:  "`tokrec query probes --target {target}` lists them",
	Check: CheckProbes, NeedsPerson: true,
})

// KeptAwake is a server that the ticks keep from sleeping.
var KeptAwake = define(Entry{
	Kind:        "kept_awake",
	Cause:       "it has slept before, but now each tick restarts its idle timer",
	Next:        "to let it sleep, set the target's min_interval above its --sleep-idle-seconds",
	NeedsPerson: true,
})

// FutureTimestamps takes how far a target's timestamps are ahead of the clock.
var FutureTimestamps = define(Entry{
	Kind:  "future_timestamps",
	Cause: "its timestamps are up to {1} in the future, and its recent tokens with them",
	Next:  "if the clock is right now, run `tokrec db rewind`",
	Check: CheckRecorder, Effect: TooLow, NeedsPerson: true, Bill: Stops, Waivable: true,
})

// Damaged is a target of which some records cannot be read.
var Damaged = define(Entry{
	Kind:   "damaged",
	Cause:  "its records are damaged",
	Next:   "run `tokrec db check`",
	Effect: TooLow,
})

// Renamed takes the name under which a server was recorded before it had one of its own.
var Renamed = define(Entry{
	Kind:        "renamed",
	Cause:       "it was recorded as {1} until now, and that history has taken the new name",
	NeedsPerson: true,
})
