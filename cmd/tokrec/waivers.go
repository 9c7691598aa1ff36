package main

import (
	"context"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query"
)

// waiverFlags are those of `close` and `export --strict`.
type waiverFlags struct {
	Waive []string `sep:"none" placeholder:"TARGET" help:"Accept this target's problems of coverage, finality and counting, but no missing price or owner; repeatable, * allowed."`
	Note  []string `sep:"none" placeholder:"TEXT" help:"The reason, which close keeps in the month's history."`
}

// note joins the notes, since each waiver may have been given its own.
func (f waiverFlags) note() string { return strings.TrimSpace(strings.Join(f.Note, "; ")) }

func (f waiverFlags) strictness(ctx context.Context, w *workspace, minCoverage *float64) (s query.Strictness, err error) {
	s.MinCoverage = minCoverageOrDefault(minCoverage)
	if s.Waive, err = targets.Filter(ctx, w.db, f.Waive); err != nil {
		return s, err
	}
	s.Untried, err = targets.Unrecorded(ctx, w.db, w.config)
	return s, err
}

// describeStop gives one problem as it is, or several on a line each, and then the waivers that would accept them.
func describeStop(problems []problem.Problem) string {
	lines := problem.Lines(problems)
	text := plain.Text(lines[0])
	if len(lines) > 1 {
		text = "the bill has " + plain.Count(len(lines), "problem")
		for _, line := range lines {
			text += "\n  - " + plain.Text(line)
		}
	}
	var names, flags []string
	for _, p := range problems {
		if p.IsWaivable() && !slices.Contains(names, p.Target) {
			names = append(names, p.Target)
			flags = append(flags, "--waive "+plain.Quoted(p.Target))
		}
	}
	if len(names) > 0 {
		text += "\n" + plain.Text("To bill "+plain.List(names)+" as recorded, add "+strings.Join(flags, " ")+" --note REASON")
	}
	return text
}

// warnOfVerdict prints the problems that a bill went ahead with, and those of some other warnings that do not repeat one.
func (w *workspace) warnOfVerdict(verdict query.Verdict, others []string) {
	judged := problem.Lines(slices.Concat(verdict.Stopping, verdict.Waived))
	for _, warning := range others {
		if warning != "" && !slices.Contains(judged, warning) {
			w.warn("%s", warning)
		}
	}
	if len(verdict.Away) > 0 {
		w.warn("%s: no answer since before the month's end, so any later tokens and hours of it go to the next bill", plain.List(verdict.Away))
	}
	if len(verdict.UnreadGateways) > 0 {
		w.warn("%s: not read since before the month's end, so its last users stay unattributed; no owner depends on them", plain.List(verdict.UnreadGateways))
	}
	for _, group := range problem.Merge(verdict.Waived) {
		w.warn("waived: %s", group.Named(group.Cause()))
	}
	for _, line := range problem.Lines(verdict.Stopping) {
		w.warn("closed in spite of this: %s", line)
	}
}
