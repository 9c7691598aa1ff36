package recorder

import (
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/probing"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// raiseIfKeptAwake tells a person, once in a target's life, that its ticks keep a server from sleeping.
//
// A server does not say whether it sleeps when idle, so the evidence is that it
// was once seen asleep. If it is now awake although it served nothing since the
// last tick, its idle time is longer than the time between ticks. Each reading
// of an older build restarts that timer, and so does each probe of any build.
func (run *targetRun) raiseIfKeptAwake() {
	history := run.history
	if run.observation.HasReplicas || history.WasKeptAwake {
		return
	}
	answer := run.observation.Answers[0]
	if answer.State == store.Asleep {
		history.Slept = plain.AppendNew(history.Slept, "")
	}
	for _, source := range answer.Sources {
		switch {
		case isAsleep(source):
			history.Slept = plain.AppendNew(history.Slept, source.Name)
		case slices.Contains(history.Slept, source.Name) && run.isIdleAndDisturbed(source):
			run.problems.Raise(problem.KeptAwake)
			history.WasKeptAwake = true
		}
	}
}

func isAsleep(source observed.Source) bool {
	reading := source.Reading
	return source.State == store.Asleep || (reading != nil && reading.Dormant && engine.QuirksOf(reading.Engine).MaySleep)
}

// isIdleAndDisturbed reports whether a process has served no user since its last
// reading, and ticks restart its idle timer.
func (run *targetRun) isIdleAndDisturbed(source observed.Source) bool {
	index := slices.IndexFunc(run.result.Sources, func(r stitch.SourceResult) bool { return r.Name == source.Name })
	if source.Reading == nil || isBusy(source.Reading) || index < 0 {
		return false
	}
	result := run.result.Sources[index]
	switch {
	case result.Event != "" || result.State != store.Up:
		return false
	case run.input.Probe:
		return result.GenerationTokens <= probing.TickProbeTokens
	}
	// The builds whose counters need a log are older than the first whose /metrics leaves the timer alone.
	return source.Reading.NeedsLog && result.PromptTokens+result.GenerationTokens == 0
}
