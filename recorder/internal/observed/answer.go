package observed

import (
	"slices"

	"github.com/tokrec/tokrec/store"
)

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
	// Gateway is set in place of Sources if a gateway answered.
	Gateway *Gateway
}

// IsMerged reports whether the answer is one body that merges the metrics of several processes.
func (a Answer) IsMerged() bool {
	return !a.Router && slices.ContainsFunc(a.Sources, func(s Source) bool { return s.Name != "" })
}

// Has reports whether the answer shows a process under a name. A router also lists models that it has not loaded.
func (a Answer) Has(name string) bool {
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
	// Several says that more than one process has been found to answer for it.
	Several bool
}

// Status is how a try at reading ended.
type Status struct {
	State store.State
	// Detail says why the state is not Up, and what to do.
	Detail string
	// NeedsPerson marks a problem that will not pass by itself.
	NeedsPerson bool
	// WithoutMetrics is set for a llama.cpp whose metrics are switched off. It is
	// the reading to take if the server's log can give its usage.
	WithoutMetrics *Reading
}

// AnswerOf returns the answer of a server that speaks only for itself.
func AnswerOf(reading *Reading) Answer {
	up := Status{State: store.Up}
	return Answer{Status: up, Sources: []Source{{Status: up, Reading: reading}}}
}
