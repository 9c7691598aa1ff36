package recorder

import (
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// SourceGroup is those of a target's processes that fared alike in a tick: the
// same State and Event. So a target has a few groups, however many replicas.
type SourceGroup struct {
	// First names one of them, by its address or its labels, and Detail is that one's.
	First, Detail string
	Count         int
	State         store.State
	Event         store.EventKind
	// The tokens that were new to their readings. An opening or a switch leaves them out of usage.
	PromptTokens, GenerationTokens int64

	needsPerson bool
}

// String names the group: "gpu1:8000 and 12 more".
func (g SourceGroup) String() string { return plain.AndMore(g.First, g.Count-1) }

// describeReplicas fills in the outcome of a target with replicas.
func (r *report) describeReplicas(answers []observed.Answer, results []stitch.SourceResult) {
	// A replica that did not answer counts once, however many processes it spoke
	// for before. One that has left the list is not reported.
	var sources []stitch.SourceResult
	answered := map[string]bool{}
	for _, answer := range answers {
		if answer.State == store.Up {
			answered[answer.Address] = true
		} else {
			sources = append(sources, stitch.SourceResult{Address: answer.Address, Status: answer.Status})
		}
	}
	up := map[string]bool{}
	for _, result := range results {
		if answered[result.Address] {
			sources = append(sources, result)
		}
		if answered[result.Address] && result.State == store.Up {
			up[result.Address] = true
		}
	}
	r.outcome.Replicas = len(answers)
	r.outcome.ReplicasUp = len(up)
	r.describeGroups(sources, func(source stitch.SourceResult) string {
		return strings.TrimSpace(source.Address + " " + source.Name)
	})
}

// describeGroups adds up the results of several processes, and groups them.
func (r *report) describeGroups(sources []stitch.SourceResult, nameOf func(stitch.SourceResult) string) {
	o := &r.outcome
	for _, source := range sources {
		o.addToGroup(source, nameOf(source))
		if source.Engine != "" {
			o.Engine = source.Engine
		}
		o.Models = append(o.Models, source.Models...)
		if source.Event != store.Opening && source.Event != store.Switched {
			o.PromptTokens += source.PromptTokens
			o.GenerationTokens += source.GenerationTokens
		}
	}
	slices.Sort(o.Models)
	o.Models = slices.Compact(o.Models)

	// When the whole target needs a person, its state says so. Here its other processes would hide that.
	for _, group := range o.Groups {
		if group.needsPerson && o.State == store.Up {
			r.raiseUnreadable(group.State, "at "+group.String(), group.Detail)
		}
	}
}

func (o *Outcome) addToGroup(source stitch.SourceResult, name string) {
	index := slices.IndexFunc(o.Groups, func(g SourceGroup) bool { return g.State == source.State && g.Event == source.Event })
	if index < 0 {
		index = len(o.Groups)
		o.Groups = append(o.Groups, SourceGroup{State: source.State, Event: source.Event})
	}
	group := &o.Groups[index]
	if group.Count == 0 || (source.NeedsPerson && !group.needsPerson) {
		group.First = name
		group.Detail = source.Detail
		group.needsPerson = source.NeedsPerson
	}
	group.Count++
	group.PromptTokens += source.PromptTokens
	group.GenerationTokens += source.GenerationTokens
}
