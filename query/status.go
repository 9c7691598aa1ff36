package query

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/hung"
	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/store"
)

// TargetStatus is a stored target with what its recent history shows.
type TargetStatus struct {
	store.Target
	// Today's tokens are nil for a target that has not been read today.
	PromptTokensToday, GenerationTokensToday *int64
	// Lasting are the problems that the last tick raised, and those of recent events that nobody has settled.
	Lasting []problem.Problem
	// Damage, unless nil, kept the figures or the whole target from being read.
	Damage *store.Damage
}

// Status returns every target's. Today is cut in now's zone.
func Status(ctx context.Context, db store.DB, now time.Time) (all []TargetStatus, err error) {
	zone := now.Location()
	today := Request{Now: now, Zone: zone, Since: calendar.Midnight(now.Year(), now.Month(), now.Day(), zone), By: []Dimension{None}}
	err = db.View(ctx, func(tx *store.Tx) error {
		for _, name := range tx.Names() {
			status := TargetStatus{Target: store.Target{Name: name}}
			err := status.read(ctx, tx, today)
			if damage, ok := errors.AsType[*store.Damage](err); ok {
				status.Damage = damage
			} else if err != nil {
				return err
			}
			all = append(all, status)
		}
		return nil
	})
	return all, err
}

func (status *TargetStatus) read(ctx context.Context, tx *store.Tx, today Request) error {
	s, err := newScope(ctx, tx, today, []string{status.Name})
	if err != nil {
		return err
	}
	t := s.Targets[0]
	status.Target = *t
	status.Lasting, err = s.lastingProblems(t)
	if err != nil {
		return err
	}
	if len(status.Models) == 0 {
		readingMs, model, err := tx.NearestReading(t, s.NowMs)
		if err != nil || readingMs == 0 {
			return err
		}
		status.Models = []string{model}
	}
	if t.Span().LastReadingMs < s.SinceMs {
		return nil
	}
	table, err := s.aggregate(aggregate.Spec{CountsOnly: true})
	if err != nil {
		return err
	}
	status.PromptTokensToday = table.Total.PromptTokens()
	status.GenerationTokensToday = table.Total.Count(store.GenerationTokens)
	return nil
}

func (s *scope) lastingProblems(t *store.Target) ([]problem.Problem, error) {
	all, err := hung.Problems(s.Tx, t)
	if err != nil {
		return nil, err
	}
	for _, p := range t.Problems {
		// The history tells of health and of events better than the last tick does.
		check := p.Kind.Entry().Check
		isFromHistory := check == problem.CheckHung || check == problem.CheckProbes || slices.Contains([]problem.Kind{problem.Switched, problem.Unusual, problem.Lost}, p.Kind)
		isListed := slices.ContainsFunc(all, func(other problem.Problem) bool { return other.Kind == p.Kind && other.Detail == p.Detail })
		if p.Lasts() && !isFromHistory && !isListed {
			all = append(all, p)
		}
	}

	// A month is long enough for an event to be seen before its bill.
	const recent = 31 * 24 * time.Hour
	events, err := s.Tx.AppendEvents(nil, t, s.NowMs-recent.Milliseconds(), s.UntilMs)
	if err != nil {
		return nil, err
	}
	ofReplicas, err := s.unreadReplicas(t, events)
	events = leftout.Events(events)
	all = slices.Concat(all, ofReplicas, leftout.Problems(t.Name, events, s.Zone))
	if at := slices.IndexFunc(events, func(e store.Event) bool { return e.Kind == store.Lost }); at >= 0 {
		since := s.Time(events[at].FromMs).Format(time.DateOnly)
		all = append(all, leftout.Lost(0, "`tokrec query events --target {target} --since "+since+"`"))
	}
	for i := range all {
		all[i].Target = t.Name
	}
	return all, err
}

// unreadReplicas returns a problem if a target's replicas have left more of the last 30 days unobserved than a bill may
// lack by default, and more of the last day too. It names the one that was unobserved for longest in that day.
// One stretch that has ended needs nothing more of anyone, and is no problem.
func (s *scope) unreadReplicas(t *store.Target, events []store.Event) ([]problem.Problem, error) {
	if t.Retired || t.State != store.Up {
		return nil, nil // with no replica up, the target itself is unread
	}
	lastDays := func(days int64) timerange.Range {
		return timerange.Range{FromMs: t.Live.LastAttemptMs - days*24*time.Hour.Milliseconds(), UntilMs: t.Live.LastAttemptMs}
	}
	var ofReplicas []store.Event
	var ofLastDay []timerange.Range
	var worst string
	models := slices.Clone(t.Models)
	msByReplica := map[string]int64{}
	for _, e := range events {
		if e.Kind != store.Uncovered || e.Source == "" {
			continue
		}
		ofReplicas = append(ofReplicas, e)
		models = plain.AppendNew(models, e.Model)
		recent := t.UnobservedTime(&e).Within(lastDays(1))
		ofLastDay = append(ofLastDay, recent)
		msByReplica[e.Source] += recent.Ms()
		if msByReplica[e.Source] > msByReplica[worst] {
			worst = e.Source
		}
	}
	stretches := timerange.NewUnion(ofLastDay)
	if len(stretches) == 0 || len(stretches) == 1 && stretches[0].UntilMs < t.Live.LastAttemptMs {
		return nil, nil
	}
	coverage, err := s.CoverageOf(t, ofReplicas)
	if err != nil {
		return nil, err
	}
	for _, during := range []timerange.Range{lastDays(1), lastDays(30)} {
		spanMs, coveredMs := coverage.Observed(during, models)
		if float64(spanMs-coveredMs) <= (1-DefaultMinCoverage)*float64(during.Ms()) {
			return nil, nil
		}
	}
	length := plain.Minutes(time.Duration(msByReplica[worst]) * time.Millisecond)
	return []problem.Problem{problem.New(problem.ReplicaUnread, worst, length)}, nil
}
