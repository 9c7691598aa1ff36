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

// raiseStalls raises the problems of the processes that are hung. Failing probes are left to [targetRun.checkProbes].
func (run *targetRun) raiseStalls() {
	target := run.history.Target
	for _, p := range hung.OfStalls(target) {
		run.problems.Add(p)
	}
	// Otherwise a hang that one failed reading hides would be announced again.
	if slices.ContainsFunc(target.Stalls, func(s store.Stall) bool { return s.UntilMs < run.result.AtMs }) {
		run.problems.Keep(problem.Hung, problem.EngineDead)
	}
	run.problems.Keep(problem.ProbesFailing)
}

func isBusy(reading *observed.Reading) bool {
	return slices.ContainsFunc(reading.Models, func(m observed.Model) bool { return m.Running > 0 || m.Waiting > 0 })
}

// checkProbes looks for failing probes in the stored history, once the tick's probe is in it.
func (run *targetRun) checkProbes(tx *store.Tx) error {
	target, err := tx.Target(run.input.Name)
	if err != nil {
		return err
	}
	problems, err := hung.FailingProbes(tx, target)
	if err != nil {
		return err
	}
	found := problem.Tick{Raised: problems}
	found.KeepAllBut(problem.ProbesFailing)
	run.outcome.Problems = append(run.outcome.Problems, onTarget(problems, target.Name)...)
	before := target.Problems
	run.advanceProblems(target, found)
	if slices.Equal(before, target.Problems) {
		return nil
	}
	return tx.Save(target, store.Batch{})
}
