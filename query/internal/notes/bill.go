package notes

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/store"
)

// ForUsage returns the notes that only a report of cost and finality has.
func ForUsage(t *aggregate.Table) []Note {
	all := ofWindow(t, slices.Concat(cachedUnknown(t), notFinal(t)))
	for i, note := range all {
		// The usual reason needs no names: the window reaches the present.
		hasRow := func(p *aggregate.TargetPart) bool { return slices.Contains(note.Targets, p.Target.Name) }
		if note.Kind == problem.NotFinal && slices.ContainsFunc(t.Targets, hasRow) {
			all[i].Text = "+ Not final: the next reading can still add to this row."
		}
	}
	return all
}

// BillProblems returns the problems of a table of usage that stop a strict bill. Each is of one target, or of none.
func BillProblems(t *aggregate.Table) []problem.Problem {
	all := ofModels(problem.Unpriced, t.Unpriced)
	if t.Currency == "" {
		all = append(all, problem.New(problem.NoPrices))
	}
	if t.Scope.Billing.HasOwners(t.Scope.Window()) {
		all = append(all, ofModels(problem.Unowned, t.Unowned)...)
	}
	all = slices.Concat(all, futureTimestamps(t.Scope), tableProblems(t), cachedUnknown(t), notFinal(t))
	return slices.DeleteFunc(all, func(p problem.Problem) bool { return !p.StopsBill() })
}

// futureTimestamps stop a bill, because `db rewind` may move tokens into it.
func futureTimestamps(s *aggregate.Scope) (all []problem.Problem) {
	for _, t := range s.Targets {
		if s.HasFutureTimestamps(t) {
			ahead := time.Duration(t.Span().LastAttemptMs-s.NowMs) * time.Millisecond
			all = append(all, problem.New(problem.FutureTimestamps, plain.Duration(ahead)).On(t.Name))
		}
	}
	return all
}

func cachedUnknown(t *aggregate.Table) (all []problem.Problem) {
	for _, m := range t.Undiscounted {
		part := t.Targets[slices.IndexFunc(t.Targets, func(p *aggregate.TargetPart) bool { return p.Target.Name == m.Target })]
		share := float64(part.UnsplitPromptTokens) / float64(part.PromptTokens)
		whose := m.Model
		if share < 1 && len(part.Models) == 1 {
			whose = "some requests to " + m.Model // as while a vLLM is short of KV space
		}
		all = append(all, problem.New(problem.CachedUnknown, whose).On(m.Target).Touching(share))
	}
	return all
}

// notFinal advises retiring only those of the open targets that are not being read.
func notFinal(t *aggregate.Table) []problem.Problem {
	if len(t.Rows) == 0 {
		return nil
	}
	var unread []string
	allAreRetired := true
	for _, target := range t.Scope.Targets {
		if target.Retired || !slices.Contains(t.OpenTargets, target.Name) {
			continue
		}
		allAreRetired = false
		if t.Scope.IsOverdue(target) || target.State != store.Up {
			unread = append(unread, target.Name)
		}
	}
	open := problem.New(problem.NotFinal, plain.Quoted(unread...))
	switch {
	case allAreRetired && t.Scope.UntilMs > t.Scope.NowMs:
		open = open.Advising("it can be recorded again until the window ends")
	case unread == nil:
		open = open.Advising("")
	}
	return open.OnEach(t.OpenTargets)
}

// Unpriced returns a warning if some tokens have no price.
func Unpriced(t *aggregate.Table) []string {
	return problem.Lines(ofModels(problem.Unpriced, t.Unpriced))
}

// Unowned returns a warning if some usage has no owner.
func Unowned(t *aggregate.Table) []string { return problem.Lines(ofModels(problem.Unowned, t.Unowned)) }

// ofModels returns a problem that names some models, or none if there are none.
func ofModels(kind problem.Kind, models []billing.ModelOnTarget) []problem.Problem {
	if len(models) == 0 {
		return nil
	}
	var names []string
	for _, m := range models {
		names = append(names, ModelName(m.Target, m.Model))
	}
	return []problem.Problem{problem.New(kind, plain.List(names))}
}
