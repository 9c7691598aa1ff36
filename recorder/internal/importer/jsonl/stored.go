package jsonl

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tokrec/tokrec/store"
)

// storedLines reads a target's imported history back as lines.
type storedLines struct {
	tx     *store.Tx
	target *store.Target
}

// storedLine is a line with the model that it is stored under.
// One that gave no interval has no model, and is read back as zeros.
type storedLine struct {
	Line
	model string
}

// between returns the lines in [fromMs, untilMs), in order.
func (s storedLines) between(fromMs, untilMs int64) ([]storedLine, error) {
	var lines []storedLine
	failures, err := s.tx.ImportedBetween(s.target, fromMs, untilMs, func(interval *store.Interval) {
		// Where `db void` has split an interval, only the last part holds its line.
		if line := lineOf(interval); line.hasCounter() {
			lines = append(lines, storedLine{line, interval.Model})
		}
	})
	for _, failure := range failures {
		lines = append(lines, storedLine{Line: Line{AtMs: failure.AtMs, StartedMs: store.Unknown}})
	}
	slices.SortFunc(lines, func(a, b storedLine) int { return cmp.Compare(a.AtMs, b.AtMs) })
	return lines, err
}

// at returns the line of a time. Its AtMs is 0 if there is none.
func (s storedLines) at(timeMs int64) (storedLine, error) {
	lines, err := s.between(timeMs, timeMs+1)
	if len(lines) == 0 {
		return storedLine{}, err
	}
	return lines[0], err
}

// runs returns all the lines, in at least one run.
func (s storedLines) runs() ([]modelRun, error) {
	all, err := s.between(0, math.MaxInt64)
	var runs []modelRun
	var model string
	start := 0
	for i, line := range all {
		// A failure has no model, and joins the run that it is next to.
		if line.model != "" && model != "" && line.model != model {
			runs = append(runs, runOf(model, all[start:i]))
			start = i
		}
		model = cmp.Or(line.model, model)
	}
	return append(runs, runOf(model, all[start:])), err
}

func runOf(model string, lines []storedLine) modelRun {
	return modelRun{model, func(yield func(numberedLine) bool) {
		for _, line := range lines {
			if !yield(numberedLine{Line: line.Line}) {
				return
			}
		}
	}}
}

// checkStored fails unless all of some sorted lines, which lie within the stored history, are part of it.
func (r *run) checkStored(stored storedLines, t *target, lines []numberedLine) error {
	old, err := stored.between(lines[0].AtMs, lines[len(lines)-1].AtMs+1)
	if err != nil {
		return err
	}
	for _, line := range lines {
		for len(old) > 0 && old[0].AtMs < line.AtMs {
			old = old[1:]
		}
		if len(old) == 0 || old[0].AtMs != line.AtMs || !r.matches(t, line.Line, old[0]) {
			day := func(timeMs int64) string { return time.UnixMilli(timeMs).UTC().Format(time.DateOnly) }
			return fmt.Errorf("%s: it is not stored, but lies inside what was imported for %s (%s to %s); "+
				"use --prefix if it is from another host, or --replace to rebuild that history from these files; nothing was stored",
				r.describe(line.position), t.name, day(stored.target.Imported.FirstAttemptMs), day(stored.target.Imported.LastAttemptMs))
		}
	}
	return nil
}

// matches reports whether a line is the stored one of its time, and warns of what the stored one lacks.
func (r *run) matches(t *target, line Line, old storedLine) bool {
	if old.model == "" {
		// A line with a start time is also stored as a failure if it was a stale answer.
		return line.isZeros() || line.StartedMs != store.Unknown
	}
	if t.model != "" && old.model != t.model {
		r.result.WarnOnce(t.name, "kept model", "the lines that were already stored keep the model "+old.model+
			"; to change that, import all its files with --replace")
	}
	if line != old.Line && old.Cached == store.Unknown && old.StartedMs == store.Unknown {
		// Format 1 ignored these two keys.
		line.Cached = store.Unknown
		line.StartedMs = store.Unknown
		if line == old.Line {
			r.result.WarnOnce(t.name, "ignored keys", "the lines that were already stored are without their cached tokens and start times; "+
				"to use those, import all its files with --replace")
		}
	}
	return line == old.Line
}
