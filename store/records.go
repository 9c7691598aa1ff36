package store

// Unknown stands for a figure of an [Event] or [Probe] that was not measured.
const Unknown = -1

// State is how an attempt to read a target ended.
type State string

// The states. Only Up gives a reading.
const (
	Up           State = "up"
	Down         State = "down"
	Unreachable  State = "unreachable"
	Timeout      State = "timeout"
	Loading      State = "loading"
	Asleep       State = "asleep"
	Unauthorized State = "unauthorized"
	NoMetrics    State = "no_metrics"
	BadResponse  State = "bad_response"
)

// Attempt is a try at reading a target that left no interval.
type Attempt struct {
	AtMs  int64
	State State
}

// EventKind is one of the kinds below, or a [State] for a run of attempts that ended in it.
type EventKind string

// The kinds of event.
const (
	Opening  EventKind = "opening"
	Restart  EventKind = "restart"
	Switched EventKind = "switched"
	Gap      EventKind = "gap"
	// Uncovered is time in which tokens may have been served unseen. All other
	// time between a target's first and last attempt is covered.
	Uncovered EventKind = "uncovered"
	// Accepted has the tokens of an Opening or Switched event that a person chose
	// to count, and that event's time, model and source.
	Accepted EventKind = "accepted"
	// Voided has the tokens that a person took out of its time.
	Voided EventKind = "voided"
	// Unusual is steps that were counted, though they may be a load balancer's.
	Unusual EventKind = "unusual"
	// Lost is request records that could not be read, with their number or tokens where known.
	Lost EventKind = "lost"
	// Paused is the time from a retired target's last attempt to the tick that
	// took it up again. It is no part of the target's span.
	Paused EventKind = "paused"
	// Run begins a process, or a time in which a target's replicas ran the same
	// Version and ModelFile. It lasts until the model's next Run.
	Run EventKind = "run"
	// Counted holds, in its Detail, what the recorder has counted of a process that has ended.
	Counted EventKind = "counted"
)

// Event is something that happened to a target, at a moment or over a range of time.
type Event struct {
	Kind    EventKind `json:"kind"`
	FromMs  int64     `json:"from_ms"`
	UntilMs int64     `json:"until_ms"`
	// Model is empty for an event of the whole target.
	Model  string `json:"model,omitempty"`
	Detail string `json:"detail,omitempty"`
	// The counters that an Opening or Switched event left out.
	PromptTokens     int64 `json:"prompt_tokens,omitempty"`
	CachedTokens     int64 `json:"cached_tokens,omitempty"`
	GenerationTokens int64 `json:"generation_tokens,omitempty"`
	Requests         int64 `json:"requests,omitempty"`

	// Source names the replica, or the process within a merged answer. It is empty for a target that has only one.
	Source string `json:"source,omitempty"`
	// Sources, if above 1, says that an Uncovered event concerns one of so many, and so counts for that share of its time.
	Sources int64 `json:"sources,omitempty"`
	// Process is the identity of the process behind an Opening or Switched event, if it has one.
	Process string `json:"process,omitempty"`
	// Shared marks a Switched event that comes from several processes at one address.
	Shared bool `json:"shared,omitempty"`
	// Version and ModelFile are those of a Run, where the server tells them.
	Version   string `json:"version,omitempty"`
	ModelFile string `json:"model_file,omitempty"`
}

// The sources of latencies, beside users' labels.
const (
	FromTick   = "tick"
	FromManual = "manual"
	// FromServer is real traffic, and so never a probe's source.
	FromServer = "server"
)

// Probe is one timed request. Each number may be [Unknown].
type Probe struct {
	AtMs int64
	// Source is FromTick, FromManual or a user's label.
	Source, Model string
	// Error is empty for a success.
	Error string

	TTFTUs, TPOTUs, EndToEndUs, MaxGapUs      int64
	PromptTokens, GenerationTokens            int64
	PrefillTokensPerHour, DecodeTokensPerHour int64
	Running, Waiting, KVCacheBasisPoints      int64
}

// Batch is records to add to one target. Each model's intervals are in order
// and begin no earlier than its last stored one ended.
type Batch struct {
	// Imported records are kept apart, so that they can be rebuilt.
	Imported  bool
	Intervals []Interval
	Attempts  []Attempt
	Events    []Event
	Probes    []Probe

	weights []Weight
}
