package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/checkpoint"
	"github.com/tokrec/tokrec/recorder/internal/counters"
	"github.com/tokrec/tokrec/recorder/internal/processes"
	"github.com/tokrec/tokrec/recorder/internal/timeline"
	"github.com/tokrec/tokrec/store"
)

// raiseProblems raises those of the sources that last from one observation to the next.
func (h *History) raiseProblems(t *tick) {
	for _, s := range h.Sources {
		if !s.Timeline.Unlisted && s.Counters.HasSeveral() {
			t.result.Problems.Add(problem.New(problem.SeveralProcesses).Since(max(s.Counters.SeveralSinceMs, h.closedUntilMs)))
		}
	}
}

// raiseLiveProblems raises those that only a tick can have.
func (h *History) raiseLiveProblems(t *tick) {
	found := &t.result.Problems
	at := slices.IndexFunc(t.result.Sources, func(r SourceResult) bool { return r.State == store.NoMetrics })
	switch {
	case t.WhyUncounted != "" && !t.Manual:
		found.Raise(problem.NoTokenCounters, t.WhyUncounted)
	case at >= 0 && !h.UsageIsLogged():
		found.Raise(problem.NoTokenCounters, t.result.Sources[at].Detail)
	case at < 0 && !t.hasReading:
		found.Keep(problem.NoTokenCounters)
	}
	h.raiseLogProblems(t)
}

func (h *History) raiseLogProblems(t *tick) {
	found := &t.result.Problems
	switch detail := t.usage.Problem; {
	case detail == "":
	case t.Logged.Problem != "" && !t.hasReading: // a server that is not running need have no log
		found.Keep(problem.LogNotUnderstood)
	case t.usage.ProblemMayPass:
		found.Raise(problem.LogUnread, detail)
		found.Keep(problem.LogNotUnderstood)
	default:
		found.Add(problem.New(problem.LogNotUnderstood, detail).Since(h.AttemptMs))
	}

	if !t.hasReading {
		found.Keep(problem.NeedsLog)
	}
	if !t.needsLog || t.Logged != nil {
		return
	}
	cure := "start llama-server with `-lv 4 >>llama.log 2>&1`, and give that file as --log or as the target's `log`"
	if t.HasReplicas || t.Answers[0].IsMerged() {
		cure = "make each server a target of its own, with a `log`"
	}
	// It holds for the time before too, unless that was another engine's or is in a closed month.
	fromMs := max(h.span().FirstAttemptMs, h.LogAccount.ReadUntilMs(), h.closedUntilMs)
	if t.hasNewEngine {
		fromMs = max(fromMs, h.AttemptMs)
	}
	found.Add(problem.New(problem.NeedsLog, cure).Since(fromMs))
}

// raiseOfStep tells a person of the tokens that a switch has left out, and of an unusual step that has
// not been borne out. The commands that settle their events come from `tokrec status`, since those can still change.
func (t *tick) raiseOfStep(l timeline.Label, step *counters.Result) {
	if at := slices.IndexFunc(step.Events, func(e store.Event) bool { return e.Kind == store.Unusual }); at >= 0 {
		t.result.Problems.Add(problem.NewUnusual(step.Events[at].FromMs))
	}
	if count := step.LeftOutPromptTokens + step.LeftOutGenerationTokens; step.Verdict == counters.Switched && count > 0 && !step.IsOneOfSeveral {
		reason := "another server answered (" + step.Reason + ")"
		if l.Source != "" {
			reason += " for " + l.Source
		}
		switched := problem.New(problem.Switched, plain.Count(count, "token"), reason).About(l.Source)
		t.result.Problems.Add(switched.Advising("`tokrec status` gives the commands that count or dismiss them"))
	}
}

// raiseTwin tells of a source whose process is read at another place too.
func (h *History) raiseTwin(t *tick, s *checkpoint.Source, twin *processes.Twin) {
	here := cmp.Or(s.EventName(t.HasReplicas), "its server")
	there := "the target " + twin.Target
	if twin.Target == h.Target.Name {
		there = cmp.Or(twin.Place.String(), there)
	}
	if twin.CountsToo {
		t.result.Problems.Add(problem.New(problem.CountedTwice, here, there).Since(h.AttemptMs))
	} else {
		t.result.Problems.Add(problem.New(problem.CountedElsewhere, there, here).Since(h.AttemptMs))
	}
}
