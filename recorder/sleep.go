package recorder

import (
	"slices"
	"strings"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/probing"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

const (
	// sleptSubject, with a router's model after it, remembers that a server has been seen asleep. It is never printed.
	sleptSubject     = "slept "
	keptAwakeSubject = "kept awake"
)

// warnIfKeptAwake warns, once in a target's life, when its ticks keep a server from sleeping.
//
// A server does not say whether it sleeps when idle, so the evidence is that it
// was once seen asleep. If it is now awake although it served nothing since the
// last tick, its idle time is longer than the time between ticks. Each reading
// of an older build restarts that timer, and so does each probe of any build.
func (run *targetRun) warnIfKeptAwake() {
	if run.observation.HasReplicas || run.keep(keptAwakeSubject) {
		return
	}
	for _, subject := range run.lastWarnings {
		if strings.HasPrefix(subject, sleptSubject) {
			run.keep(subject)
		}
	}
	answer := run.observation.Answers[0]
	if answer.State == store.Asleep {
		run.raise(sleptSubject)
	}
	for _, source := range answer.Sources {
		switch {
		case isAsleep(source):
			run.raise(sleptSubject + source.Name)
		case run.wasActive(sleptSubject+source.Name) && run.isIdleAndDisturbed(source):
			run.warn(keptAwakeSubject, "it has slept before, but now each tick restarts its idle timer; "+
				"to let it sleep, set the target's min_interval above its --sleep-idle-seconds")
			return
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
