package query

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// EventRow is a row of [Events].
type EventRow struct {
	// Until is zero for what happened at one moment.
	Time, Until time.Time
	Target      string
	Kind        store.EventKind
	Detail      string
	// Source names the replica, or the process within a merged answer. It is empty for a target that has only one.
	Source string
}

// Events lists openings, restarts, switches, overdue ticks, repairs, lost request
// records, and each run of attempts that gave no reading.
func Events(ctx context.Context, db store.DB, r Request) (*Report[EventRow], error) {
	return view(ctx, db, r, (*scope).events)
}

func (s *scope) events() (*Report[EventRow], error) {
	type R = EventRow
	report := newReport(s, "Events", []render.ColumnOf[R]{
		render.TimeColumn("time", "Time", func(r *R) time.Time { return r.Time }).AsKey(),
		render.TimeColumn("until", "", func(r *R) time.Time { return r.Until }),
		render.TextColumn("target", "Target", func(r *R) string { return r.Target }),
		render.TextColumn("kind", "Kind", func(r *R) string { return string(r.Kind) }),
		render.ProseColumn("detail", "Detail", func(r *R) string { return r.Detail }),
	})
	for _, t := range s.Targets {
		events, err := s.Tx.AppendEvents(nil, t, s.SinceMs, s.UntilMs)
		if err != nil {
			return nil, err
		}
		lastMs := t.Span().LastAttemptMs
		if s.IsOverdue(t) && lastMs < s.UntilMs && s.NowMs > s.SinceMs {
			events = append(events, store.Event{Kind: store.Gap, FromMs: lastMs, UntilMs: s.NowMs, Detail: "no tick since; see `tokrec status`"})
		}
		explainRestarts(t, events)
		for _, e := range events {
			if isListed(e.Kind) && s.Includes(t.Name, e.Model, e.FromMs) {
				report.Rows = append(report.Rows, s.newEventRow(t.Name, e))
			}
		}
		if err := s.ctx.Err(); err != nil {
			return nil, err
		}
		if len(report.Rows) > aggregate.MaxRows {
			return nil, aggregate.TooManyRows()
		}
	}
	slices.SortStableFunc(report.Rows, func(a, b R) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Target, b.Target)) })
	if slices.ContainsFunc(report.Rows, func(r R) bool { return r.Until.After(r.Time) }) {
		report.columns = slices.Insert(report.columns, 1, render.NewColumn("", "For", render.Text, eventLength))
	}
	if len(report.Rows) == 0 {
		note := notes.ForNoRows(&s.Scope)
		if s.Attempts.FirstAttemptMs < s.UntilMs && s.Attempts.LastAttemptMs >= s.SinceMs && len(s.Targets) > 0 {
			note = notes.New(problem.NoRows, nil, "no restart, outage or missed tick in this window. Try --since all for earlier ones")
		}
		report.addNotes(note)
	}
	return report, nil
}

// isListed is false for the events that only serve other reports.
func isListed(kind store.EventKind) bool {
	return kind != store.Uncovered && kind != store.Paused && kind != store.Run && kind != store.Counted
}

// explainRestarts adds to each restart's detail the uncovered time that led up to it.
func explainRestarts(t *store.Target, events []store.Event) {
	var restarts []*store.Event
	for i := range events {
		if kind := events[i].Kind; kind == store.Restart || kind == store.Switched {
			restarts = append(restarts, &events[i])
		}
	}
	slices.SortFunc(restarts, func(a, b *store.Event) int { return cmp.Compare(a.FromMs, b.FromMs) })
	uncovered := map[*store.Event]timerange.Union{}
	for _, gap := range events {
		if gap.Kind != store.Uncovered || gap.UntilMs <= t.Live.FirstCountedMs && gap.UntilMs > t.Imported.LastAttemptMs {
			continue // before the first reading, the attempts' own states explain it
		}
		later := restarts[sort.Search(len(restarts), func(i int) bool { return restarts[i].FromMs >= gap.UntilMs }):]
		isOfGap := func(e *store.Event) bool {
			return (gap.Model == "" || gap.Model == e.Model) && (gap.Source == "" || gap.Source == e.Source)
		}
		if at := slices.IndexFunc(later, isOfGap); at >= 0 {
			uncovered[later[at]] = append(uncovered[later[at]], timerange.Range{FromMs: gap.FromMs, UntilMs: gap.UntilMs})
		}
	}
	for restart, own := range uncovered {
		ms := timerange.NewUnion(own).MsWithin(timerange.Range{UntilMs: restart.FromMs})
		restart.Detail += ", after " + plain.Duration(time.Duration(ms)*time.Millisecond) + " unobserved"
	}
}

func eventLength(r *EventRow) render.Cell {
	if !r.Until.After(r.Time) {
		return render.Cell{Known: true}
	}
	return render.Cell{Known: true, Text: plain.Duration(r.Until.Sub(r.Time))}
}

func (s *scope) newEventRow(target string, e store.Event) EventRow {
	r := EventRow{Time: s.Time(e.FromMs), Target: target, Kind: e.Kind, Detail: detailWithCounts(e), Source: e.Source}
	switch e.Kind {
	case store.Opening, store.Switched, store.Restart, store.Accepted:
	default:
		r.Until = s.Time(e.UntilMs)
	}
	// The detail begins with what the event is about, where that is not the whole target.
	subject := e.Model
	if subject == target {
		subject = ""
	}
	if e.Source != "" && e.Source != e.Model {
		subject = strings.TrimSpace(subject + " at " + e.Source)
	}
	if subject != "" {
		r.Detail = subject + ": " + r.Detail
	}
	return r
}

// detailWithCounts returns an event's detail, with its tokens where it has any to tell of.
func detailWithCounts(e store.Event) string {
	counts := notes.Counts(e.PromptTokens, e.GenerationTokens, e.Requests)
	var outcome string
	switch {
	case e.Kind == store.Opening:
		return counts + " before the first reading"
	case e.Kind == store.Gap:
		return cmp.Or(e.Detail, "no tick ran")
	case e.Kind == store.Switched:
		outcome = "left out"
	case e.Kind == store.Accepted, e.Kind == store.Unusual && leftout.HasTokens(e):
		outcome = "counted"
	case e.Kind == store.Voided:
		outcome = "taken out"
	case e.Kind == store.Lost && leftout.HasTokens(e):
		outcome = "without a record"
	case e.Kind == store.Lost && e.Requests > 0:
		counts = plain.Count(e.Requests, "request")
		outcome = "without a record"
	default:
		return e.Detail
	}
	if e.Detail == "" {
		return counts + " " + outcome
	}
	return e.Detail + "; " + counts + " " + outcome
}
