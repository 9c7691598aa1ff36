package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// facts are what the footnotes are made of, gathered from the targets that have rows.
type facts struct {
	opening []Opening
	// Each lists targets.
	readOnce, overdue, switched, rounded, anonymous []string
	overdueSinceMs                                  int64
	// Each lists models that have such tokens.
	unpriced, unowned []string
	// lacking has, by target, the figures that it served tokens without reporting.
	lacking map[string]store.FieldSet
}

func (f *facts) noteLacking(target string, fields store.FieldSet) {
	if f.lacking == nil {
		f.lacking = map[string]store.FieldSet{}
	}
	f.lacking[target] |= fields
}

func nameOf(target, model string) string {
	if model == target {
		return target
	}
	return model + " on " + target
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
	if s.isOverdue(t) && span.LastAttemptMs < s.untilMs {
		f.overdue, f.overdueSinceMs = append(f.overdue, t.Name), max(f.overdueSinceMs, span.LastAttemptMs)
	}
	if span.FirstCountedMs == span.LastReadingMs && !t.Retired {
		f.readOnce = append(f.readOnce, t.Name)
	}
	if t.Rounded {
		f.rounded = append(f.rounded, t.Name)
	}
	if t.RestartSign == store.ByCounters && span.FirstCountedMs != span.LastReadingMs {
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
	again := plain.Arguments(g.facts.readOnce...)
	add(g.facts.readOnce, "%s: one reading so far. Usage is counted from the next one on: "+
		"run `tokrec record "+again+"` again, or schedule it with `tokrec cron install "+again+"`.")
	add(g.facts.overdue, "No tick has read %s since "+g.time(g.facts.overdueSinceMs).Format(minuteLayout)+
		"; see `tokrec status`. For a server that is gone for good, run `tokrec db retire NAME`.")
	add(g.facts.switched, "Another server answered in place of %s, and its tokens are left out; see `tokrec query events`.")
	if g.total.coveredMs < g.total.spanMs {
		notes = append(notes, fmt.Sprintf("%s of server time went unobserved, and tokens may be missing; see `tokrec query events`.",
			plain.Duration(time.Duration(g.total.spanMs-g.total.coveredMs)*time.Millisecond)))
	}
	if g.fields.Has(store.GenerationTokens) {
		notes = append(notes, g.tokenNotes()...)
	}
	return append(notes, g.partialNotes()...)
}

// tokenNotes are for the reports that count tokens or requests.
func (g *grid) tokenNotes() (notes []string) {
	var estimated int64
	for _, r := range g.rows {
		estimated += r.estimated
	}
	if estimated > 0 {
		notes = append(notes, fmt.Sprintf("Estimated: %s (%s), where a row starts or ends between two readings.",
			plain.Count(estimated, "token"), render.Percent(float64(estimated)/float64(g.total.Tokens()))))
	}
	if g.total.ProbeTokens > 0 && !g.IncludeProbes {
		notes = append(notes, fmt.Sprintf("Left out: %s of tokrec's own probes; --include-probes puts them in.",
			plain.Count(g.total.ProbeTokens, "token")))
	}
	if len(g.facts.rounded) > 0 {
		notes = append(notes, listOf(g.facts.rounded)+": the server rounds its counters to six digits.")
	}
	if len(g.facts.anonymous) > 0 {
		notes = append(notes, listOf(g.facts.anonymous)+": restarts show only when a counter falls, so one can hide.")
	}
	return notes
}

// partialNotes names the figures that only some servers report, and the servers that do not.
func (g *grid) partialNotes() []string {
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
		if (g.fields & g.total.Known & g.total.Lacking).Has(figure.field) {
			names, partial = append(names, figure.name), partial|store.Fields(figure.field)
		}
	}
	if partial == 0 {
		return nil
	}
	targets := slices.DeleteFunc(slices.Sorted(maps.Keys(g.facts.lacking)), func(name string) bool { return g.facts.lacking[name]&partial == 0 })
	return []string{listOf(targets) + ": " + listOf(names) + " went unreported; sums hold only what was reported."}
}

// openingNotes gives each balance while they are all that there is to show, and later the sum of many.
func (g *grid) openingNotes() (notes []string) {
	const few = 2
	opening := g.facts.opening
	if len(opening) > few && g.total.Tokens() > 0 {
		var prompt, generation int64
		for _, o := range opening {
			prompt, generation = prompt+*cmp.Or(o.PromptTokens, new(int64)), generation+*cmp.Or(o.GenerationTokens, new(int64))
		}
		return []string{fmt.Sprintf("%s, in no window: %s.", plain.Count(len(opening), "opening balance"), describeCounts(&prompt, &generation, nil))}
	}
	for _, o := range opening {
		name := o.Target
		if slices.ContainsFunc(opening, func(other Opening) bool { return other.Target == o.Target && other.Model != o.Model }) {
			name = nameOf(o.Target, o.Model)
		}
		notes = append(notes, fmt.Sprintf("Opening balance of %s, in no window: %s.", name, describeCounts(o.PromptTokens, o.GenerationTokens, nil)))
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

// warnings are those of every report.
func (s *scope) warnings() (warnings []string) {
	for _, pattern := range s.Targets {
		// With no target at all, the advice for no rows says so.
		if len(s.targets) > 0 && !slices.ContainsFunc(s.targets, func(t *store.Target) bool { return matches(pattern, t.Name) }) {
			warnings = append(warnings, fmt.Sprintf("no target matches %q; `tokrec status` lists them", pattern))
		}
	}
	for _, t := range s.targets {
		if lastMs := t.Span().LastAttemptMs; lastMs > s.nowMs+store.ClockSlack.Milliseconds() {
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
	return fmt.Sprintf("No data in this window, which ends at %s. The history runs from %s to %s; try --since all.",
		s.time(s.untilMs).Format(minuteLayout), s.time(s.attempts.FirstAttemptMs).Format(minuteLayout), s.time(s.attempts.LastAttemptMs).Format(minuteLayout))
}
