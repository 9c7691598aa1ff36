package recorder

import (
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/problem"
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
	// Problems are those that the tick found, and Announced those of them that are new and need a person.
	Problems, Announced []problem.Problem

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
	// IsGateway says that a gateway answered, which has Users and no tokens of its own.
	IsGateway bool
	Users     int
	// Probe is the tick's probe, if one was sent.
	Probe *store.Probe
}

// report is the output of one target's run.
type report struct {
	outcome Outcome
	// problems are those found so far. Each step of the pipeline may raise some.
	problems problem.Tick
}

// raiseUnreadable raises a state that needs a person, unless the lack of counters is raised already.
func (r *report) raiseUnreadable(state store.State, where, detail string) {
	if slices.ContainsFunc(r.problems.Raised, func(p problem.Problem) bool { return p.Detail == detail }) {
		return
	}
	r.problems.Add(problem.New(problem.Unreadable, strings.TrimSpace(string(state)+" "+where), detail).About(string(state)))
}

// describe fills in the outcome from a stitched observation.
func (r *report) describe(observation stitch.Observation, result stitch.TickResult) {
	r.outcome.State = result.State
	r.outcome.Detail = result.Detail
	r.problems.Join(result.Problems)
	if result.NeedsPerson {
		r.raiseUnreadable(result.State, "", result.Detail)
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
			r.raiseUnreadable(model.State, "for "+model.Name, model.Detail)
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
