package recorder

import (
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/internal/hung"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// The subjects of the findings that a tick shares with `tokrec check`. They are
// worked out from the stored history, after the tick's readings and probe are in it.
const (
	hungSubject   = "hung"
	probesSubject = "probes"
)

// keepFindings carries the last tick's findings over, where this reading does not
// end them. Otherwise one that pauses, as while a server times out, would be told again.
func (run *targetRun) keepFindings() {
	if run.result.State != store.Up || run.mayBeHung() {
		run.keep(hungSubject)
	}
	run.keep(probesSubject)
}

// mayBeHung reports whether the reading shows requests, and a model with no new
// token. It spares nearly every tick the look at the history.
func (run *targetRun) mayBeHung() bool {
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

// updateFindings warns of a hung server and of failing probes, and stores which of them hold.
func (run *targetRun) updateFindings(tx *store.Tx) error {
	history, err := loadHistory(tx, run.input.Name)
	if err != nil {
		return err
	}
	before := slices.Clone(history.Warned)
	update := func(subject, text string) {
		if text == "" {
			history.Warned = slices.DeleteFunc(history.Warned, func(s string) bool { return s == subject })
			return
		}
		began := !slices.Contains(history.Warned, subject)
		if began {
			history.Warned = append(history.Warned, subject)
		}
		run.outcome.Warnings = append(run.outcome.Warnings, Warning{Text: subject + ": " + text, Began: began})
	}

	if run.mayBeHung() {
		text, err := describeHung(tx, history.Target)
		if err != nil {
			return err
		}
		update(hungSubject, text)
	}
	if probe := run.outcome.Probe; probe != nil && probe.Error == "" {
		update(probesSubject, "")
	} else if probe != nil {
		text, err := describeFailingProbes(tx, history.Target)
		if err != nil {
			return err
		}
		update(probesSubject, text)
	}
	if slices.Equal(before, history.Warned) {
		return nil
	}
	return history.Save(tx)
}

// describeHung returns "" unless one of the target's models is hung.
func describeHung(tx *store.Tx, target *store.Target) (string, error) {
	stretches, err := hung.Current(tx, target)
	if err != nil || len(stretches) == 0 {
		return "", err
	}
	return fmt.Sprintf("%s has %s; look at the server's log, or restart it", stretches[0].Model, stretches[0]), nil
}

// describeFailingProbes returns "" unless the target's latest probes all failed.
func describeFailingProbes(tx *store.Tx, target *store.Target) (string, error) {
	latest, err := hung.FailingProbes(tx, target)
	if err != nil || latest == nil {
		return "", err
	}
	return fmt.Sprintf("the last %d failed (%s); `tokrec query probes` lists them", hung.FailuresInARow, latest.Error), nil
}
