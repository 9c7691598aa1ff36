// Package stalls watches each of a target's processes for a hang, by the rule of package
// hung. The target's rows add its replicas up, so there one that works hides one that is hung.
package stalls

import (
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/hung"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Follow returns a target's stalls after the answers of one attempt. It also makes
// unknown, in the readings, the gauges that may only be left over from earlier requests.
func Follow(last []store.Stall, answers []observed.Answer, hasReplicas bool, atMs int64) []store.Stall {
	f := follower{last: last}
	for i, answer := range answers {
		if i+1 < len(answers) && answers[i+1].Address == answer.Address {
			continue // an import has a later answer of the same replica
		}
		stall := store.Stall{Address: answer.Address, FromMs: atMs, UntilMs: atMs}
		if hasReplicas {
			stall.Source = answer.Address
		}
		f.addAnswer(answer, stall)
	}
	return f.next
}

type follower struct{ last, next []store.Stall }

// addAnswer adds an answer's stalls, each of which it makes by filling in a copy of blank.
func (f *follower) addAnswer(answer observed.Answer, blank store.Stall) {
	switch {
	case answer.Detail == hung.SilentDetail:
		blank.Sign = store.Silent
		f.add(blank)
	case answer.State == store.Up:
		for _, source := range answer.Sources {
			stall := blank
			stall.Source = strings.TrimSpace(blank.Source + " " + source.Name)
			if source.Reading != nil {
				f.addReading(source.Reading, stall)
			}
		}
	case answer.State == store.Timeout, answer.State == store.Unreachable, answer.State == store.BadResponse:
		// These say nothing of the requests, so a stall is not over.
		for _, stall := range f.last {
			if stall.Address == answer.Address && stall.Sign != store.Silent {
				f.next = append(f.next, stall)
			}
		}
	}
}

func (f *follower) addReading(r *observed.Reading, blank store.Stall) {
	if r.EngineDead {
		blank.Sign = store.EngineDead
		f.add(blank)
		return
	}
	for i := range r.Models {
		model := &r.Models[i]
		stall := blank
		stall.Running, stall.Waiting = max(model.Running, 0), max(model.Waiting, 0)
		// With no token counter, no progress could be seen however well the server works.
		if stall.Running+stall.Waiting == 0 || !countsOutput(r, model) {
			continue
		}
		stall.Sign = store.NoProgress
		if r.LoadMayBeStale {
			stall.Sign = store.NoProgressOrIdle
		}
		if len(r.Models) > 1 {
			stall.Model = model.Label
		}
		stall.KVCacheBasisPoints = model.KVCacheBasisPoints
		for _, c := range r.Counters {
			if hung.IsWork(c.Field) && r.ModelIndex(c.Model) == i {
				stall.Work += c.Value
			}
		}
		stall = f.add(stall)
		if r.LoadMayBeStale && stall.FromMs < stall.UntilMs {
			model.Running, model.Waiting, model.KVCacheBasisPoints = store.Unknown, store.Unknown, store.Unknown
		}
	}
}

func countsOutput(r *observed.Reading, model *observed.Model) bool {
	isOutput := func(c observed.Counter) bool { return c.Field == store.GenerationTokens }
	return model.Known.Has(store.GenerationTokens) || slices.ContainsFunc(r.Counters, isOutput)
}

// add adds a stall, as a part of the same process's last one if it is that, and returns it.
func (f *follower) add(stall store.Stall) store.Stall {
	at := slices.IndexFunc(f.last, func(s store.Stall) bool { return s.Source == stall.Source && s.Model == stall.Model })
	if at >= 0 {
		stall = hung.Extend(f.last[at], stall)
	}
	f.next = append(f.next, stall)
	return stall
}
