package jsonl

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/store"
)

// sort orders a target's lines, in memory, and leaves one for each time.
func (r *run) sort(t *target) error {
	lines := slices.AppendSeq(make([]numberedLine, 0, t.lines.length), t.lines.all())
	slices.SortFunc(lines, func(a, b numberedLine) int {
		return cmp.Or(compareLines(a.Line, b.Line), cmp.Compare(a.file, b.file), cmp.Compare(a.number, b.number))
	})
	t.lines = lineList{spool: &r.spool}
	for _, line := range lines {
		switch kept := t.lines.last; {
		case line.AtMs != kept.AtMs:
			t.lines.add(line)
		case compareLines(line.Line, kept.Line) == 0:
			t.counts.AlreadyStored++
		default:
			err := r.badLine(line.position, fmt.Errorf("%s gives other counts for the same model and time; "+
				"if they are two hosts, import each with its own --prefix", r.describe(kept.position)))
			if err != nil {
				return err
			}
		}
	}
	return r.checkOneHost(t)
}

// checkOneHost refuses files that cover the same time with counters of their own.
//
// Where one host's lines alternate between two files, a line of the one lies
// between its neighbours in the other, unless the server restarted. Two hosts'
// lines nearly never do, so the majority decides.
func (r *run) checkOneHost(t *target) error {
	lastOfFile := map[int32]Line{}
	var previous numberedLine
	var fitting, clashing int
	var clashingFiles [2]int32
	for line := range t.lines.all() {
		if line.isFailure() {
			continue
		}
		earlier, isReturn := lastOfFile[line.file]
		switch {
		case !isReturn || line.file == previous.file || !line.canFollow(earlier):
		case previous.canFollow(earlier) && line.canFollow(previous.Line):
			fitting++
		default:
			clashing++
			clashingFiles = [2]int32{min(line.file, previous.file), max(line.file, previous.file)}
		}
		lastOfFile[line.file] = line.Line
		previous = line
	}
	if clashing <= fitting {
		return nil
	}
	return fmt.Errorf("%s and %s look like two hosts: they cover the same time, each with its own counters for %s; "+
		"import each with its own --prefix; nothing was stored", r.files[clashingFiles[0]].Name, r.files[clashingFiles[1]].Name, t.nameInLines)
}

// canFollow reports whether a line can be a later one of the same process.
func (l Line) canFollow(earlier Line) bool {
	fell := func(now, before int64) bool { return now != store.Unknown && now < before }
	restarted := min(l.StartedMs, earlier.StartedMs) != store.Unknown && l.StartedMs != earlier.StartedMs
	return !restarted && !fell(l.Prompt, earlier.Prompt) && !fell(l.Generation, earlier.Generation) && !fell(l.Requests, earlier.Requests)
}
