// Package notes words what has to be said about a report's figures.
package notes

import (
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
)

// Note is one thing to say about a report. Code tells notes apart by Kind, never by their wording.
type Note struct {
	Kind Kind
	// Targets are those that the note is about, if it is about some in particular.
	Targets []string
	// Message is the note as a warning: it starts in lower case and has no full stop.
	Message string
	// Text is the note as a footnote.
	Text string
	// group is what the note was made of, if that is a problem.
	group problem.Group
}

// Kind is that of a problem, or one of the remarks below. The names are in every report's JSON, so they never change.
type Kind = problem.Kind

// The kinds of remark, which explain a report and tell of no problem.
const (
	Comparison   Kind = "comparison"
	Incident     Kind = "incident"
	Forecast     Kind = "forecast"
	FewSamples   Kind = "few_samples"
	FailedProbes Kind = "failed_probes"
	// Method says how a report's figures were worked out.
	Method Kind = "method"
)

// Of returns the notes of some problems. Targets that have one in the same words share a note.
func Of(problems ...problem.Problem) (all []Note) {
	for _, group := range problem.Merge(problems) {
		note := New(group.Kind, nil, group.String())
		if group.Targets != nil {
			note = Verbatim(group.Kind, group.Targets, group.String())
		}
		note.group = group
		all = append(all, note)
	}
	return all
}

// New returns a note from a message that begins with an ordinary word.
func New(kind Kind, targets []string, message string) Note {
	return Note{Kind: kind, Targets: targets, Message: message, Text: strings.ToUpper(message[:1]) + message[1:] + "."}
}

// Verbatim returns a note from a message that begins with a name or a mark, which keeps its case.
func Verbatim(kind Kind, targets []string, message string) Note {
	return Note{Kind: kind, Targets: targets, Message: message, Text: message + "."}
}

// BearsOnBill reports whether a note tells of something wrong with a bill that none of its columns shows.
func (n Note) BearsOnBill() bool {
	return n.Kind.Entry().Bill != 0 && n.Kind != problem.NotFinal && n.Kind != problem.NoRows
}

// Texts returns the notes as footnotes.
func Texts(all []Note) (texts []string) {
	for _, note := range all {
		texts = append(texts, note.Text)
	}
	return texts
}

// MinuteLayout is how notes and headings write a time.
const MinuteLayout = "2006-01-02 15:04"

// ModelName names a model of a target.
func ModelName(target, model string) string {
	if model == target || model == "" {
		return target
	}
	return model + " on " + target
}

// Counts names those of some counts that are not [store.Unknown]: "5 prompt and 2 generated tokens, 1 request".
func Counts(promptTokens, generationTokens, requests int64) string {
	var tokens, parts []string
	if promptTokens >= 0 {
		tokens = append(tokens, plain.Int(promptTokens)+" prompt")
	}
	if generationTokens >= 0 {
		tokens = append(tokens, plain.Int(generationTokens)+" generated")
	}
	if tokens != nil {
		parts = append(parts, plain.List(tokens)+" tokens")
	}
	if requests >= 0 {
		parts = append(parts, plain.Count(requests, "request"))
	}
	return strings.Join(parts, ", ")
}
