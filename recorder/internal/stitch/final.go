package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/store"
)

// advanceFinal moves the time up to which the history is final as far as its
// sources, its deferred rows and its log allow.
func (h *History) advanceFinal(t *tick) {
	finalMs := min(t.stampMs, t.usage.CompleteUntilMs)
	for _, s := range h.Sources {
		if !t.usage.Vouched || s.Doubt.isOpen() {
			finalMs = min(finalMs, h.openFromMs(s, t.stampMs))
		}
	}
	for i := range h.Deferred {
		finalMs = min(finalMs, h.Deferred[i].StartMs)
	}
	h.setFinal(finalMs)
}

// openFromMs returns the earliest time that a source's next reading could book into or withdraw from.
func (h *History) openFromMs(s *source, stampMs int64) int64 {
	switch {
	case s.Doubt.isOpen():
		return s.Doubt.FromMs
	case s.Unlisted && s.AttemptMs > s.UnlistedMs:
		// Its address has failed since, and may come back with a process here.
		return max(s.UnlistedMs, s.GoneMs)
	case s.Unlisted:
		return stampMs
	case s.ReadMs == 0 && s.GoneMs == 0:
		return stampMs // its first reading is an opening balance
	case s.ReadMs == 0 || s.UnlistedMs > s.ReadMs:
		return max(s.GoneMs, h.rowsOfModelsUntilMs(s))
	}
	return max(s.ReadMs, s.AsleepMs, h.rowsOfModelsUntilMs(s))
}

// rowsOfModelsUntilMs returns the time up to which a source's models have rows.
// The source's own tokens can only go into later ones, so it need not hold those back.
func (h *History) rowsOfModelsUntilMs(s *source) int64 {
	if len(s.Models) == 0 && h.HasReplicas {
		return h.span().LastReadingMs
	}
	var untilMs int64
	for i, model := range s.Models {
		if startMs := h.nextRowStartMs(model); i == 0 || startMs < untilMs {
			untilMs = startMs
		}
	}
	return untilMs
}

// setFinal makes the history final up to a time, if it is not already, and
// stores the uncovered ranges that can no longer change.
func (h *History) setFinal(finalMs int64) {
	h.FinalMs = max(h.FinalMs, finalMs)
	h.RowEnds = slices.DeleteFunc(h.RowEnds, func(r rowEnd) bool { return r.EndMs <= h.FinalMs })
	for _, s := range h.Sources {
		// The last range stays, since the next attempt may extend it.
		for len(s.Uncovered) > 1 && s.Uncovered[0].UntilMs <= h.FinalMs {
			h.Batch.Events = append(h.Batch.Events, uncoveredEvents(s.Uncovered[:1], h.FinalMs)...)
			s.Uncovered = s.Uncovered[1:]
		}
	}
}

// SettleBefore ends each doubt, and stops waiting for probes, as far as they hold back a time before untilMs.
func (h *History) SettleBefore(untilMs int64) {
	for _, s := range h.Sources {
		if s.Doubt.isOpen() && s.Doubt.FromMs < untilMs {
			h.Batch.Events = append(h.Batch.Events, s.settle()...)
		}
	}
	if slices.ContainsFunc(h.Deferred, func(row store.Interval) bool { return row.StartMs < untilMs }) {
		h.Leases = nil
		h.releaseRows()
	}
}

// Retire ends the target's span at its last attempt, and makes all of it final.
func (h *History) Retire() {
	h.bookLateCounts()
	lastMs := h.span().LastAttemptMs
	h.SettleBefore(lastMs + 1)
	h.Leases = nil
	h.setFinal(lastMs)
	h.Target.Retired = true
	h.Target.Problems = problem.EndAll(h.Target.Problems, lastMs)
}

// CloseUntil makes the history final up to the end of a month, whatever it still waits for.
func (h *History) CloseUntil(untilMs int64) {
	h.SettleBefore(untilMs)
	lastMs := h.span().LastAttemptMs
	isLatest := lastMs == h.Target.Span().LastAttemptMs
	if fromMs := max(lastMs, h.FinalMs); isLatest && !h.Target.Retired && fromMs < untilMs {
		h.Batch.Events = append(h.Batch.Events, store.Event{Kind: store.Uncovered, FromMs: fromMs, UntilMs: untilMs})
	}
	h.setFinal(untilMs)
}

// Retime moves every timestamp in the state, as store.Tx.Rewind has moved those of the history.
func (h *History) Retime(move func(int64) int64) {
	h.GapsMs = nil
	times := []*int64{&h.TickMs, &h.AttemptMs, &h.FirstReadingMs, &h.SalvagedMs, &h.FinalMs}
	times = append(times, h.LogAccount.Timestamps()...)
	for i := range h.RowEnds {
		times = append(times, &h.RowEnds[i].EndMs)
	}
	for i := range h.Deferred {
		times = append(times, &h.Deferred[i].StartMs, &h.Deferred[i].EndMs)
	}
	for _, s := range h.Sources {
		for _, e := range s.settle() {
			e.FromMs, e.UntilMs = move(e.FromMs), move(e.UntilMs)
			h.Batch.Events = append(h.Batch.Events, e)
		}
		s.SharedUntilMs = 0
		s.StalledFromMs = 0
		times = append(times, &s.ReadMs, &s.AttemptMs, &s.FirstGoneMs, &s.GoneMs, &s.AsleepMs, &s.UnlistedMs, &s.ListedMs)
		times = append(times, &s.Failures.FromMs, &s.Failures.UntilMs)
		for i := range s.Uncovered {
			times = append(times, &s.Uncovered[i].FromMs, &s.Uncovered[i].UntilMs)
		}
		for i := range s.Marks {
			times = append(times, &s.Marks[i].ReadMs)
		}
	}
	for _, timeMs := range times {
		*timeMs = move(*timeMs)
	}
}
