package query

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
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
}

// Events lists openings, restarts, switches, overdue ticks, and each run of attempts that gave no reading.
func Events(ctx context.Context, db store.DB, r Request) (*Report[EventRow], error) {
	return view(ctx, db, r, (*scope).events)
}

func (s *scope) events() (*Report[EventRow], error) {
	type R = EventRow
	report := newReport(s, "Events", []column[R]{
		timeColumn("time", "Time", func(r *R) time.Time { return r.Time }).key(),
		timeColumn("until", "", func(r *R) time.Time { return r.Until }),
		textColumn("target", "Target", func(r *R) string { return r.Target }),
		textColumn("kind", "Kind", func(r *R) string { return string(r.Kind) }),
		proseColumn("detail", "Detail", func(r *R) string { return r.Detail }),
	})
	for _, t := range s.targets {
		events, err := s.tx.AppendEvents(nil, t, s.sinceMs, s.untilMs)
		if err != nil {
			return nil, err
		}
		if lastMs := t.Span().LastAttemptMs; s.isOverdue(t) && lastMs < s.untilMs && s.nowMs > s.sinceMs {
			events = append(events, store.Event{Kind: store.Gap, FromMs: lastMs, UntilMs: s.nowMs, Detail: "no tick since; see `tokrec status`"})
		}
		for _, e := range events {
			if e.Kind != store.Uncovered && (e.Model == "" || passes(s.Models, e.Model)) {
				report.Rows = append(report.Rows, s.newEventRow(t.Name, e))
			}
		}
		if len(report.Rows) > maxRows {
			return nil, errTooManyRows()
		}
	}
	slices.SortStableFunc(report.Rows, func(a, b R) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Target, b.Target)) })
	if slices.ContainsFunc(report.Rows, func(r R) bool { return r.Until.After(r.Time) }) {
		report.columns = slices.Insert(report.columns, 1, newColumn("", "For", render.Text, eventLength))
	}
	if len(report.Rows) == 0 {
		report.Notes = []string{s.adviceForNoRows()}
		if s.attempts.FirstAttemptMs < s.untilMs && s.attempts.LastAttemptMs >= s.sinceMs && len(s.targets) > 0 {
			report.Notes = []string{"No restart, outage or missed tick in this window. Try --since all for earlier ones."}
		}
	}
	return report, nil
}

func eventLength(r *EventRow) render.Cell {
	if !r.Until.After(r.Time) {
		return render.Cell{Known: true}
	}
	return render.Cell{Known: true, Text: plain.Duration(r.Until.Sub(r.Time))}
}

func (s *scope) newEventRow(target string, e store.Event) EventRow {
	r := EventRow{Time: s.time(e.FromMs), Target: target, Kind: e.Kind, Detail: e.Detail}
	counts := func() string {
		return describeCounts(known(e.PromptTokens), known(e.GenerationTokens), known(e.Requests))
	}
	switch e.Kind {
	case store.Opening:
		r.Detail = counts() + " before the first reading"
	case store.Switched:
		r.Detail += "; " + counts() + " left out"
	case store.Restart:
	case store.Gap:
		r.Until, r.Detail = s.time(e.UntilMs), cmp.Or(e.Detail, "no tick ran")
	default:
		r.Until = s.time(e.UntilMs)
	}
	if e.Model != "" && e.Model != target {
		r.Detail = e.Model + ": " + r.Detail
	}
	return r
}
