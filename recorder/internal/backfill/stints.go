package backfill

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// stint is successive lines of one model.
type stint struct {
	model string
	lines []Line
	// remnant, unless nil, is the first interval of a history whose earlier lines
	// were forgotten. The lines that are left cannot give its counts again.
	remnant *store.Interval
}

// recall turns a target's imported history back into lines.
func recall(tx *store.Tx, t *store.Target) ([]stint, error) {
	type modelled struct {
		Line
		model string
	}
	var all []modelled
	var first store.Interval
	failures, err := tx.ImportedHistory(t, func(i *store.Interval) {
		if len(all) == 0 || i.EndMs < first.EndMs {
			first = *i
		}
		all = append(all, modelled{Line{
			AtMs: i.EndMs, Prompt: i.Get(store.ShownPromptTokens), Generation: i.Get(store.ShownGenerationTokens),
			Requests: i.Get(store.ShownRequests), Running: i.Get(store.Running),
		}, i.Model})
	})
	if err != nil {
		return nil, err
	}
	for _, failure := range failures {
		all = append(all, modelled{Line: Line{AtMs: failure.AtMs}})
	}
	slices.SortFunc(all, func(a, b modelled) int { return cmp.Compare(a.AtMs, b.AtMs) })

	// A failure has no model, and joins the stint that it is next to.
	var stints []stint
	for _, line := range all {
		if last := len(stints) - 1; last < 0 || line.model != "" && stints[last].model != "" && line.model != stints[last].model {
			stints = append(stints, stint{})
		}
		last := &stints[len(stints)-1]
		last.model, last.lines = cmp.Or(last.model, line.model), append(last.lines, line.Line)
	}
	if first.StartMs < first.EndMs { // an opening balance has no length
		stints[0].remnant = &first
	}
	return stints, nil
}

// rebuild stitches the lines into a target that has no imported history.
func rebuild(tx *store.Tx, t *store.Target, stints []stint) error {
	const intervalsPerSave = 2048 // as many as the store puts in a block
	h, err := stitch.LoadImported(tx, t)
	if err != nil {
		return err
	}
	var reader lineReader
	for _, s := range stints {
		h.DefaultModel = s.model
		for _, line := range s.lines {
			switch verdict := h.Record(reader.observe(line)).Sources[0].Verdict; {
			case verdict == stitch.NoReading:
				continue
			case verdict == stitch.Opened && s.remnant != nil:
				restoreRemnant(h, *s.remnant)
			default:
				keepCounters(&h.Batch.Intervals[len(h.Batch.Intervals)-1], line)
			}
			if len(h.Batch.Intervals) == intervalsPerSave {
				if err := h.Flush(tx); err != nil {
					return err
				}
			}
		}
	}
	return h.Flush(tx)
}

// restoreRemnant puts an interval in place of the opening balance that was just made of its line.
func restoreRemnant(h *stitch.History, remnant store.Interval) {
	h.Batch.Intervals[0] = remnant
	h.Batch.Events = slices.DeleteFunc(h.Batch.Events, func(e store.Event) bool { return e.Kind == store.Opening || e.Kind == store.Uncovered })
	span := &h.Target.Imported
	span.FirstAttemptMs, span.FirstCountedMs = min(span.FirstAttemptMs, remnant.StartMs), remnant.StartMs
}

func keepCounters(interval *store.Interval, line Line) {
	interval.AddKnown(store.ShownPromptTokens, line.Prompt)
	interval.AddKnown(store.ShownGenerationTokens, line.Generation)
	interval.AddKnown(store.ShownRequests, line.Requests)
}

// lineReader turns lines into observations, each valid until the next.
type lineReader struct {
	reading stitch.Reading
	model   [1]stitch.Model
	// since is the revision at which each counter first appeared. One that the
	// script only began to write later so starts from its first value.
	since [store.Requests + 1]int
}

func (r *lineReader) observe(line Line) stitch.Observation {
	if line.IsFailure() {
		return stitch.Observation{AtMs: line.AtMs, Answers: []stitch.Answer{{Status: stitch.Status{
			State: store.BadResponse, Detail: "the imported line is all zeros, as for an empty scrape",
		}}}}
	}
	r.model[0] = stitch.Model{Running: line.Running, Waiting: store.Unknown, KVCacheBasisPoints: store.Unknown}
	r.reading.Engine, r.reading.Models, r.reading.Counters = "imported", r.model[:], r.reading.Counters[:0]
	r.add(store.UncachedTokens, line.Prompt)
	r.add(store.GenerationTokens, line.Generation)
	r.add(store.Requests, line.Requests)
	return stitch.Observation{AtMs: line.AtMs, Answers: []stitch.Answer{stitch.AnswerOf(&r.reading)}}
}

func (r *lineReader) add(f store.Field, value int64) {
	if value == store.Unknown {
		return
	}
	if r.since[f] == 0 {
		r.reading.Revision++
		r.since[f] = r.reading.Revision
	}
	r.reading.Counters = append(r.reading.Counters, stitch.Counter{Field: f, Value: value, DetectsReset: true, Since: r.since[f]})
}
