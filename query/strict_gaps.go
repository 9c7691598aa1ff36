package query

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// gapProblems finds the gaps in a target's ticks that span an end of the window, or a change of price or owner.
// Their tokens are spread evenly, so any of them may be on the wrong side. allTokens are the target's in the window.
func (s *scope) gapProblems(t *store.Target, allTokens int64) (problems []problem.Problem, _ error) {
	closed := s.Billing.ClosedTime()
	for _, edgeMs := range slices.Concat([]int64{s.SinceMs}, s.Billing.ChangesMs(s.Window()), []int64{s.UntilMs}) {
		// The tokens on the far side of a closed month's edge have been billed, so the rest belong here.
		if closed.MsWithin(timerange.Range{FromMs: edgeMs - 1, UntilMs: edgeMs + 1}) > 0 {
			continue
		}
		during, tokens, err := s.tokensAcross(t, edgeMs)
		if err != nil {
			return nil, err
		}
		share := float64(tokens) / float64(max(allTokens, tokens, 1))
		minute := func(ms int64) string { return s.Time(ms).Format(notes.MinuteLayout) }
		p := problem.New(problem.GapAcrossEdge, minute(during.FromMs), minute(during.UntilMs), render.Percent(share), minute(edgeMs))
		p = p.On(t.Name).Touching(share)
		if !p.StopsBill() {
			continue
		}
		events, err := s.Tx.AppendEvents(nil, t, during.FromMs, during.UntilMs)
		if err != nil {
			return nil, err
		}
		if isGapInTicks(during, edgeMs, events) {
			problems = append(problems, p)
		}
	}
	return problems, nil
}

// tokensAcross returns the time and the tokens of the intervals that an edge divides between two bills or tariffs.
func (s *scope) tokensAcross(t *store.Target, edgeMs int64) (during timerange.Range, tokens int64, err error) {
	isEndOfWindow := edgeMs == s.SinceMs || edgeMs == s.UntilMs
	scan := store.Scan{CutsMs: []int64{edgeMs - 1, edgeMs + 1}, Fields: tally.TokenFields(), Singly: true}
	err = s.Tx.Scan(t, scan, func(i *store.Interval) {
		spansEdge := i.StartMs < edgeMs && edgeMs < i.EndMs
		isIncluded := s.Includes(t.Name, i.Model, edgeMs-1) || s.Includes(t.Name, i.Model, edgeMs)
		if spansEdge && isIncluded && (isEndOfWindow || s.Billing.Changes(t.Name, i.Model, edgeMs)) {
			during = during.Hull(timerange.Range{FromMs: i.StartMs, UntilMs: i.EndMs})
			for f := range tally.TokenFields().All() {
				tokens += i.Values[f]
			}
		}
	})
	return during, tokens, err
}

// isGapInTicks reports whether the time between two readings is long because no tick ran at the edge.
func isGapInTicks(during timerange.Range, edgeMs int64, events []store.Event) bool {
	if slices.ContainsFunc(events, func(e store.Event) bool { return e.Kind == store.Gap && e.FromMs < edgeMs && edgeMs < e.UntilMs }) {
		return true
	}
	// Ticks that have always been this rare, or have only begun, leave no event of a gap.
	const longestUsualGap = 25 * time.Hour
	return during.Ms() > longestUsualGap.Milliseconds() && !slices.ContainsFunc(events, isOutage)
}

// isOutage reports whether an event is a time in which ticks ran and the server did not answer.
func isOutage(e store.Event) bool {
	return slices.Contains([]store.State{store.Down, store.Unreachable, store.Timeout}, store.State(e.Kind))
}
