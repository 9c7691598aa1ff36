package recorder

import (
	"slices"

	"github.com/tokrec/tokrec/internal/hung"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// advanceProblems begins and ends the target's stored problems, and notes in the outcome which to announce.
func (run *targetRun) advanceProblems(target *store.Target, found problem.Tick) {
	stored, announced := problem.Advance(target.Problems, found, run.result.AtMs)
	target.Problems = stored
	run.outcome.Announced = append(run.outcome.Announced, onTarget(announced, target.Name)...)
}

func onTarget(problems []problem.Problem, name string) (named []problem.Problem) {
	for _, p := range problems {
		named = append(named, p.On(name))
	}
	return named
}

// keepHealthProblems leaves a hang and failing probes to [targetRun.checkHealth], unless the reading
// ends them. Otherwise one that pauses, as while a server times out, would be announced again.
func (run *targetRun) keepHealthProblems() {
	if run.result.State != store.Up || run.mayBeHung() {
		run.problems.Keep(problem.Hung)
	}
	run.problems.Keep(problem.ProbesFailing)
}

// mayBeHung reports whether the reading shows requests, and a model or a replica
// with no new token. It spares nearly every tick the look at the history.
func (run *targetRun) mayBeHung() bool {
	if len(run.history.Target.HungSources) > 0 {
		return true
	}
	if !hasRequests(run.observation.Answers) {
		return false
	}
	newTokens := map[string]int64{}
	for _, source := range run.result.Sources {
		for _, model := range source.Models {
			newTokens[model] += source.PromptTokens + source.GenerationTokens
		}
	}
	for _, tokens := range newTokens {
		if tokens == 0 {
			return true
		}
	}
	return false
}

func hasRequests(answers []observed.Answer) bool {
	for _, answer := range answers {
		for _, source := range answer.Sources {
			if source.Reading != nil && isBusy(source.Reading) {
				return true
			}
		}
	}
	return false
}

func isBusy(reading *observed.Reading) bool {
	return slices.ContainsFunc(reading.Models, func(m observed.Model) bool { return m.Running > 0 || m.Waiting > 0 })
}

// checkHealth looks for a hang and for failing probes in the stored history, once the tick's reading and probe are in it.
func (run *targetRun) checkHealth(tx *store.Tx) error {
	target, err := tx.Target(run.input.Name)
	if err != nil {
		return err
	}
	problems, err := hung.Problems(tx, target)
	if err != nil {
		return err
	}
	found := problem.Tick{Raised: problems}
	found.KeepAllBut(problem.Hung, problem.ProbesFailing)
	run.outcome.Problems = append(run.outcome.Problems, onTarget(problems, target.Name)...)
	before := target.Problems
	run.advanceProblems(target, found)
	if slices.Equal(before, target.Problems) {
		return nil
	}
	return tx.Save(target, store.Batch{})
}
