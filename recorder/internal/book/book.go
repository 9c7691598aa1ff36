// Package book adds a tick's usage up into one row for each model, and appends those rows to a history.
// It keeps probes out of usage, and puts nothing before the time that is final.
package book

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/store"
)

// State is what is kept of a history's booking between ticks.
type State struct {
	// FinalMs is the time before which nothing is booked.
	FinalMs int64 `json:"final_ms,omitempty"`
	// ClosedMs is the end of the latest month that was closed, even if it has been reopened since.
	ClosedMs int64 `json:"closed_ms,omitempty"`
	// RowEnds has the end of each model's last row, where that is after FinalMs.
	RowEnds []rowEnd `json:"row_ends,omitempty"`
	// Late are counts from a closed month, which wait for the first row after it.
	Late []store.Interval `json:"late,omitempty"`
	// Runs are the latest run events, one for each model.
	Runs []run `json:"runs,omitempty"`
	Probes
}

// rowEnd is where a model's last row ends.
type rowEnd struct {
	Model string `json:"model"`
	EndMs int64  `json:"end_ms"`
}

// Book is a state with the history that it books into.
type Book struct {
	*State
	Batch   *store.Batch
	Span    *store.Span
	Servers Servers
}

// Servers says what is needed of a target's servers to find a probe's tokens in the rows.
type Servers interface {
	Serves(model string) bool
	PromptIncludesCached() bool
}

// Part is one source's interval for one model.
type Part struct {
	store.Interval
	// Source is nil if no reading has shown the model.
	Source interface {
		Runs() (version, modelFile string)
	}
	// IsNewProcess says that the interval is the first of its process, and HasSiblings that other sources serve the model too.
	IsNewProcess, HasSiblings bool
}

// NextRowStartMs returns the earliest time at which a model's next row may start.
func (s *State) NextRowStartMs(model string) int64 {
	if at := slices.IndexFunc(s.RowEnds, func(r rowEnd) bool { return r.Model == model }); at >= 0 {
		return max(s.RowEnds[at].EndMs, s.FinalMs)
	}
	return s.FinalMs
}

// Append books a tick that ends at endMs.
func (b Book) Append(endMs int64, parts []Part, events []store.Event) {
	first := len(b.Deferred)
	for i := range parts {
		p := &parts[i]
		// Tokens from a time that is final, or that another source's rows have taken, go into this tick's row.
		if startMs := b.NextRowStartMs(p.Model); p.StartMs < startMs {
			p.StartMs = min(startMs, p.EndMs)
			intervals.MarkEstimated(&p.Interval)
		}
		b.Deferred = addToRows(b.Deferred, first, &p.Interval)
	}
	b.addLateCounts(first, endMs)
	rows := b.Deferred[first:]
	for i := range rows {
		b.RowEnds = slices.DeleteFunc(b.RowEnds, func(r rowEnd) bool { return r.Model == rows[i].Model })
		b.RowEnds = append(b.RowEnds, rowEnd{rows[i].Model, rows[i].EndMs})
	}
	b.Batch.Events = append(b.Batch.Events, events...)
	b.noteRuns(parts, rows)
	b.releaseRows()
}

// addToRows adds an interval to its model's row among those from the place first on, or appends it.
func addToRows(rows []store.Interval, first int, added *store.Interval) []store.Interval {
	for i := first; i < len(rows); i++ {
		if rows[i].Model == added.Model {
			intervals.Add(&rows[i], added)
			return rows
		}
	}
	return append(rows, *added)
}

// AppendLater keeps the counts of a tick that lies in a closed month for the first row after it.
// It reports whether they hold any tokens.
func (b Book) AppendLater(parts []Part, events []store.Event) (hasTokens bool) {
	for i := range parts {
		interval := &parts[i].Interval
		hasTokens = hasTokens || intervals.Tokens(interval) > 0
		intervals.Forget(interval, intervals.GaugeFields())
		b.Late = addToRows(b.Late, 0, interval)
	}
	// The events that a person has to settle move with the counts.
	for _, e := range events {
		if e.Kind == store.Switched || e.Kind == store.Unusual {
			e.FromMs = b.FinalMs
			e.UntilMs = b.FinalMs
		}
		b.Batch.Events = append(b.Batch.Events, e)
	}
	return hasTokens
}

// AppendLateCounts puts the counts that wait for a row into one of their own, just after the final time.
func (b Book) AppendLateCounts() {
	if intervals.TokensIn(b.Late) == 0 {
		return
	}
	endMs := b.FinalMs + 1
	b.addLateCounts(len(b.Deferred), endMs)
	b.releaseRows()
	b.Span.LastAttemptMs = endMs
	b.Span.LastReadingMs = endMs
}

func (b Book) addLateCounts(first int, endMs int64) {
	for i := range b.Late {
		late := &b.Late[i]
		late.StartMs = b.NextRowStartMs(late.Model)
		late.EndMs = endMs
		intervals.MarkEstimated(late)
		b.Deferred = addToRows(b.Deferred, first, late)
	}
	b.Late = nil
}

// releaseRows moves the deferred rows into the batch, less what probes added to
// them. While a probe is in flight they stay deferred.
func (b Book) releaseRows() {
	if len(b.Leases) > 0 || len(b.Deferred) == 0 {
		return
	}
	b.subtractProbeUsage(b.Deferred)
	for i := range b.Deferred {
		startMs := b.Deferred[i].StartMs
		b.Span.FirstCountedMs = min(cmp.Or(b.Span.FirstCountedMs, startMs), startMs)
		// After `db forget`, a row can begin before what is left of the span.
		b.Span.FirstAttemptMs = min(b.Span.FirstAttemptMs, startMs)
	}
	b.Batch.Intervals = append(b.Batch.Intervals, b.Deferred...)
	b.Deferred = b.Deferred[:0]
}

// ReleaseBefore stops waiting for probes if they hold back a time before untilMs.
func (b Book) ReleaseBefore(untilMs int64) {
	if slices.ContainsFunc(b.Deferred, func(row store.Interval) bool { return row.StartMs < untilMs }) {
		b.Leases = nil
		b.releaseRows()
	}
}

// SetFinal makes the history final up to a time, as far as it is not already and no deferred row begins earlier.
func (s *State) SetFinal(finalMs int64) {
	for i := range s.Deferred {
		finalMs = min(finalMs, s.Deferred[i].StartMs)
	}
	s.FinalMs = max(s.FinalMs, finalMs)
	s.RowEnds = slices.DeleteFunc(s.RowEnds, func(r rowEnd) bool { return r.EndMs <= s.FinalMs })
}
