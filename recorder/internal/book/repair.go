package book

import (
	"slices"

	"github.com/tokrec/tokrec/internal/spread"
	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/store"
)

// Accept adds the tokens of an accepted event to the row of the reading that left
// them out, as estimated. It reports whether that is among the rows.
func Accept(rows []store.Interval, e store.Event) bool {
	at := slices.IndexFunc(rows, func(row store.Interval) bool {
		return row.Model == e.Model && row.StartMs <= e.FromMs && row.EndMs >= e.FromMs
	})
	if at < 0 {
		return false
	}
	row := &rows[at]
	row.Add(store.UncachedTokens, e.PromptTokens-max(e.CachedTokens, 0))
	row.AddKnown(store.CachedTokens, e.CachedTokens)
	row.Add(store.GenerationTokens, e.GenerationTokens)
	row.AddKnown(store.Requests, e.Requests)
	row.Add(store.EstimatedTokens, e.PromptTokens+e.GenerationTokens)
	intervals.Forget(row, store.Fields(store.PrefillMs, store.DecodeMs)) // they would give those tokens a false speed
	return true
}

// Void takes the usage in a range out of one model's rows, and adds it to the event. A
// row that crosses an end of the range is split there, so that the rest keeps its time.
func Void(rows []store.Interval, e *store.Event) []store.Interval {
	for _, cutMs := range []int64{e.FromMs, e.UntilMs} {
		at := slices.IndexFunc(rows, func(row store.Interval) bool { return row.StartMs < cutMs && cutMs < row.EndMs })
		if at >= 0 {
			rows = slices.Insert(rows, at, cutFront(&rows[at], cutMs))
		}
	}
	for i := range rows {
		if row := &rows[i]; row.StartMs >= e.FromMs && row.StartMs < e.UntilMs {
			takeUsage(row, e)
		}
	}
	return rows
}

// cutFront returns the part of a row before a time, and leaves the rest in the
// row. What the reading at the row's end showed stays with the rest.
func cutFront(row *store.Interval, cutMs int64) store.Interval {
	front := store.Interval{Model: row.Model, StartMs: row.StartMs, EndMs: cutMs}
	before := func(count int64) int64 { return spread.Before(count, row.StartMs, row.EndMs, cutMs) }
	for f := range (row.Known & (store.CountFields() | intervals.ProbeFields())).All() {
		front.Add(f, before(row.Values[f]))
		row.Add(f, -front.Values[f])
	}
	for i := range row.Histograms {
		rest := &row.Histograms[i]
		h := rest.Empty()
		h.AddPart(*rest, before)
		if rest.SumMs != store.Unknown {
			rest.SumMs -= h.SumMs
		}
		for bucket, count := range h.Counts {
			rest.Counts[bucket] -= count
		}
		front.Histograms = append(front.Histograms, h)
	}
	row.StartMs = cutMs
	return front
}

// takeUsage moves a row's usage into an event. The server's hours and its signs of progress stay.
func takeUsage(row *store.Interval, e *store.Event) {
	addKnown := func(sum *int64, f store.Field) {
		if row.Known.Has(f) {
			*sum = max(*sum, 0) + row.Values[f]
		}
	}
	e.PromptTokens += intervals.PromptTokens(row)
	e.GenerationTokens += row.Values[store.GenerationTokens]
	addKnown(&e.CachedTokens, store.CachedTokens)
	addKnown(&e.Requests, store.Requests)

	upMs := row.Get(store.UpMs)
	progress := row.Get(store.ProgressSteps)
	// Tokens leave a step of progress, or their time would pass for one in which the server hung.
	// An idle row gets a zero, since rows share a block only if they know the same fields.
	if row.Known.Has(store.UncachedTokens) || row.Known.Has(store.GenerationTokens) {
		progress = max(progress, min(intervals.Tokens(row), 1))
	}
	intervals.ClearCounts(row)
	intervals.CapAtTokens(row)
	row.AddKnown(store.UpMs, upMs)
	row.AddKnown(store.ProgressSteps, progress)
}
