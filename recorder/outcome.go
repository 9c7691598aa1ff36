package recorder

import (
	"slices"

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
	// Alert is set at the first attempt to meet a fault that only a person can end.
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
	// Replicas is how many replicas were listed, and ReplicasUp how many of those are up.
	Replicas, ReplicasUp int
	// Groups is set for replicas, and for a body that merges several processes.
	// The tokens above are then the sum of those that count as usage.
	Groups []SourceGroup
	// Probe is the tick's probe, if one was sent.
	Probe *store.Probe
}

// Warning is a problem that did not stop the attempt.
type Warning struct {
	Text string
	// Began is false if the tick before had the same problem.
	Began bool
}

// report is the output of one target's run: its outcome, and what is needed to
// give each warning only once.
type report struct {
	outcome Outcome
	// lastWarnings and activeWarnings are the subjects of the last tick's warnings and of this run's.
	lastWarnings, activeWarnings []string
}

// warn adds a warning to the outcome. Its subject must stay the same for as long as the problem lasts.
func (r *report) warn(subject, text string) {
	r.outcome.Warnings = append(r.outcome.Warnings, Warning{Text: text, Began: r.raise(subject)})
}

// raise marks a subject as active, and reports whether it was not at the last tick.
func (r *report) raise(subject string) (isNew bool) {
	if !slices.Contains(r.activeWarnings, subject) {
		r.activeWarnings = append(r.activeWarnings, subject)
	}
	return !r.wasActive(subject)
}

// keep leaves a subject active if it was at the last tick, and reports whether it was.
func (r *report) keep(subject string) bool {
	if !r.wasActive(subject) {
		return false
	}
	r.raise(subject)
	return true
}

// wasActive reports whether the last tick had a subject.
func (r *report) wasActive(subject string) bool { return slices.Contains(r.lastWarnings, subject) }

// describe fills in the outcome from a stitched observation.
func (r *report) describe(observation stitch.Observation, result stitch.TickResult) {
	r.outcome.State = result.State
	r.outcome.Detail = result.Detail
	if result.NeedsPerson {
		r.outcome.Alert = r.raise(string(result.State))
	}
	for _, alert := range result.Alerts {
		r.warn(alert.Subject, alert.Text)
	}
	switch {
	case observation.HasReplicas:
		r.describeReplicas(observation.Answers, result.Sources)
	case result.State != store.Up:
	case observation.Answers[0].Router:
		r.describeRouter(result.Sources)
	case len(result.Sources) == 1:
		r.outcome.setReading(result.Sources[0])
	default:
		r.describeGroups(result.Sources, func(source stitch.SourceResult) string { return source.Name })
	}
}

func (r *report) describeRouter(models []stitch.SourceResult) {
	r.outcome.Router = true
	for _, model := range models {
		routed := Outcome{Target: r.outcome.Target, State: model.State}
		routed.setReading(model)
		routed.Models = []string{model.Name}
		if model.NeedsPerson {
			routed.Alert = r.raise(string(model.State) + " " + model.Name)
		}
		r.outcome.Routed = append(r.outcome.Routed, routed)
	}
}

// setReading copies what one process's reading came to.
func (o *Outcome) setReading(source stitch.SourceResult) {
	o.Detail = source.Detail
	o.Event = source.Event
	o.Engine = source.Engine
	o.Models = source.Models
	o.PromptTokens = source.PromptTokens
	o.GenerationTokens = source.GenerationTokens
}
