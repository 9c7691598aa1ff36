package notes

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// ForTable returns the notes that every grouped report has. With no rows, a tick's problem can be the reason.
func ForTable(t *aggregate.Table) []Note {
	if !slices.ContainsFunc(t.Rows, (*aggregate.Row).IsRead) {
		return append([]Note{ForNoRows(t.Scope)}, ofWindow(t, ofTicks(t))...)
	}
	return ofWindow(t, tableProblems(t))
}

// ofWindow returns the notes of a table's problems. In a closed month nothing can be
// cured and no note may change, so those of its bill have no next step.
func ofWindow(t *aggregate.Table, problems []problem.Problem) []Note {
	isClosed := t.Scope.Billing.MonthOf(t.Scope.Window()) != nil
	for i, p := range problems {
		if entry := p.Kind.Entry(); isClosed && (entry.HasHistory || entry.Bill == problem.Stops) {
			problems[i] = p.Advising("")
		}
	}
	return Of(problems...)
}

// tableProblems returns what can be wrong with any table. Those that stop a bill do so by being listed here.
func tableProblems(t *aggregate.Table) []problem.Problem {
	all := slices.Concat(oneReading(t), overdue(t), switched(t), unobserved(t), ofTicks(t))
	if t.Spec.Fields.Has(store.GenerationTokens) {
		all = slices.Concat(all,
			lost(t),
			tokenless(t),
			voided(t),
			Estimated(t.EstimatedInRows(), t.Total.Tokens()),
			probesLeftOut(t),
			rounded(t),
			hiddenRestarts(t),
		)
	}
	return slices.Concat(all, ofUsers(t), unreported(t))
}

// targetsWhere returns the names of the table's targets that pass a test.
func targetsWhere(t *aggregate.Table, test func(*aggregate.TargetPart) bool) (names []string) {
	for _, part := range t.Targets {
		if test(part) {
			names = append(names, part.Target.Name)
		}
	}
	return names
}

func hasOneReading(t *store.Target) bool { return t.Span().FirstCountedMs == t.Span().LastReadingMs }

func oneReading(t *aggregate.Table) []problem.Problem {
	targets := targetsWhere(t, func(p *aggregate.TargetPart) bool {
		_, isClosed := t.Scope.AtClosing(p.Target)
		return hasOneReading(p.Target) && !p.Target.Retired && !isClosed
	})
	return problem.New(problem.OneReading).OnEach(targets)
}

func overdue(t *aggregate.Table) (all []problem.Problem) {
	for _, part := range t.Targets {
		lastMs := part.Target.Span().LastAttemptMs
		if t.Scope.IsOverdue(part.Target) && lastMs < t.Scope.UntilMs && slices.Contains(t.OpenTargets, part.Target.Name) {
			all = append(all, problem.New(problem.Overdue, minute(t.Scope, lastMs)).On(part.Target.Name))
		}
	}
	return all
}

func unobserved(t *aggregate.Table) []problem.Problem {
	const roundsToWhole = 0.0005
	var worstShare float64
	for _, r := range t.Rows {
		worstShare = max(worstShare, float64(r.SpanMs-r.CoveredMs)/float64(max(r.SpanMs, 1)))
	}
	if t.Total.CoveredMs >= t.Total.SpanMs || worstShare <= roundsToWhole {
		return nil
	}
	targets := targetsWhere(t, func(p *aggregate.TargetPart) bool {
		spanMs, coveredMs := p.Coverage.Observed(t.Total.Period, p.Models)
		return coveredMs < spanMs
	})
	length := plain.Duration(time.Duration(t.Total.SpanMs-t.Total.CoveredMs) * time.Millisecond)
	if len(targets) > 1 {
		length += " in all" // it is their sum, and can be longer than the window
	}
	return problem.New(problem.Unobserved, length, EventsCommand(t.Scope)).Touching(worstShare).OnEach(targets)
}

// isNegligible reports whether some tokens are too few, among all, to change how a figure is read.
func isNegligible(tokens, allTokens int64) bool { return tokens == 0 || tokens < allTokens/1000 }

// Estimated says how many of the rows' tokens are estimated, unless that is negligible.
func Estimated(estimatedTokens, allTokens int64) []problem.Problem {
	if isNegligible(estimatedTokens, allTokens) {
		return nil
	}
	share := float64(estimatedTokens) / float64(allTokens)
	return []problem.Problem{problem.New(problem.Estimated, plain.Count(estimatedTokens, "token"), render.Percent(share)).Touching(share)}
}

func tokenless(t *aggregate.Table) (all []problem.Problem) {
	nextSteps := map[string]string{
		"llama-swap": "a stream has them only if it ends with its `usage`, which vLLM sends when started with --enable-force-include-usage",
		"ollama":     "Ollama logs no output for MLX models and nothing for cloud models, so use GGUF models where the count matters",
	}
	for _, part := range t.Targets {
		// Requests whose records were lost ran too, and are in no row.
		var lost int64
		for _, e := range part.LeftOut {
			if e.Kind == store.Lost && !leftout.HasTokens(e) {
				lost += max(e.Requests, 0)
			}
		}
		count := part.TokenlessRequests + lost
		if count == 0 {
			continue
		}
		share := float64(count) / float64(max(part.Requests+lost, count))
		p := problem.New(problem.TokenlessRequests, plain.Count(count, "request"), render.Percent(share))
		if part.TokenlessRequests > lost {
			p = p.Advising(nextSteps[part.Target.Engine])
		}
		all = append(all, p.Touching(share).On(part.Target.Name))
	}
	return all
}

func probesLeftOut(t *aggregate.Table) []problem.Problem {
	if isNegligible(t.Total.ProbeTokens, t.Total.Tokens()) || t.Spec.IncludeProbes {
		return nil
	}
	share := float64(t.Total.ProbeTokens) / float64(max(t.Total.Tokens(), 1))
	return []problem.Problem{problem.New(problem.ProbesLeftOut, plain.Count(t.Total.ProbeTokens, "token")).Touching(share)}
}

func rounded(t *aggregate.Table) []problem.Problem {
	targets := targetsWhere(t, func(p *aggregate.TargetPart) bool {
		if then, isClosed := t.Scope.AtClosing(p.Target); isClosed {
			return then.Rounded
		}
		return p.Target.Rounded
	})
	return problem.New(problem.Rounded).OnEach(targets)
}

func hiddenRestarts(t *aggregate.Table) []problem.Problem {
	targets := targetsWhere(t, func(p *aggregate.TargetPart) bool {
		if then, isClosed := t.Scope.AtClosing(p.Target); isClosed {
			return then.RestartSign == store.ByCounters
		}
		return p.Target.RestartSign == store.ByCounters && !hasOneReading(p.Target)
	})
	return problem.New(problem.HiddenRestarts).OnEach(targets)
}

// unreported names, for each target, the figures that it does not report and others do.
func unreported(t *aggregate.Table) (all []problem.Problem) {
	figures := []struct {
		field store.Field
		name  string
	}{
		{store.UncachedTokens, "prompt tokens"}, {store.CachedTokens, "cached tokens"}, {store.GenerationTokens, "generated tokens"},
		{store.Requests, "requests"}, {store.FinishedLength, "finish reasons"}, {store.Failed, "failures"},
		{store.DecodeMs, "work time"}, {store.Preemptions, "preemptions"}, {store.KVCacheBasisPoints, "KV cache use"},
	}
	for _, part := range t.Targets {
		var names []string
		for _, figure := range figures {
			if (t.Spec.Fields & t.Total.Known & part.Lacking).Has(figure.field) {
				names = append(names, figure.name)
			}
		}
		if names != nil {
			all = append(all, problem.New(problem.Unreported, plain.List(names)).On(part.Target.Name))
		}
	}
	return all
}
