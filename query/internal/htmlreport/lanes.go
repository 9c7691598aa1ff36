package htmlreport

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// states are the times in which some targets were in each state. The lists are in any order.
type states struct {
	read, gaps, down, asleep []timerange.Range
	restartsMs               []int64
}

func (s *states) add(other states) {
	s.read = append(s.read, other.read...)
	s.gaps = append(s.gaps, other.gaps...)
	s.down = append(s.down, other.down...)
	s.asleep = append(s.asleep, other.asleep...)
	s.restartsMs = append(s.restartsMs, other.restartsMs...)
}

// readLanes gives the busiest servers a lane each and the rest one together, and marks the timeline.
func (b *builder) readLanes(timeline *page.Timeline) (lanes []page.Lane, err error) {
	const mostLanes = 12
	servers := readRows(b.servers)
	ownLanes := len(servers)
	if ownLanes > mostLanes {
		ownLanes = mostLanes - 1
		slices.SortStableFunc(servers, func(a, b *aggregate.Row) int { return cmp.Compare(b.Tokens(), a.Tokens()) })
	}
	axis := timerange.Range{FromMs: timeline.From.UnixMilli(), UntilMs: timeline.Until.UnixMilli()}
	var all, rest states
	for i, server := range servers {
		at := slices.IndexFunc(b.Scope.Targets, func(t *store.Target) bool { return t.Name == server.Target })
		own, err := b.statesOf(b.Scope.Targets[at], axis)
		if err != nil {
			return nil, err
		}
		all.add(own)
		if i >= ownLanes {
			rest.add(own)
			continue
		}
		detail := plain.Count(server.Restarts, "restart")
		if coverage := server.Coverage(); coverage != nil {
			detail += " · " + render.Percent(*coverage) + " observed"
		}
		lanes = append(lanes, b.laneOf(own, server.Target, detail))
	}
	if ownLanes < len(servers) {
		lanes = append(lanes, b.laneOf(rest, plain.Count(len(servers)-ownLanes, "other server"), plain.Count(len(rest.restartsMs), "restart")))
	}

	all.gaps = b.readByNone(all, axis)
	marks := b.laneOf(all, "", "")
	timeline.Gaps = marks.Gaps
	timeline.Restarts = marks.Restarts
	return lanes, nil
}

// readByNone returns the time in which no server was read. That before the first
// tick and since the last counts too, unless it is too short to see.
func (b *builder) readByNone(all states, axis timerange.Range) timerange.Union {
	var history timerange.Range
	for _, r := range slices.Concat(all.read, all.gaps) {
		history = history.Hull(r)
	}
	shortestMs := axis.Ms() / 100
	if history.FromMs-axis.FromMs > shortestMs {
		history.FromMs = axis.FromMs
	}
	if pastMs := min(axis.UntilMs, b.Scope.NowMs); history.Ms() > 0 && pastMs-history.UntilMs > shortestMs {
		history.UntilMs = pastMs
	}
	return timerange.Union{history}.Without(timerange.NewUnion(slices.Clone(all.read)))
}

func (b *builder) statesOf(target *store.Target, axis timerange.Range) (s states, err error) {
	events, err := b.Scope.Tx.AppendEvents(nil, target, axis.FromMs, axis.UntilMs)
	if err != nil {
		return s, err
	}
	coverage, err := b.Scope.CoverageOf(target, events)
	if err != nil {
		return s, err
	}
	// Drawn wide enough to see, the minutes around each restart would hide a long history.
	shortestMs := axis.Ms() / 500
	for _, uncovered := range coverage.Uncovered("") {
		if shown := uncovered.Within(axis); shown.Ms() > shortestMs {
			s.gaps = append(s.gaps, shown)
		}
	}
	for _, e := range events {
		if e.Kind == store.Restart && wildcard.MatchAny(b.Scope.Filter.Models, e.Model) {
			s.restartsMs = append(s.restartsMs, e.FromMs)
		}
		if e.Model != "" || e.Source != "" {
			continue // the rest of the target was read
		}
		during := timerange.Range{FromMs: e.FromMs, UntilMs: max(e.UntilMs, e.FromMs+1)}.Within(axis)
		switch store.State(e.Kind) {
		case store.Down, store.Loading:
			s.down = append(s.down, during)
		case store.Asleep:
			s.asleep = append(s.asleep, during)
		case store.State(store.Gap), store.State(store.Paused),
			store.Unreachable, store.Timeout, store.Unauthorized, store.NoMetrics, store.BadResponse:
			s.gaps = append(s.gaps, during)
		}
	}
	s.gaps = timerange.NewUnion(s.gaps)
	s.read = timerange.Union{coverage.Span.Within(axis)}.Without(s.gaps)
	return s, nil
}

func (b *builder) laneOf(s states, name, detail string) page.Lane {
	spans := func(ranges []timerange.Range) (spans []page.Span) {
		for _, r := range timerange.NewUnion(slices.Clone(ranges)) {
			spans = append(spans, spanOf(b.Scope, r))
		}
		return spans
	}
	lane := page.Lane{Name: name, Detail: detail, Read: spans(s.read), Gaps: spans(s.gaps), Down: spans(s.down), Asleep: spans(s.asleep)}
	for _, ms := range slices.Sorted(slices.Values(s.restartsMs)) {
		lane.Restarts = append(lane.Restarts, b.Scope.Time(ms))
	}
	return lane
}
