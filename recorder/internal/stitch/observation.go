package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/store"
)

// Observation is one try at reading a target.
type Observation struct {
	// AtMs is the clock's time.
	AtMs int64
	// Answers has one answer for a target with one address. For replicas it has
	// one for each that is listed, and may be empty. An import of raw samples may
	// give one replica several answers, oldest first.
	Answers []Answer
	// HasReplicas says that the answers are the target's list of replicas.
	HasReplicas bool
	// WhyListIsStale is set if the replicas could not be listed, so that the last list was used.
	WhyListIsStale string
	// Manual marks an attempt that is no tick, and so says nothing of the schedule.
	Manual bool
	// MinIntervalMs is the least time between readings that the target allows.
	MinIntervalMs int64
	// Logged is what the server's log showed, or nil if the target has none.
	Logged *Logged
	// WhyUncounted is set for a server with no counters whose requests cannot be read either. It gives the next step.
	WhyUncounted string
}

// Answer is what one address showed.
type Answer struct {
	// Address is the same for every spelling of one address. It is empty for a
	// saved scrape or an imported line, which continue the target's only address.
	Address string
	// ClockMs, unless 0, is when the answer was given, if that was before the observation.
	ClockMs int64
	// Status is that of the address itself.
	Status
	// Hints are for the next try at this address.
	Hints Hints
	// Router says that llama.cpp's router answered.
	Router bool
	// Sources are the processes that the address speaks for, if its state is Up.
	// One that it showed before and now leaves out has gone.
	Sources []Source
}

// IsMerged reports whether the answer is one body that merges the metrics of several processes.
func (a Answer) IsMerged() bool {
	return !a.Router && slices.ContainsFunc(a.Sources, func(s Source) bool { return s.Name != "" })
}

// has reports whether the answer shows a process under a name. A router also lists models that it has not loaded.
func (a Answer) has(name string) bool {
	return slices.ContainsFunc(a.Sources, func(s Source) bool { return s.Name == name && s.State != store.Down })
}

// Source is one process within an answer.
type Source struct {
	// Name tells it from the answer's other sources: a router's model, or the
	// labels of a merged body. It is empty for a server that speaks only for itself.
	Name string
	Status
	// Reading is set when the state is Up.
	Reading *Reading
}

// Status is how a try at reading ended.
type Status struct {
	State store.State
	// Detail says why the state is not Up, and what to do.
	Detail string
	// NeedsPerson marks a problem that will not pass by itself.
	NeedsPerson bool
}

// AnswerOf returns the answer of a server that speaks only for itself.
func AnswerOf(reading *Reading) Answer {
	up := Status{State: store.Up}
	return Answer{Status: up, Sources: []Source{{Status: up, Reading: reading}}}
}

// TickResult is what an observation came to.
type TickResult struct {
	// AtMs is the observation's timestamp, which can be ahead of the clock.
	AtMs int64
	// Status is the target's. With replicas it is Up if any of them is.
	Status
	// Sources has a result for each source that the observation says something of.
	Sources []SourceResult
	// Alerts tell of tokens that are being left out. A lasting one is repeated at each tick.
	Alerts []Alert
	// IsLogged says that usage came from the log, not from the counters.
	IsLogged bool
}

// Verdict says how a reading relates to the one before.
type Verdict int

// The verdicts.
const (
	NoReading Verdict = iota
	// Opened is a first reading, whose counters are an opening balance.
	Opened
	Continued
	// Started is a first reading of a process that is known to be new, and counts from zero.
	Started
	Restarted
	// Switched is a reading of another process, whose counters are left out.
	Switched
)

// SourceResult is what an observation came to for one source.
type SourceResult struct {
	// Address and Name are those of the answer and of the source.
	Address, Name string
	Status
	Verdict Verdict
	Engine  string
	// Models are the names under which the reading's models are stored, in their order.
	Models []string
	// Event is store.Opening, store.Restart or store.Switched, or empty. Detail then gives its reason.
	Event store.EventKind
	// The tokens that were new to this reading. An opening or a switch leaves them out of usage.
	PromptTokens, GenerationTokens int64
}

// Alert is something that a person should hear of once.
type Alert struct {
	// Subject is the same for as long as the problem is.
	Subject string
	// Text gives the cause and the next step.
	Text string
}
