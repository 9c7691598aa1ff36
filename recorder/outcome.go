package recorder

import (
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// Outcome is what a tick made of one target.
type Outcome struct {
	Target string
	// Err says why nothing could be stored. A server that is down is no error.
	Err error
	// Skipped is set when MinInterval has not passed. State is then the last attempt's.
	Skipped bool

	State store.State
	// Detail says why the state is not up, and what to do; or what showed a restart or a switch.
	Detail string
	// Alert is set at the first attempt to meet a trouble that only a person can end.
	Alert    bool
	Warnings []Warning

	Engine string
	Models []string
	// Event is store.Opening, store.Restart or store.Switched, or empty.
	Event store.EventKind
	// The tokens that were new to this reading, probes' included. An opening or a switch leaves them out of usage.
	PromptTokens, GenerationTokens int64

	// Router says that llama.cpp's router answered; Routed then has an outcome
	// for each model that it has ever been seen to load.
	Router bool
	Routed []Outcome
	// Probe is the tick's probe, if one was sent.
	Probe *store.Probe
}

// Warning is a trouble that did not stop the attempt.
type Warning struct {
	Text string
	// Began is false if the tick before had the same trouble.
	Began bool
}

func (o *Outcome) describe(result stitch.SourceResult) {
	o.State, o.Detail, o.Event = result.State, result.Detail, result.Event
	o.Engine, o.Models = result.Engine, result.Models
	o.PromptTokens, o.GenerationTokens = result.PromptTokens, result.GenerationTokens
}
