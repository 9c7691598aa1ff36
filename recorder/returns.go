package recorder

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/returns"
)

// watchReturns looks, before an observation is stitched, for counters that keep returning to
// earlier values. The steps that are counted all the same get an unusual event.
//
// A saved scrape cannot be asked again, so it is refused with the error. A live
// source has been asked, and has not been shown to be several, so it goes on being counted.
func (run *targetRun) watchReturns() (refusal error) {
	h := run.history
	if run.input.TrustRestarts || run.observation.Logged != nil {
		h.Returns = returns.Watch{}
		return nil
	}
	for _, answer := range run.observation.Answers {
		for i := range answer.Sources {
			known := h.FindSource(cmp.Or(answer.Address, h.Address), answer.Sources[i].Name)
			if answer.Sources[i].Several || known != nil && known.Counters.HasSeveral() {
				continue // none of its steps is counted
			}
			finding := h.Returns.Observe(run.observation.AtMs, answer.Address, &answer.Sources[i])
			if !finding.IsSuspect || known == nil {
				continue
			}
			name := known.EventName(run.observation.HasReplicas)
			if run.input.Saved != nil {
				refusal = run.refuseScrape(name, finding)
			} else {
				run.flagReturn(name, finding)
			}
		}
	}
	return refusal
}

func (run *targetRun) refuseScrape(source string, finding returns.Finding) error {
	h := run.history
	if finding.IsFirst {
		stored := timerange.Range{FromMs: finding.DoubtFromMs, UntilMs: h.Target.Live.LastAttemptMs}
		h.Batch.Events = append(h.Batch.Events, returns.Event(source, stored))
	}
	at := time.UnixMilli(run.observation.AtMs).In(cmp.Or(run.input.SavedAt, run.recorder.now()).Location())
	return fmt.Errorf("up to the scrape of %s, the counters of %s %s; record each replica under its own name, "+
		"or give --trust-restarts if it is one server that kept restarting",
		at.Format(time.RFC3339), cmp.Or(source, h.Target.Name), returns.Description)
}

func (run *targetRun) flagReturn(source string, finding returns.Finding) {
	if finding.DoubtFromMs == 0 {
		run.problems.Keep(problem.Unusual) // so that the next return is not announced again
		return
	}
	counted := timerange.Range{FromMs: finding.DoubtFromMs, UntilMs: run.observation.AtMs}
	run.history.Batch.Events = append(run.history.Batch.Events, returns.Event(source, counted))
	run.problems.Add(problem.NewUnusual(counted.FromMs))
}
