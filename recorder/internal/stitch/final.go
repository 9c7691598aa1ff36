package stitch

import (
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/checkpoint"
	"github.com/tokrec/tokrec/store"
)

// advanceFinal moves the time up to which the history is final as far as its sources and its log allow.
func (h *History) advanceFinal(t *tick) {
	finalMs := min(t.stampMs, t.usage.CompleteUntilMs)
	if !t.usage.Vouched {
		for _, s := range h.Sources {
			finalMs = min(finalMs, h.openFromMs(s, t.stampMs))
		}
	}
	h.setFinal(finalMs)
}

// openFromMs returns the earliest time that a source's next reading could book into.
func (h *History) openFromMs(s *checkpoint.Source, stampMs int64) int64 {
	switch past := &s.Timeline; {
	case past.Unlisted && past.AttemptMs > past.UnlistedMs:
		// Its address has failed since, and may come back with a process here.
		return max(past.UnlistedMs, past.GoneMs)
	case past.Unlisted:
		return stampMs
	case past.ReadMs == 0 && past.GoneMs == 0:
		return stampMs // its first reading is an opening balance
	case past.ReadMs == 0 || past.UnlistedMs > past.ReadMs:
		return max(past.GoneMs, h.rowsOfModelsUntilMs(s))
	default:
		return max(past.ReadMs, past.AsleepMs, h.rowsOfModelsUntilMs(s))
	}
}

// rowsOfModelsUntilMs returns the time up to which a source's models have rows.
// The source's own tokens can only go into later ones, so it need not hold those back.
func (h *History) rowsOfModelsUntilMs(s *checkpoint.Source) int64 {
	if len(s.Models) == 0 && h.HasReplicas {
		return h.span().LastReadingMs
	}
	var untilMs int64
	for i, model := range s.Models {
		if startMs := h.Booking.NextRowStartMs(model); i == 0 || startMs < untilMs {
			untilMs = startMs
		}
	}
	return untilMs
}

// setFinal makes the history final up to a time, and stores the uncovered ranges that can no longer change.
func (h *History) setFinal(finalMs int64) {
	h.Booking.SetFinal(finalMs)
	for _, s := range h.Sources {
		h.Batch.Events = append(h.Batch.Events, s.Timeline.EndFinalRanges(h.Booking.FinalMs)...)
	}
}

// SettleBefore stops waiting for probes and for the reading after an extraordinary step, as far as they concern a time before untilMs.
func (h *History) SettleBefore(untilMs int64) {
	for _, s := range h.Sources {
		if waiting := s.Counters.PendingEvents(); len(waiting) > 0 && waiting[0].FromMs < untilMs {
			h.Batch.Events = append(h.Batch.Events, s.Counters.Settle()...)
		}
	}
	h.Book().ReleaseBefore(untilMs)
}

// Retire ends the target's span at its last attempt, and makes all of it final.
func (h *History) Retire() {
	h.Book().AppendLateCounts()
	lastMs := h.span().LastAttemptMs
	h.SettleBefore(lastMs + 1)
	h.Booking.Leases = nil
	h.setFinal(lastMs)
	h.Target.Retired = true
	h.Target.Problems = problem.EndAll(h.Target.Problems, lastMs)
}

// CloseUntil makes the history final up to the end of a month, whatever it still waits for.
func (h *History) CloseUntil(untilMs int64) {
	h.SettleBefore(untilMs)
	lastMs := h.span().LastAttemptMs
	isLatest := lastMs == h.Target.Span().LastAttemptMs
	if fromMs := max(lastMs, h.Booking.FinalMs); isLatest && !h.Target.Retired && fromMs < untilMs {
		h.Batch.Events = append(h.Batch.Events, store.Event{Kind: store.Uncovered, FromMs: fromMs, UntilMs: untilMs})
	}
	h.Booking.ClosedMs = max(h.Booking.ClosedMs, untilMs)
	h.setFinal(untilMs)
}

// Retime moves every timestamp in the history's state and batch, as [store.Tx.Rewind] has moved the stored ones.
func (h *History) Retime(move func(int64) int64) {
	h.Checkpoint.Retime(move)
	for i := range h.Batch.Events {
		e := &h.Batch.Events[i]
		e.FromMs = move(e.FromMs)
		e.UntilMs = move(e.UntilMs)
	}
}
