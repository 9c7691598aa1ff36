package problem

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
)

// Problem is one case of a kind. Those that ticks raise are stored with their target.
type Problem struct {
	Kind Kind `json:"kind"`
	// Target is empty in the ledger, and for a problem of no target in particular.
	Target string `json:"-"`
	// Subject tells apart the problems of one kind that a target has at once, such as its replicas'.
	Subject string `json:"subject,omitempty"`
	// Detail is the cause and then, after the first "; ", the next step.
	Detail string `json:"detail"`
	FromMs int64  `json:"from_ms"`
	// UntilMs is 0 while the problem lasts.
	UntilMs int64 `json:"until_ms,omitempty"`
	// Share is the part of the target's tokens, requests or time that the problem touches, or 0 if that is not known.
	Share float64 `json:"-"`
}

const beforeNextStep = "; "

// New returns a problem in its entry's words.
func New(kind Kind, arguments ...string) Problem {
	entry := kind.Entry()
	detail := entry.Cause
	if entry.Next != "" {
		detail += beforeNextStep + entry.Next
	}
	var replacements []string
	for i, argument := range arguments {
		replacements = append(replacements, "{"+strconv.Itoa(i+1)+"}", argument)
	}
	return Problem{Kind: kind, Detail: strings.NewReplacer(replacements...).Replace(detail)}
}

// On returns the problem with a target.
func (p Problem) On(target string) Problem {
	p.Target = target
	return p
}

// OnEach returns the problem once for each of some targets.
func (p Problem) OnEach(targets []string) (all []Problem) {
	for _, target := range targets {
		all = append(all, p.On(target))
	}
	return all
}

// Advising returns the problem with another next step than its entry's, or with none.
func (p Problem) Advising(next string) Problem {
	p.Detail = p.Cause()
	if next != "" {
		p.Detail += beforeNextStep + next
	}
	return p
}

// About returns the problem with a subject.
func (p Problem) About(subject string) Problem {
	p.Subject = subject
	return p
}

// Since returns the problem with a beginning, for one that began before the tick that found it.
func (p Problem) Since(fromMs int64) Problem {
	p.FromMs = fromMs
	return p
}

// Touching returns the problem with a share.
func (p Problem) Touching(share float64) Problem {
	p.Share = share
	return p
}

// Lasts reports whether the problem has not ended.
func (p Problem) Lasts() bool { return p.UntilMs == 0 }

// Cause says what is wrong, without the next step.
func (p Problem) Cause() string {
	cause, _, _ := strings.Cut(p.Detail, beforeNextStep)
	return cause
}

// StopsBill reports whether `export --strict` and `close` refuse a bill that has the problem.
func (p Problem) StopsBill() bool {
	entry := p.Kind.Entry()
	return entry.Bill == Stops && (entry.Tolerance == 0 || p.Share > entry.Tolerance)
}

// IsWaivable reports whether a waiver for the problem's target lets a bill pass.
func (p Problem) IsWaivable() bool { return p.Target != "" && p.Kind.Entry().Waivable }

// Text gives the cause and, while the problem lasts, the next step.
func (p Problem) Text() string { return Merge([]Problem{p})[0].Text() }

// String is Text after the name of the target.
func (p Problem) String() string { return Merge([]Problem{p})[0].String() }

// Group is a problem with all the targets that have it in the same words.
type Group struct {
	Problem
	Targets []string
}

// Merge groups the problems that differ only in their targets, so that each text is printed once.
func Merge(problems []Problem) (groups []Group) {
	for _, p := range problems {
		at := slices.IndexFunc(groups, func(g Group) bool { return g.Kind == p.Kind && g.Detail == p.Detail && g.Lasts() == p.Lasts() })
		if at < 0 {
			at = len(groups)
			groups = append(groups, Group{Problem: p})
		}
		group := &groups[at]
		group.Share = max(group.Share, p.Share)
		if p.Target != "" {
			group.Targets = plain.AppendNew(group.Targets, p.Target)
		}
	}
	return groups
}

// Text gives the cause and, while the problem lasts, the next step.
func (g Group) Text() string {
	cause, next, hasNext := strings.Cut(g.Detail, beforeNextStep)
	if !hasNext || !g.Lasts() {
		return cause
	}
	if len(g.Targets) > 1 && strings.Contains(next, "{target}") {
		next += ", and likewise for the others"
	}
	names := strings.NewReplacer("{target}", plain.Quoted(g.Target), "{targets}", plain.Quoted(g.Targets...))
	return cause + beforeNextStep + names.Replace(next)
}

// String is Text after the names of the targets.
func (g Group) String() string { return g.Named(g.Text()) }

// Named puts the names of the targets, if there are any, before a text.
func (g Group) Named(text string) string {
	if len(g.Targets) == 0 {
		return text
	}
	return plain.List(g.Targets) + ": " + text
}

// Lines returns one text for each group of the problems.
func Lines(problems []Problem) (lines []string) {
	for _, group := range Merge(problems) {
		lines = append(lines, group.String())
	}
	return lines
}
