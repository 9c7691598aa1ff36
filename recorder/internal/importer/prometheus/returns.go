package prometheus

import (
	"iter"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/processes"
	"github.com/tokrec/tokrec/recorder/internal/returns"
)

// leaveOutSuspects marks as several processes each source whose counters keep returning to earlier
// values. It does so from the first of the steps on, since the returns that made it suspect came before.
func (r *run) leaveOutSuspects(h *importer.History, steps []*importer.Observation) error {
	if r.TrustRestarts {
		*h.Returns() = returns.Watch{}
		return nil
	}
	name := h.Target().Name
	suspectUntilMs := map[processes.Place]int64{}
	for answer, source := range sourcesOf(steps) {
		finding := h.Returns().Observe(answer.ClockMs, answer.Address, source)
		if !finding.IsSuspect {
			continue
		}
		place := processes.Place{Address: answer.Address, Name: source.Name}
		suspectUntilMs[place] = answer.ClockMs
		r.result.Mute(name, string(problem.SeveralProcesses)) // or cron would mail it at every run
		if !finding.IsFirst {
			continue
		}
		r.result.Warnf("%s: the instance %s is left out from %s on, while its counters %s; scrape each replica as an instance of its own, "+
			"or give --replace --trust-restarts if it is one server that kept restarting",
			name, plain.Excerpt(place.String()), importer.FormatTime(firstSampleMs(steps[0])), returns.Description)
		doubted := timerange.Range{FromMs: r.steps.start(finding.DoubtFromMs + 1), UntilMs: answer.ClockMs}
		if err := h.FlagReturns(place.String(), doubted); err != nil {
			return err
		}
	}
	for answer, source := range sourcesOf(steps) {
		source.Several = answer.ClockMs <= suspectUntilMs[processes.Place{Address: answer.Address, Name: source.Name}]
	}
	return nil
}

// sourcesOf yields each source of the steps, with its answer.
func sourcesOf(steps []*importer.Observation) iter.Seq2[*observed.Answer, *observed.Source] {
	return func(yield func(*observed.Answer, *observed.Source) bool) {
		for _, step := range steps {
			for a := range step.Answers {
				answer := &step.Answers[a]
				for s := range answer.Sources {
					if !yield(answer, &answer.Sources[s]) {
						return
					}
				}
			}
		}
	}
}
