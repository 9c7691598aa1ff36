package query

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// life is what became of some targets over a chart's time. Its lists are in any order.
type life struct {
	read, gaps, down, asleep []tally.TimeRange
	restartsMs               []int64
}

func (l *life) add(other life) {
	l.read, l.gaps = append(l.read, other.read...), append(l.gaps, other.gaps...)
	l.down, l.asleep = append(l.down, other.down...), append(l.asleep, other.asleep...)
	l.restartsMs = append(l.restartsMs, other.restartsMs...)
}

// readLanes gives the busiest servers a lane each and the rest one together, and marks the timeline.
func (s *scope) readLanes(servers []SummaryRow, timeline *page.Timeline) (lanes []page.Lane, err error) {
	const mostLanes = 12
	servers = slices.Clone(servers)
	own := len(servers)
	if own > mostLanes {
		own = mostLanes - 1
		slices.SortStableFunc(servers, func(a, b SummaryRow) int { return cmp.Compare(b.bar().length, a.bar().length) })
	}
	axis := tally.TimeRange{FromMs: timeline.From.UnixMilli(), UntilMs: timeline.Until.UnixMilli()}
	var all, rest life
	for i, server := range servers {
		t := s.Targets[slices.IndexFunc(s.Targets, func(t *store.Target) bool { return t.Name == server.Target })]
		l, err := s.lifeOf(t, axis)
		if err != nil {
			return nil, err
		}
		if all.add(l); i >= own {
			rest.add(l)
			continue
		}
		detail := plain.Count(server.Restarts, "restart")
		if server.Coverage != nil {
			detail += " · " + render.Percent(*server.Coverage) + " observed"
		}
		lanes = append(lanes, s.laneOf(l, server.Target, detail))
	}
	if own < len(servers) {
		lanes = append(lanes, s.laneOf(rest, plain.Count(len(servers)-own, "other server"), plain.Count(len(rest.restartsMs), "restart")))
	}

	// The charts are of all servers, so they have a gap where none was read.
	var history tally.TimeRange
	for _, stretch := range slices.Concat(all.read, all.gaps) {
		history = history.Hull(stretch)
	}
	// The times before the first tick and since the last are gaps too, unless they are slivers.
	sliverMs := axis.Ms() / 100
	if history.FromMs-axis.FromMs > sliverMs {
		history.FromMs = axis.FromMs
	}
	if pastMs := min(axis.UntilMs, s.NowMs); history.Ms() > 0 && pastMs-history.UntilMs > sliverMs {
		history.UntilMs = pastMs
	}
	all.gaps = tally.Union{history}.Without(tally.NewUnion(slices.Clone(all.read)))
	marks := s.laneOf(all, "", "")
	timeline.Gaps, timeline.Restarts = marks.Gaps, marks.Restarts
	return lanes, nil
}

func (s *scope) lifeOf(t *store.Target, axis tally.TimeRange) (l life, err error) {
	events, err := s.Tx.AppendEvents(nil, t, axis.FromMs, axis.UntilMs)
	if err != nil {
		return l, err
	}
	tr, err := s.CoverageOf(t, events)
	if err != nil {
		return l, err
	}
	// The minutes around each restart would, drawn wide enough to see, blot out a long history.
	const visibleShare = 500
	for _, hole := range tr.Uncovered("") {
		if hole = hole.Within(axis); hole.Ms() > axis.Ms()/visibleShare {
			l.gaps = append(l.gaps, hole)
		}
	}
	for _, e := range events {
		stretch := tally.TimeRange{FromMs: e.FromMs, UntilMs: max(e.UntilMs, e.FromMs+1)}.Within(axis)
		switch state := store.State(e.Kind); {
		case e.Kind == store.Restart && wildcard.MatchAny(s.Filter.Models, e.Model):
			l.restartsMs = append(l.restartsMs, e.FromMs)
		case e.Model != "" || e.Kind == store.Restart || e.Kind == store.Opening || e.Kind == store.Switched || e.Kind == store.Uncovered:
		case state == store.Down || state == store.Loading:
			l.down = append(l.down, stretch)
		case state == store.Asleep:
			l.asleep = append(l.asleep, stretch)
		default:
			l.gaps = append(l.gaps, stretch)
		}
	}
	l.gaps = tally.NewUnion(l.gaps)
	l.read = tally.Union{tr.Span.Within(axis)}.Without(l.gaps)
	return l, nil
}

func (s *scope) laneOf(l life, name, detail string) page.Lane {
	spans := func(stretches []tally.TimeRange) (spans []page.Span) {
		for _, stretch := range tally.NewUnion(slices.Clone(stretches)) {
			spans = append(spans, page.Span{From: s.Time(stretch.FromMs), Until: s.Time(stretch.UntilMs)})
		}
		return spans
	}
	var restarts []time.Time
	for _, ms := range slices.Sorted(slices.Values(l.restartsMs)) {
		restarts = append(restarts, s.Time(ms))
	}
	return page.Lane{
		Name: name, Detail: detail,
		Read: spans(l.read), Gaps: spans(l.gaps), Down: spans(l.down), Asleep: spans(l.asleep), Restarts: restarts,
	}
}
