package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/store"
)

// rowEnd is where a model's last row ends.
type rowEnd struct {
	Model string `json:"model"`
	EndMs int64  `json:"end_ms"`
}

// nextRowStartMs returns the earliest time at which a model's next row may start.
func (h *History) nextRowStartMs(model string) int64 {
	if at := slices.IndexFunc(h.RowEnds, func(r rowEnd) bool { return r.Model == model }); at >= 0 {
		return max(h.RowEnds[at].EndMs, h.FinalMs)
	}
	return h.FinalMs
}

// book adds the tick's parts up into one row for each model, and puts the rows,
// the corrections and the events into the batch.
func (h *History) book(t *tick) {
	rows := h.addUp(t)
	h.spareRows = rows
	if isInClosedMonth := t.stampMs <= h.FinalMs; isInClosedMonth && (h.BookLateTokens || !h.Batch.Imported) {
		h.bookLater(t, rows)
		return
	}
	rows = h.withLateCounts(rows, t.stampMs)
	for i := range rows {
		h.RowEnds = slices.DeleteFunc(h.RowEnds, func(r rowEnd) bool { return r.Model == rows[i].Model })
		h.RowEnds = append(h.RowEnds, rowEnd{rows[i].Model, rows[i].EndMs})
	}
	if t.hasReading {
		h.span().LastReadingMs = t.stampMs
		h.FirstReadingMs = cmp.Or(h.FirstReadingMs, t.stampMs)
	}
	h.Batch.Events = append(h.Batch.Events, t.events...)
	h.noteRuns(t, rows)
	h.Deferred = append(h.Deferred, rows...)
	h.correct(t.corrections)
	h.releaseRows()
}

// addUp returns a row for each model. Tokens from a time that is final, or that
// another source's rows have already taken, go into this tick's row as estimated.
func (h *History) addUp(t *tick) []store.Interval {
	rows := h.spareRows[:0]
	for i := range t.parts {
		p := &t.parts[i]
		if startMs := h.nextRowStartMs(p.Model); p.StartMs < startMs {
			p.StartMs = min(startMs, p.EndMs)
			markEstimated(&p.Interval)
		}
		rows = addToRow(rows, &p.Interval)
	}
	// A withdrawal changes the whole of a row, so all of it is in doubt.
	for i := range t.parts {
		if p := &t.parts[i]; p.source != nil && p.source.Doubt.isOpen() {
			p.source.Doubt.FromMs = min(p.source.Doubt.FromMs, rows[indexOfModel(rows, p.Model)].StartMs)
		}
	}
	return rows
}

func addToRow(rows []store.Interval, added *store.Interval) []store.Interval {
	at := indexOfModel(rows, added.Model)
	if at < 0 {
		return append(rows, *added)
	}
	addInterval(&rows[at], added)
	return rows
}

func indexOfModel(rows []store.Interval, model string) int {
	for i := range rows {
		if rows[i].Model == model {
			return i
		}
	}
	return -1
}

// bookLater keeps the counts of a tick that lies in a closed month for the first row after it.
func (h *History) bookLater(t *tick, rows []store.Interval) {
	for i := range rows {
		forget(&rows[i], gaugeFields()|store.Fields(store.UpMs))
		h.Late = addToRow(h.Late, &rows[i])
	}
	if tokensIn(rows) > 0 {
		t.result.Problems.Raise(problem.LateTokens)
	}
	for _, s := range h.Sources {
		t.events = append(t.events, s.settle()...)
	}
	// The events that tell of tokens that were left out move with the counts.
	for _, e := range t.events {
		if e.Kind == store.Switched {
			e.FromMs, e.UntilMs = h.FinalMs, h.FinalMs
		}
		h.Batch.Events = append(h.Batch.Events, e)
	}
}

// bookLateCounts puts the counts that wait for a row into one of their own, just after the final time.
func (h *History) bookLateCounts() {
	if tokensIn(h.Late) == 0 {
		return
	}
	endMs := h.FinalMs + 1
	h.Deferred = append(h.Deferred, h.withLateCounts(nil, endMs)...)
	h.releaseRows()
	span := h.span()
	span.LastAttemptMs = endMs
	span.LastReadingMs = endMs
}

func (h *History) withLateCounts(rows []store.Interval, endMs int64) []store.Interval {
	for i := range h.Late {
		late := &h.Late[i]
		late.StartMs = h.nextRowStartMs(late.Model)
		late.EndMs = endMs
		markEstimated(late)
		rows = addToRow(rows, late)
	}
	h.Late = nil
	return rows
}

// releaseRows moves the deferred rows into the batch, less what probes added to
// them. While a probe is in flight they stay deferred.
func (h *History) releaseRows() {
	if len(h.Leases) > 0 || len(h.Deferred) == 0 {
		return
	}
	h.subtractProbeUsage(h.Deferred)
	span := h.span()
	for i := range h.Deferred {
		startMs := h.Deferred[i].StartMs
		span.FirstCountedMs = min(cmp.Or(span.FirstCountedMs, startMs), startMs)
		// After `db forget`, a row can begin before what is left of the span.
		span.FirstAttemptMs = min(span.FirstAttemptMs, startMs)
	}
	h.Batch.Intervals = append(h.Batch.Intervals, h.Deferred...)
	h.Deferred = h.Deferred[:0]
}
