package query

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
)

// facts are what the footnotes are made of, gathered from the targets that have rows.
type facts struct {
	opening []Opening
	// Each lists targets, or for unpriced, models.
	readOnce, overdue, switched, rounded, anonymous, unpriced []string
}

func (f *facts) note(s *scope, t *store.Target, events []store.Event) {
	for _, e := range events {
		if !passes(s.Models, e.Model) {
			continue
		}
		switch e.Kind {
		case store.Opening:
			f.opening = append(f.opening, Opening{
				t.Name, e.Model, s.time(e.FromMs), known(e.PromptTokens), known(e.CachedTokens), known(e.GenerationTokens), known(e.Requests),
			})
		case store.Switched:
			f.switched = appendNew(f.switched, t.Name)
		}
	}
	span := t.Span()
	switch {
	case s.isOverdue(t) && span.LastAttemptMs < s.untilMs:
		f.overdue = append(f.overdue, fmt.Sprintf("%s (last tried %s)", t.Name, s.time(span.LastAttemptMs).Format(minuteLayout)))
	case span.FirstCountedMs == span.LastReadingMs:
		f.readOnce = append(f.readOnce, t.Name)
	}
	if t.Rounded {
		f.rounded = append(f.rounded, t.Name)
	}
	if t.RestartSign == "counters" && span.FirstCountedMs != span.LastReadingMs {
		f.anonymous = append(f.anonymous, t.Name)
	}
}

// listOf names a few items and counts the rest.
func listOf(items []string) string {
	const named = 4
	switch n := len(items); {
	case n > named:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:named-1], ", "), n-named+1)
	case n > 1:
		return strings.Join(items[:n-1], ", ") + " and " + items[n-1]
	}
	return strings.Join(items, "")
}

// notes returns the footnotes that every grouped report has.
func (g *grid) notes() (notes []string) {
	add := func(names []string, format string) {
		if len(names) > 0 {
			notes = append(notes, fmt.Sprintf(format, listOf(names)))
		}
	}
	add(g.facts.readOnce, "%s: one reading so far. Usage is counted from the next one on: "+
		"run `tokrec record` again, or schedule it with `tokrec cron install`.")
	add(g.facts.overdue, "Not being recorded: %s. See `tokrec status`; if a server is gone for good, run `tokrec db retire NAME`.")
	add(g.facts.switched, "Another server answered in place of %s, and its tokens are left out; see `tokrec query events`.")
	if g.total.coveredMs < g.total.spanMs {
		notes = append(notes, fmt.Sprintf("Coverage: %s not observed, in which tokens may have gone uncounted; see `tokrec query events`.",
			plain.Duration(time.Duration(g.total.spanMs-g.total.coveredMs)*time.Millisecond)))
	}
	if g.fields.Has(store.GenerationTokens) {
		notes = append(notes, g.tokenNotes()...)
	}
	add(g.partialFigures(), "Only some of the servers report %s; those figures are theirs alone.")
	return notes
}

// tokenNotes are for the reports that count tokens or requests.
func (g *grid) tokenNotes() (notes []string) {
	var estimated int64
	for _, r := range g.rows {
		estimated += r.estimated
	}
	if estimated > 0 {
		notes = append(notes, fmt.Sprintf("%s are estimated: they come from intervals that a row's start or end cuts in two.",
			plain.Count(estimated, "token")))
	}
	if g.total.ProbeTokens > 0 && !g.IncludeProbes {
		notes = append(notes, fmt.Sprintf("%s of tokrec's own probes are left out; --include-probes puts them in.",
			plain.Count(g.total.ProbeTokens, "token")))
	}
	if len(g.facts.rounded) > 0 {
		notes = append(notes, listOf(g.facts.rounded)+": the server prints six digits of its counters, so counts are that exact.")
	}
	if len(g.facts.anonymous) > 0 {
		notes = append(notes, listOf(g.facts.anonymous)+": restarts show only when a counter falls, so one can hide.")
	}
	return notes
}

func (g *grid) partialFigures() (names []string) {
	for _, figure := range []struct {
		field store.Field
		name  string
	}{
		{store.UncachedTokens, "prompt tokens"}, {store.CachedTokens, "cached tokens"}, {store.GenerationTokens, "generated tokens"},
		{store.Requests, "requests"}, {store.FinishedLength, "finish reasons"}, {store.Failed, "failures"},
		{store.DecodeMs, "work time"}, {store.Preemptions, "preemptions"}, {store.KVCacheBasisPoints, "KV cache use"},
	} {
		if (g.fields & g.total.Known & g.total.Lacking).Has(figure.field) {
			names = append(names, figure.name)
		}
	}
	return names
}

func (g *grid) openingNotes() (notes []string) {
	const shown = 5
	for _, o := range g.facts.opening[:min(len(g.facts.opening), shown)] {
		notes = append(notes, fmt.Sprintf("Opening balance of %s at %s, in no window: %s.",
			o.Target, o.Time.Format(minuteLayout), describeCounts(o.PromptTokens, o.GenerationTokens, o.Requests)))
	}
	if more := len(g.facts.opening) - shown; more > 0 {
		notes = append(notes, fmt.Sprintf("`tokrec query events` lists %s.", plain.Count(more, "more opening balance")))
	}
	return notes
}

func describeCounts(promptTokens, generationTokens, requests *int64) string {
	var tokens, parts []string
	if promptTokens != nil {
		tokens = append(tokens, plain.Int(*promptTokens)+" prompt")
	}
	if generationTokens != nil {
		tokens = append(tokens, plain.Int(*generationTokens)+" generated")
	}
	if tokens != nil {
		parts = append(parts, listOf(tokens)+" tokens")
	}
	if requests != nil {
		parts = append(parts, plain.Count(*requests, "request"))
	}
	return strings.Join(parts, ", ")
}

func (s *scope) clockWarnings() (warnings []string) {
	for _, t := range s.targets {
		if lastMs := t.Span().LastAttemptMs; lastMs > s.nowMs+clockSlackMs {
			warnings = append(warnings, fmt.Sprintf("%s has stamps up to %s, so its recent tokens lie in the future; "+
				"if the clock is right now, run `tokrec db rewind`", t.Name, s.time(lastMs).Format(minuteLayout)))
		}
	}
	return warnings
}

// adviceForNoRows says why a window is empty, and what to do.
func (s *scope) adviceForNoRows() string {
	switch {
	case len(s.targets) == 0 && len(s.otherNames) > 0:
		return "No target matches. The database has " + listOf(s.otherNames) + "."
	case len(s.targets) == 0:
		return "Nothing is recorded yet. Start with `tokrec record :8000` (your server's address)."
	case !slices.ContainsFunc(s.targets, func(t *store.Target) bool { return t.Span().LastReadingMs != 0 }):
		return "No server has given a reading yet. `tokrec status` says why."
	case len(s.Models) > 0 && s.attempts.FirstAttemptMs < s.untilMs:
		return "No model matches in this window. Leave out --model to see the models, or try --since all."
	}
	return fmt.Sprintf("No data in this window. The history runs from %s to %s; try --since all.",
		s.time(s.attempts.FirstAttemptMs).Format(minuteLayout), s.time(s.attempts.LastAttemptMs).Format(minuteLayout))
}
