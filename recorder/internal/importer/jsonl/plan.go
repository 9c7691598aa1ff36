package jsonl

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/store"
)

// modelRun is successive lines that are to be stitched under one model.
type modelRun struct {
	model string
	lines iter.Seq[numberedLine]
}

// plan is what is to be appended to a target's history.
type plan struct {
	runs []modelRun
	// isRebuild says that the history has been deleted, to be stitched anew.
	isRebuild bool
	// followsClosedMonth says that the lines continue a history, and that none lies in a closed
	// month. The first one's tokens may still date from there, and are then booked as late.
	followsClosedMonth bool
}

// prepare counts a target's lines against its history, and deletes that if it has to be stitched anew.
func (r *run) prepare(tx *store.Tx, t *target) (plan, error) {
	h, err := importer.Load(tx, t.name)
	if err != nil {
		return plan{}, err
	}
	if h.Cursor.Lines != nil && !r.Replace {
		t.skipRewound(h.Cursor.Lines.RewoundMs)
	}
	liveMs := cmp.Or(h.Target().Live.FirstCountedMs, math.MaxInt64)
	t.counts.Live = count(t.lines.between(liveMs, math.MaxInt64))
	t.counts.Taken = t.lines.length - t.counts.Live
	whole := []modelRun{{cmp.Or(t.model, t.nameInLines), t.lines.between(0, liveMs)}}
	switch {
	case h.IsEmpty() || t.lines.length == 0:
		return plan{runs: whole}, nil
	case r.Replace:
		return plan{runs: whole, isRebuild: true}, r.clearForReplacement(h, t)
	case h.Cursor.Prometheus != nil:
		return plan{}, fmt.Errorf("%s has a history from Prometheus, which lines cannot join; "+
			"use --prefix to keep both, or --replace to rebuild it from these files; nothing was stored", t.name)
	}
	return r.prepareJoin(storedLines{tx: tx, target: h.Target()}, h, t, liveMs)
}

// skipRewound takes out the lines that are stored under another time.
func (t *target) skipRewound(timesMs []int64) {
	t.rewoundMs = timesMs
	if len(timesMs) == 0 {
		return
	}
	kept := lineList{spool: t.lines.spool}
	for line := range t.lines.all() {
		if _, isStored := slices.BinarySearch(timesMs, line.AtMs); isStored {
			t.counts.AlreadyStored++
		} else {
			kept.add(line)
		}
	}
	t.lines = kept
}

func (r *run) clearForReplacement(h *importer.History, t *target) error {
	if err := h.CheckCanReplaceFrom(t.lines.first.AtMs); err != nil {
		return fmt.Errorf("%w; nothing was stored", err)
	}
	if endMs := h.Target().Imported.LastReadingMs; endMs > t.lines.last.AtMs {
		r.result.Warnf("%s: its history went on to %s, and these files end at %s; import the later lines too",
			t.name, importer.FormatTime(endMs), importer.FormatTime(t.lines.last.AtMs))
	}
	return h.Clear(&r.result)
}

// prepareJoin is prepare for lines that join stored ones.
func (r *run) prepareJoin(stored storedLines, h *importer.History, t *target, liveMs int64) (plan, error) {
	// The stored lines lie in [fromMs, untilMs).
	fromMs := h.Target().Imported.FirstAttemptMs
	untilMs := h.Target().Imported.LastAttemptMs + 1
	if t.lines.first.AtMs <= fromMs {
		first, err := stored.at(fromMs)
		if err != nil {
			return plan{}, err
		}
		if first.AtMs == 0 {
			fromMs++ // `db forget` has left the first interval whole, but not the line at its start
		}
	}
	for batch := range inBatches(t.lines.between(fromMs, min(untilMs, liveMs)), linesPerBatch) {
		if err := r.checkStored(stored, t, batch); err != nil {
			return plan{}, err
		}
		t.counts.AlreadyStored += len(batch)
		t.counts.Taken -= len(batch)
	}
	if t.counts.Taken == 0 {
		return plan{}, nil
	}

	last, err := stored.at(h.Target().Imported.LastReadingMs)
	if err != nil {
		return plan{}, err
	}
	later := modelRun{cmp.Or(t.model, last.model, t.nameInLines), t.lines.between(untilMs, liveMs)}
	if t.lines.first.AtMs < fromMs {
		return r.prepareRebuild(stored, h, t, t.lines.between(0, min(fromMs, liveMs)), later)
	}

	inClosedMonths := t.lines.between(untilMs, min(stored.tx.ClosedUntilMs()+1, liveMs))
	p := plan{runs: []modelRun{later}, followsClosedMonth: count(inClosedMonths) == 0}
	if h.Cursor.Lines != nil || last.model == "" {
		return p, nil
	}
	// The history has no state, as after a salvage or in format 1. Its last line has all that the next one needs.
	h.Cursor.Lines = &importer.LinesCursor{}
	h.ResumeFrom(newObserver(h.Cursor.Lines, last.model).observe(last.Line))
	return p, h.Save()
}

// prepareRebuild is prepare for lines of which some come before the stored ones.
func (r *run) prepareRebuild(stored storedLines, h *importer.History, t *target, earlier iter.Seq[numberedLine], later modelRun) (plan, error) {
	hasRepairs, err := h.HasRepairs()
	if err != nil {
		return plan{}, err
	}
	if hasRepairs {
		return plan{}, fmt.Errorf("adding earlier lines to %s would undo a `db void` or `db accept`; "+
			"import all its files with --replace, and then repeat that; nothing was stored", t.name)
	}
	runs, err := stored.runs()
	if err != nil {
		return plan{}, err
	}
	first := modelRun{cmp.Or(t.model, runs[0].model, t.nameInLines), earlier}
	return plan{runs: slices.Concat([]modelRun{first}, runs, []modelRun{later}), isRebuild: true}, h.Clear(&r.result)
}

func count(lines iter.Seq[numberedLine]) (n int) {
	for range lines {
		n++
	}
	return n
}
