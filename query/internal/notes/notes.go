// Package notes words what has to be said about a report's figures.
package notes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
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
}

// Kind names a kind of note. The names are in every report's JSON, so they never change.
type Kind string

// The kinds that tell of usage which a bill leaves out or charges wrongly. Five are named as caveats are.
const (
	OpeningBalance   Kind = "opening_balance"
	Switched         Kind = "switched"
	Lost             Kind = "lost"
	Voided           Kind = "voided"
	CachedUnknown    Kind = "cached_unknown"
	SeveralProcesses      = Kind(store.SeveralProcesses)
	NoTokenCounters       = Kind(store.NoTokenCounters)
	LogNotUnderstood      = Kind(store.LogNotUnderstood)
	CountedTwice          = Kind(store.CountedTwice)
	StaleList             = Kind(store.StaleList)
	NeedsLog              = Kind(store.NeedsLog)
)

// BearsOnBill reports whether a kind tells of something wrong with a bill that none of its columns shows.
func (k Kind) BearsOnBill() bool {
	return slices.Contains([]Kind{
		OpeningBalance, Switched, Lost, Voided, CachedUnknown, SeveralProcesses, NoTokenCounters, LogNotUnderstood, CountedTwice, StaleList, NeedsLog,
	}, k)
}

// The other kinds.
const (
	NoRows         Kind = "no_rows"
	Overdue        Kind = "overdue"
	Unobserved     Kind = "unobserved"
	NotFinal       Kind = "not_final"
	OneReading     Kind = "one_reading"
	Estimated      Kind = "estimated"
	ProbesLeftOut  Kind = "probes_left_out"
	Rounded        Kind = "rounded"
	HiddenRestarts Kind = "hidden_restarts"
	Unreported     Kind = "unreported"
	Forecast       Kind = "forecast"
	FewSamples     Kind = "few_samples"
	FailedProbes   Kind = "failed_probes"
	// Method says how a report's figures were worked out.
	Method Kind = "method"
)

// New returns a note from a message that begins with an ordinary word.
func New(kind Kind, targets []string, message string) Note {
	return Note{kind, targets, message, strings.ToUpper(message[:1]) + message[1:] + "."}
}

// Verbatim returns a note from a message that begins with a name or a mark, which keeps its case.
func Verbatim(kind Kind, targets []string, message string) Note {
	return Note{kind, targets, message, message + "."}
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

// List names a few items and counts the rest.
func List(items []string) string {
	const named = 4
	switch n := len(items); {
	case n > named:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:named-1], ", "), n-named+1)
	case n > 1:
		return strings.Join(items[:n-1], ", ") + " and " + items[n-1]
	}
	return strings.Join(items, "")
}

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
		parts = append(parts, List(tokens)+" tokens")
	}
	if requests >= 0 {
		parts = append(parts, plain.Count(requests, "request"))
	}
	return strings.Join(parts, ", ")
}
