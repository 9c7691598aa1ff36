package stitch

import (
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/counters"
	"github.com/tokrec/tokrec/recorder/internal/logged"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Observation is one try at reading a target.
type Observation struct {
	// AtMs is the clock's time.
	AtMs int64
	// Answers has one answer for a target with one address. For replicas it has
	// one for each that is listed, and may be empty. An import of raw samples may
	// give one replica several answers, oldest first.
	Answers []observed.Answer
	// HasReplicas says that the answers are the target's list of replicas.
	HasReplicas bool
	// IsListedByHand says that the replicas are written in the target, and not discovered.
	IsListedByHand bool
	// Manual marks an attempt that is no tick, and so says nothing of the schedule.
	Manual bool
	// MinIntervalMs is the least time between readings that the target allows.
	MinIntervalMs int64
	// Logged is what the server's log showed, or nil if the target has none.
	Logged *logged.Read
	// WhyUncounted is set for a server with no counters whose requests cannot be read either. It gives the next step.
	WhyUncounted string
}

// TickResult is what an observation came to.
type TickResult struct {
	// AtMs is the observation's timestamp, which can be ahead of the clock.
	AtMs int64
	// Status is the target's. With replicas it is Up if any of them is.
	observed.Status
	// Sources has a result for each source that the observation says something of.
	Sources  []SourceResult
	Problems problem.Tick
	// IsLogged says that usage came from the log, not from the counters.
	IsLogged bool
}

// SourceResult is what an observation came to for one source.
type SourceResult struct {
	// Address and Name are those of the answer and of the source.
	Address, Name string
	observed.Status
	Verdict counters.Verdict
	Engine  string
	// Models are the names under which the reading's models are stored, in their order.
	Models []string
	// Event is store.Opening, store.Restart or store.Switched, or empty. Detail then gives its reason.
	Event store.EventKind
	// The tokens that were new to this reading. An opening or a switch leaves them out of usage.
	PromptTokens, GenerationTokens int64
}
