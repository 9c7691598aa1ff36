// Package jsonl imports the JSON Lines of counter snapshots that a cron script has written.
//
// It first reads and checks all the lines, and then stores all or none. Each
// interval keeps its line's counters, so stored lines can be recognised, and
// stitched again when earlier ones arrive. That is why the order of lines,
// files and imports makes no difference.
package jsonl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/store"
)

// File is JSON Lines, plain or gzipped.
type File struct {
	// Name is for messages.
	Name    string
	Content io.Reader
}

// run is one import.
type run struct {
	importer.Options
	now   time.Time
	files []File
	spool spool
	// Names that differ only in the spaces at their ends share a target.
	byNameInLines, byName map[string]*target
	linesRead             int
	result                importer.Result
}

// target is the lines of one target.
type target struct {
	name string
	// model is the real name that was given for its model, or "". nameInLines stands in for it.
	model, nameInLines string
	lines              lineList
	needsSorting       bool
	counts             *importer.Counts
	// rewoundMs are those of its stored history, kept for a rebuild.
	rewoundMs []int64
}

// Import adds the files' lines to the ledger. All of them land or none.
func Import(ctx context.Context, db store.DB, now time.Time, files []File, options importer.Options) (importer.Result, error) {
	r := &run{Options: options, now: now, files: files, byNameInLines: map[string]*target{}, byName: map[string]*target{}}
	defer r.spool.close()
	for file := range files {
		if err := r.readFile(ctx, int32(file)); err != nil {
			return importer.Result{}, err
		}
	}
	targets, err := r.checkTargets()
	if err == nil && len(targets) > 0 {
		err = r.store(ctx, db, targets)
	}
	if err != nil {
		return importer.Result{}, err
	}
	return r.result, nil
}

func (r *run) readFile(ctx context.Context, file int32) error {
	const linesPerProgress = 1 << 15
	reader, err := NewReader(r.files[file].Content)
	if err != nil {
		return r.readError(file, err)
	}
	for {
		name, line, err := reader.Next()
		at := position{file, int32(reader.Number)}
		if err == nil {
			err = r.add(name, numberedLine{line, at})
		} else if bad, ok := errors.AsType[*BadLine](err); ok {
			err = r.refuse(at, bad)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else {
			return r.readError(file, err)
		}
		if err != nil {
			return err
		}
		r.linesRead++
		if r.linesRead%linesPerProgress != 0 {
			continue
		}
		if err := errors.Join(ctx.Err(), r.spool.err); err != nil {
			return r.readError(file, err)
		}
		if r.OnLines != nil {
			r.OnLines(r.linesRead)
		}
	}
}

func (r *run) readError(file int32, err error) error {
	if pathError, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapped one is about another file
		err = pathError.Err // so that the file is named only once
	}
	return fmt.Errorf("cannot read %s: %w; nothing was stored", r.files[file].Name, err)
}

func (r *run) refuse(at position, bad *BadLine) error {
	if bad.Unfinished {
		r.result.Warnf("%s is cut short, and was left out", r.describe(at))
		return nil
	}
	return r.badLine(at, bad.Err)
}

// badLine returns the error that stops the import, or nil if bad lines are skipped.
func (r *run) badLine(at position, cause error) error {
	const badLinesShown = 5
	if !r.SkipBad {
		return fmt.Errorf("%s: %w; nothing was stored (--skip-bad passes over such lines)", r.describe(at), cause)
	}
	r.result.BadLines++
	if r.result.BadLines <= badLinesShown {
		r.result.Warnf("%s was skipped: %v", r.describe(at), cause)
	}
	return nil
}

func (r *run) describe(at position) string {
	return fmt.Sprintf("%s line %d", r.files[at.file].Name, at.number)
}

func (r *run) add(nameInLines string, line numberedLine) error {
	// Live readings are timestamped after the last line, so a line far ahead would push them there too.
	if line.AtMs > r.now.UnixMilli()+store.ClockSlack.Milliseconds() {
		return r.badLine(line.position, fmt.Errorf("its time, %s, is in the future; check the clock and the zone of the host that wrote it",
			time.UnixMilli(line.AtMs).UTC().Format(time.RFC3339)))
	}
	t, err := r.targetFor(nameInLines)
	if err != nil {
		return r.badLine(line.position, err)
	}
	if t.lines.length > 0 && line.AtMs <= t.lines.last.AtMs {
		if compareLines(line.Line, t.lines.last.Line) == 0 {
			t.counts.AlreadyStored++
			return nil
		}
		t.needsSorting = true
	}
	t.lines.add(line)
	return nil
}

func (r *run) targetFor(nameInLines string) (*target, error) {
	if t := r.byNameInLines[nameInLines]; t != nil {
		return t, nil
	}
	nameInLines = strings.Clone(nameInLines) // or it would keep its whole line in memory
	name, err := r.TargetName(nameInLines)
	if err != nil {
		return nil, err
	}
	if r.byName[name] == nil {
		r.byName[name] = &target{name: name, nameInLines: strings.TrimSpace(nameInLines), lines: lineList{spool: &r.spool}, counts: r.result.Of(name)}
	}
	r.byNameInLines[nameInLines] = r.byName[name]
	return r.byName[name], nil
}

// checkTargets does all the checking that needs no database, and returns the targets by name, with their lines sorted.
func (r *run) checkTargets() ([]*target, error) {
	if len(r.byName) == 0 && r.result.BadLines > 0 {
		return nil, fmt.Errorf("no line could be read, so nothing was stored; %s", r.result.Warnings[0])
	}
	for _, nameInLines := range slices.Sorted(maps.Keys(r.Models)) {
		name, _ := r.TargetName(nameInLines)
		if r.byName[name] == nil {
			return nil, fmt.Errorf("no line has the model %q, for which a real name is given; "+
				"write the name as the lines do, with no prefix; nothing was stored", nameInLines)
		}
		r.byName[name].model = r.Models[nameInLines]
	}
	var targets []*target
	for _, name := range slices.Sorted(maps.Keys(r.byName)) {
		t := r.byName[name]
		if t.needsSorting {
			if err := r.sort(t); err != nil {
				return nil, err
			}
		}
		t.counts.FirstMs = t.lines.first.AtMs
		t.counts.LastMs = t.lines.last.AtMs
		targets = append(targets, t)
	}
	return targets, r.spool.err
}
