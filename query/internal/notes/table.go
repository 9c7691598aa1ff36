package notes

import (
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// ForTable returns the notes that every grouped report has.
func ForTable(t *aggregate.Table) []Note {
	all := slices.Concat(oneReading(t), overdue(t), switched(t), unobserved(t), ForCaveats(t))
	if t.Spec.Fields.Has(store.GenerationTokens) {
		all = slices.Concat(all, lost(t), voided(t), ForEstimated(t.EstimatedInRows(), t.Total.Tokens()), probesLeftOut(t), rounded(t), hiddenRestarts(t))
	}
	return append(all, unreported(t)...)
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

// aboutTargets returns a note that begins with the names of some targets, or none if there are none.
func aboutTargets(kind Kind, targets []string, message string) []Note {
	if len(targets) == 0 {
		return nil
	}
	return []Note{Verbatim(kind, targets, List(targets)+": "+message)}
}

func hasOneReading(t *store.Target) bool { return t.Span().FirstCountedMs == t.Span().LastReadingMs }

func oneReading(t *aggregate.Table) []Note {
	targets := targetsWhere(t, func(p *aggregate.TargetPart) bool {
		_, isClosed := t.Scope.AtClosing(p.Target)
		return hasOneReading(p.Target) && !p.Target.Retired && !isClosed
	})
	arguments := plain.Arguments(targets...)
	return aboutTargets(OneReading, targets, "one reading so far. Usage is counted from the next one on: "+
		"run `tokrec record "+arguments+"` again, or schedule it with `tokrec cron install "+arguments+"`")
}

func overdue(t *aggregate.Table) []Note {
	var targets []string
	var sinceMs int64
	for _, part := range t.Targets {
		lastMs := part.Target.Span().LastAttemptMs
		if t.Scope.IsOverdue(part.Target) && lastMs < t.Scope.UntilMs && slices.Contains(t.OpenTargets, part.Target.Name) {
			targets = append(targets, part.Target.Name)
			sinceMs = max(sinceMs, lastMs)
		}
	}
	if len(targets) == 0 {
		return nil
	}
	return []Note{New(Overdue, targets, fmt.Sprintf("no tick has read %s since %s; see `tokrec status`. "+
		"For a server that is gone for good, run `tokrec db retire NAME`", List(targets), minute(t.Scope, sinceMs)))}
}

func unobserved(t *aggregate.Table) []Note {
	if t.Total.CoveredMs >= t.Total.SpanMs {
		return nil
	}
	targets := targetsWhere(t, func(p *aggregate.TargetPart) bool {
		spanMs, coveredMs := p.Coverage.Observed(t.Total.Period, p.Models)
		return coveredMs < spanMs
	})
	length := time.Duration(t.Total.SpanMs-t.Total.CoveredMs) * time.Millisecond
	return []Note{New(Unobserved, targets,
		plain.Duration(length)+" of server time went unobserved, and tokens may be missing; see "+EventsCommand(t.Scope))}
}

// isNegligible reports whether some tokens are too few, among all, to change how a figure is read.
func isNegligible(tokens, allTokens int64) bool { return tokens == 0 || tokens < allTokens/1000 }

// ForEstimated says how many of the rows' tokens are estimated, unless that is negligible.
func ForEstimated(estimatedTokens, allTokens int64) []Note {
	if isNegligible(estimatedTokens, allTokens) {
		return nil
	}
	return []Note{New(Estimated, nil, fmt.Sprintf("estimated: %s (%s), whose time is not known exactly",
		plain.Count(estimatedTokens, "token"), render.Percent(float64(estimatedTokens)/float64(allTokens))))}
}

func probesLeftOut(t *aggregate.Table) []Note {
	if isNegligible(t.Total.ProbeTokens, t.Total.Tokens()) || t.Spec.IncludeProbes {
		return nil
	}
	return []Note{New(ProbesLeftOut, nil,
		"left out: "+plain.Count(t.Total.ProbeTokens, "token")+" of tokrec's own probes; --include-probes puts them in")}
}

func rounded(t *aggregate.Table) []Note {
	targets := targetsWhere(t, func(p *aggregate.TargetPart) bool {
		if then, isClosed := t.Scope.AtClosing(p.Target); isClosed {
			return then.Rounded
		}
		return p.Target.Rounded
	})
	return aboutTargets(Rounded, targets, "the server rounds its counters to six digits")
}

func hiddenRestarts(t *aggregate.Table) []Note {
	targets := targetsWhere(t, func(p *aggregate.TargetPart) bool {
		if then, isClosed := t.Scope.AtClosing(p.Target); isClosed {
			return then.RestartSign == store.ByCounters
		}
		return p.Target.RestartSign == store.ByCounters && !hasOneReading(p.Target)
	})
	return aboutTargets(HiddenRestarts, targets, "restarts show only when a counter falls, so one can hide")
}

// unreported names the figures that only some servers report, and the servers that do not.
func unreported(t *aggregate.Table) []Note {
	var names []string
	var partial store.FieldSet
	for _, figure := range []struct {
		field store.Field
		name  string
	}{
		{store.UncachedTokens, "prompt tokens"}, {store.CachedTokens, "cached tokens"}, {store.GenerationTokens, "generated tokens"},
		{store.Requests, "requests"}, {store.FinishedLength, "finish reasons"}, {store.Failed, "failures"},
		{store.DecodeMs, "work time"}, {store.Preemptions, "preemptions"}, {store.KVCacheBasisPoints, "KV cache use"},
	} {
		if (t.Spec.Fields & t.Total.Known & t.Total.Lacking).Has(figure.field) {
			names = append(names, figure.name)
			partial |= store.Fields(figure.field)
		}
	}
	targets := targetsWhere(t, func(p *aggregate.TargetPart) bool { return p.Lacking&partial != 0 })
	return aboutTargets(Unreported, targets, List(names)+" went unreported; sums hold only what was reported")
}
