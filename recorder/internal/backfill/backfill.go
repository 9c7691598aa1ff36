// Package backfill turns the lines of an old cron script into a target's imported history.
//
// The history keeps each line's counters, so it can be turned back into lines.
// An import merges those with the new ones and stitches them all again, which
// is why the order of lines, files and imports makes no difference.
package backfill

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/store"
)

// Line is one snapshot. Each count may be store.Unknown.
type Line struct {
	AtMs                                  int64
	Prompt, Generation, Requests, Running int64
	// Origin is the caller's, to say where a line came from.
	Origin Origin
}

// Origin is a line's file and number.
type Origin struct{ File, Number int32 }

// IsFailure reports whether the line is what the scripts write for an empty scrape.
func (l Line) IsFailure() bool { return max(l.Prompt, l.Generation, l.Requests, l.Running) <= 0 }

func compareLines(a, b Line) int {
	if a.AtMs != b.AtMs || a.IsFailure() && b.IsFailure() {
		return cmp.Compare(a.AtMs, b.AtMs)
	}
	return cmp.Or(cmp.Compare(a.Prompt, b.Prompt), cmp.Compare(a.Generation, b.Generation),
		cmp.Compare(a.Requests, b.Requests), cmp.Compare(a.Running, b.Running))
}

// Tidy sorts lines and leaves one for each time. conflict is called with each
// line that differs from the one that is kept, and may stop the work.
func Tidy(lines []Line, conflict func(kept, other Line) error) (_ []Line, repeated int, err error) {
	if !slices.IsSortedFunc(lines, compareLines) {
		slices.SortFunc(lines, compareLines)
	}
	kept := lines[:0]
	for _, line := range lines {
		switch last := len(kept) - 1; {
		case last < 0 || kept[last].AtMs != line.AtMs:
			kept = append(kept, line)
		case compareLines(kept[last], line) == 0:
			repeated++
		default:
			if err := conflict(kept[last], line); err != nil {
				return nil, 0, err
			}
		}
	}
	return kept, repeated, nil
}

// Tally says what became of a target's lines.
type Tally struct {
	Taken, Stored, Live int
	// KeptModel, unless empty, is a model that stored lines keep although another was given for them.
	KeptModel string
}

// InsideError is returned for a new line within the imported history.
type InsideError struct {
	Line            Line
	Target          string
	FromMs, UntilMs int64
}

func (e *InsideError) Error() string {
	day := func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.DateOnly) }
	return fmt.Sprintf("it is not stored, but lies inside what was imported for %s (%s to %s); "+
		"use --prefix if it is from another host, or --replace to rebuild that history from these files",
		e.Target, day(e.FromMs), day(e.UntilMs))
}

// Model names the model of new lines: Name, or else that of the stored lines
// next to them, or else Default.
type Model struct{ Name, Default string }

// Merge adds tidy lines to a target's imported history, or with replace puts them in its place.
func Merge(tx *store.Tx, name string, model Model, lines []Line, replace bool) (tally Tally, err error) {
	t, err := tx.Target(name)
	if err != nil {
		return tally, err
	}
	if liveMs := t.Live.FirstCountedMs; liveMs != 0 {
		before := countBefore(lines, liveMs)
		tally.Live, lines = len(lines)-before, lines[:before]
	}
	var stored []stint
	if !replace {
		if stored, err = recall(tx, t); err != nil {
			return tally, err
		}
	}

	stints := []stint{{model: cmp.Or(model.Name, model.Default), lines: lines}}
	if len(stored) > 0 {
		first, last := stored[0], stored[len(stored)-1]
		fromMs, untilMs := first.lines[0].AtMs, last.lines[len(last.lines)-1].AtMs
		from, until := countBefore(lines, fromMs), countBefore(lines, untilMs+1)
		if line, isNew := firstNew(lines[from:until], stored); isNew {
			return tally, &InsideError{line, name, fromMs, untilMs}
		}
		tally.Stored = until - from
		tally.KeptModel = otherModel(lines[from:until], stored, model.Name)
		stints = slices.Concat(
			[]stint{{model: cmp.Or(model.Name, first.model, model.Default), lines: lines[:from]}},
			stored,
			[]stint{{model: cmp.Or(model.Name, last.model, model.Default), lines: lines[until:]}},
		)
	}
	if tally.Taken = len(lines) - tally.Stored; tally.Taken == 0 && !replace {
		return tally, nil
	}
	if err := tx.DropImported(t); err != nil {
		return tally, err
	}
	return tally, rebuild(tx, t, stints)
}

func countBefore(lines []Line, timeMs int64) int {
	count, _ := slices.BinarySearchFunc(lines, timeMs, func(l Line, timeMs int64) int { return cmp.Compare(l.AtMs, timeMs) })
	return count
}

// otherModel returns a model other than name under which one of the lines is stored, or "".
func otherModel(lines []Line, stored []stint, name string) string {
	for _, s := range stored {
		holdsOne := countBefore(lines, s.lines[0].AtMs) < countBefore(lines, s.lines[len(s.lines)-1].AtMs+1)
		if name != "" && s.model != name && holdsOne {
			return s.model
		}
	}
	return ""
}

func firstNew(lines []Line, stored []stint) (Line, bool) {
	for _, s := range stored {
		for _, old := range s.lines {
			if len(lines) > 0 && compareLines(lines[0], old) == 0 {
				lines = lines[1:]
			}
		}
	}
	if len(lines) > 0 {
		return lines[0], true
	}
	return Line{}, false
}
