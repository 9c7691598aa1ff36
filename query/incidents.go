package query

import (
	"context"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/incident"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// IncidentRow is a row of [Incidents].
type IncidentRow struct {
	// Time and Until are not clipped to the window.
	Time, Until   time.Time
	Target, Model string
	// Kind is "slow", "hung" or "failing".
	Kind string
	// Source and Metric name what showed the incident, as in [LatencyRow]. Either may be empty.
	Source, Metric string
	// ValueMs is the metric's mean in the incident, and UsualMs its median over
	// the half-hours of the seven days before. Both are nil if no time was measured.
	ValueMs, UsualMs *float64
	// Cause is "more_traffic", "longer_prompts", "cache_misses", "slower_server" or "unknown".
	Cause string
	// Detail gives the evidence.
	Detail string

	// evidence is the metric's values and the Detail, in words.
	evidence string
}

// Incidents lists the times in which a model was slow, hung or failing, with their causes.
func Incidents(ctx context.Context, db store.DB, r Request) (*Report[IncidentRow], error) {
	return view(ctx, db, r, (*scope).incidents)
}

func (s *scope) incidents() (*Report[IncidentRow], error) {
	found, err := incident.InScope(s.ctx, &s.Scope)
	if err != nil {
		return nil, err
	}
	report := newReport(s, "Incidents", incidentColumns())
	for _, i := range found.Incidents {
		report.Rows = append(report.Rows, IncidentRow{
			Time: s.Time(i.FromMs), Until: s.Time(i.UntilMs), Target: i.Target, Model: i.Model, Kind: string(i.Kind),
			Source: i.Source, Metric: i.Metric, ValueMs: i.ValueMs, UsualMs: i.UsualMs, Cause: string(i.Cause), Detail: i.FullDetail(),
			evidence: i.Evidence(),
		})
	}
	showModelIfNeeded(report, func(r *IncidentRow) (target, model string) { return r.Target, r.Model })
	switch {
	case len(report.Rows) > 0:
	case len(found.Timed)+len(found.Untimed) > 0:
		report.addNotes(notes.New(problem.NoRows, nil, "no incident was found in this window"))
	default:
		report.addNotes(notes.ForNoRows(&s.Scope))
	}
	if len(found.Untimed) > 0 {
		report.addNotes(notes.Verbatim(problem.Unreported, found.Untimed, plain.List(found.Untimed)+
			": no latency or probe is recorded in this window, so slowness cannot be seen. `tokrec record --probe` adds probes"))
	}
	return report, nil
}

func incidentColumns() []render.ColumnOf[IncidentRow] {
	type R = IncidentRow
	return []render.ColumnOf[R]{
		render.TimeColumn("time", "", func(r *R) time.Time { return r.Time }),
		render.TimeColumn("until", "", func(r *R) time.Time { return r.Until }),
		minuteColumn("Time", func(r *R) time.Time { return r.Time }).AsKey(),
		lengthColumn(func(r *R) time.Duration { return r.Until.Sub(r.Time) }),
		render.TextColumn("target", "Target", func(r *R) string { return r.Target }),
		render.TextColumn("model", "", func(r *R) string { return r.Model }),
		render.TextColumn("kind", "Kind", func(r *R) string { return r.Kind }),
		render.TextColumn("metric", "", func(r *R) string { return r.Metric }),
		render.FloatColumn("value_ms", "", render.Millis, func(r *R) *float64 { return r.ValueMs }),
		render.FloatColumn("usual_ms", "", render.Millis, func(r *R) *float64 { return r.UsualMs }),
		render.TextColumn("cause", "", func(r *R) string { return r.Cause }),
		render.ProseColumn("detail", "", func(r *R) string { return r.Detail }),
		render.TextColumn("source", "", func(r *R) string { return r.Source }),
		render.ProseColumn("", "Cause and evidence", func(r *R) string { return r.Cause + ": " + r.evidence }),
	}
}
