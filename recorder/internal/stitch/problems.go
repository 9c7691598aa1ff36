package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/store"
)

// raiseProblems raises those that show only once the whole observation is stitched.
func (h *History) raiseProblems(t *tick) {
	found := &t.result.Problems
	if slices.ContainsFunc(h.Sources, func(s *source) bool { return !s.Unlisted && s.isShared(t.stampMs) }) {
		found.Add(problem.New(problem.SeveralProcesses).Since(t.sharedFromMs))
	}
	if h.Batch.Imported {
		h.Target.Problems = problem.AddPast(h.Target.Problems, *found, h.AttemptMs, t.stampMs)
		return
	}
	if first, second := h.findRepeatedProcess(t); first != "" {
		found.Add(problem.New(problem.CountedTwice, first, second).Since(h.AttemptMs))
	}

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

// raiseSwitch tells a person of the tokens that a switch has left out. Its event can still
// change, so the commands that settle it come from `tokrec status`.
func (t *tick) raiseSwitch(l eventLabel, out stepResult) {
	count := out.PromptTokens + out.GenerationTokens
	if count == 0 {
		return
	}
	reason := "another server answered (" + out.Reason + ")"
	if l.Source != "" {
		reason += " for " + l.Source
	}
	switched := problem.New(problem.Switched, plain.Count(count, "token"), reason)
	t.result.Problems.Add(switched.About(l.Source).Advising("`tokrec status` gives the commands that count or dismiss them"))
}
