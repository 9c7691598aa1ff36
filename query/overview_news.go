package query

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/incident"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/runs"
	"github.com/tokrec/tokrec/store"
)

// happening is something of the past week that the overview names.
type happening struct {
	target, text string
	// weight orders happenings of one kind: the heaviest is named first.
	weight float64
}

// news returns a note for each of the past week's outages, slower runs and incidents, if there were any.
func (s *scope) news() (all []notes.Note, _ error) {
	week := s.between(s.NowMs-(7*24*time.Hour).Milliseconds(), s.UntilMs)
	var outages, slowerRuns []happening
	for _, t := range s.Targets {
		events, err := s.Tx.AppendEvents(nil, t, week.SinceMs, week.UntilMs)
		if err != nil {
			return nil, err
		}
		events = slices.DeleteFunc(events, func(e store.Event) bool { return !s.Includes(t.Name, e.Model, e.FromMs) })
		outages = append(outages, week.outagesOf(t, events)...)
		slower, err := week.slowerRunsOf(t, events)
		if err != nil {
			return nil, err
		}
		slowerRuns = append(slowerRuns, slower...)
	}
	incidents, err := week.incidentHappenings()
	return slices.Concat(
		newsNote("outage", "events", outages), newsNote("slower_run", "runs", slowerRuns), newsNote("incident", "incidents", incidents),
	), err
}

// newsNote names the two heaviest of some happenings, and the report that has them all.
func newsNote(kind notes.Kind, report string, happenings []happening) []notes.Note {
	const mostNamed = 2
	if len(happenings) == 0 {
		return nil
	}
	slices.SortStableFunc(happenings, func(a, b happening) int { return cmp.Compare(b.weight, a.weight) })
	var targets, texts []string
	for _, h := range happenings {
		targets = plain.AppendNew(targets, h.target)
		texts = append(texts, h.text)
	}
	named := texts[:min(len(texts), mostNamed)]
	list := plain.AndMore(strings.Join(named, ", "), len(texts)-len(named))
	return []notes.Note{notes.Verbatim(kind, targets, list+"; see `tokrec query "+report+" --since 7d`")}
}

// outagesOf sums up the times in which a target, or a part of it, could not be read at several ticks in a row.
func (s *scope) outagesOf(t *store.Target, events []store.Event) []happening {
	events = slices.DeleteFunc(slices.Clone(events), func(e store.Event) bool {
		isOutage := slices.Contains([]store.State{store.Down, store.Unreachable, store.Timeout}, store.State(e.Kind))
		return !isOutage || e.FromMs == e.UntilMs
	})
	if len(events) == 0 {
		return nil
	}
	var totalMs int64
	for _, e := range events {
		totalMs += e.UntilMs - e.FromMs
	}
	total := plain.Minutes(time.Duration(totalMs) * time.Millisecond)
	latest := slices.MaxFunc(events, func(a, b store.Event) int { return cmp.Compare(a.UntilMs, b.UntilMs) })
	subject := t.Name
	if latest.Source != "" {
		subject = "part of " + t.Name
	}
	state := strings.Replace(string(latest.Kind), string(store.Timeout), "timing out", 1)
	h := happening{target: t.Name, weight: float64(totalMs)}
	switch {
	case s.lastsStill(t, latest.UntilMs):
		h.text = fmt.Sprintf("%s has been %s since %s", subject, state, s.dayAndTime(latest.FromMs))
		h.weight += float64(s.NowMs) // ahead of all that have ended
	case len(events) == 1:
		h.text = fmt.Sprintf("%s was %s for %s %s", subject, state, total, s.onDay(latest.FromMs))
	default:
		h.text = fmt.Sprintf("%s had %d outages (%s)", subject, len(events), total)
	}
	return []happening{h}
}

// slowerRunsOf names each of a target's models that a run begun in the window has made slower.
func (s *scope) slowerRunsOf(t *store.Target, events []store.Event) (found []happening, _ error) {
	if !slices.ContainsFunc(events, func(e store.Event) bool { return e.Kind == store.Run }) {
		return nil, nil
	}
	slowdowns, err := runs.Slowdowns(s.Tx, t, s.SinceMs)
	for _, slowdown := range slowdowns {
		if !s.Includes(t.Name, slowdown.Model, slowdown.FromMs) {
			continue
		}
		since := cmp.Or(slowdown.Change, "its restart "+s.onDay(slowdown.FromMs))
		text := fmt.Sprintf("%s is %.0f%% slower since %s", subjectOf(t, slowdown.Model), 100*slowdown.Loss, since)
		found = append(found, happening{t.Name, text, slowdown.Loss})
	}
	return found, err
}

func (s *scope) incidentHappenings() (all []happening, _ error) {
	found, err := incident.InScope(s.ctx, &s.Scope)
	for _, i := range found.Incidents {
		t := s.Targets[slices.IndexFunc(s.Targets, func(t *store.Target) bool { return t.Name == i.Target })]
		h := happening{target: t.Name, weight: float64(i.UntilMs - i.FromMs)}
		h.text = fmt.Sprintf("%s was %s for %s %s", subjectOf(t, i.Model), i.Kind, plain.Minutes(i.Length()), s.onDay(i.FromMs))
		if s.lastsStill(t, i.UntilMs) {
			h.text = fmt.Sprintf("%s has been %s since %s", subjectOf(t, i.Model), i.Kind, s.dayAndTime(i.FromMs))
			h.weight += float64(s.NowMs)
		}
		all = append(all, h)
	}
	return all, err
}

// subjectOf names a model by its target, unless the target has several.
func subjectOf(t *store.Target, model string) string {
	if len(t.Models) > 1 {
		return notes.ModelName(t.Name, model)
	}
	return t.Name
}

// lastsStill reports whether something that was seen until a time was seen at a target's latest tick, and that is recent.
func (s *scope) lastsStill(t *store.Target, untilMs int64) bool {
	return untilMs >= t.Span().LastAttemptMs && !t.Retired && !s.IsOverdue(t)
}

// onDay returns "today", "yesterday", "on Tuesday" or "on 2 Nov".
func (s *scope) onDay(timeMs int64) string {
	switch {
	case timeMs >= s.midnightMs(0):
		return "today"
	case timeMs >= s.midnightMs(1):
		return "yesterday"
	case timeMs >= s.midnightMs(6):
		return s.Time(timeMs).Format("on Monday")
	}
	return s.Time(timeMs).Format("on 2 Jan")
}

// dayAndTime returns "09:26 today" or "09:26 on Tuesday".
func (s *scope) dayAndTime(timeMs int64) string {
	return s.Time(timeMs).Format("15:04 ") + s.onDay(timeMs)
}
