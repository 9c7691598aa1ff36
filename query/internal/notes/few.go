package notes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/table"
)

// mostLines is how many lines of notes follow a table, beside the one that counts the rest.
const mostLines = 3

// Few returns the notes that most change how a table's figures should be read, as far as they
// fit. A note that does not fit whole loses what follows its first "; ", which is its next step.
func Few(all []Note, style table.Style) []string {
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b Note) int { return cmp.Compare(b.weight(), a.weight()) })
	lines := func(texts ...string) (count int) {
		for _, text := range texts {
			for _, line := range table.Paragraph(plain.Text(text), style.Columns()) {
				count += 1 + (table.Width(line)-1)/style.Columns() // the terminal breaks a long command
			}
		}
		return count
	}

	var shown []string
	for _, note := range all {
		text := note.brief()
		if shown == nil && lines(note.Text) < mostLines {
			text = note.Text // the first matters most, so its next step comes before other notes
		}
		if lines(shown...)+lines(text) > mostLines {
			break
		}
		shown = append(shown, text)
	}
	isShortened := false
	for i, text := range shown {
		if lines(shown...)-lines(text)+lines(all[i].Text) <= mostLines {
			shown[i] = all[i].Text
		} else {
			isShortened = true
		}
	}

	if rest := all[len(shown):]; len(rest) > 0 {
		return append(shown, countOf(rest))
	}
	if isShortened {
		return append(shown, "--notes says more.")
	}
	return shown
}

func (n Note) brief() string {
	brief, _, _ := strings.Cut(strings.TrimSuffix(n.Text, "."), "; ")
	return brief + "."
}

// weight orders notes by how much they change the reading of a table.
func (n Note) weight() int {
	const noticeableShare = 0.01
	entry := n.Kind.Entry()
	switch {
	case entry.Effect != 0 && entry.Bill >= problem.StopsByTime && n.share >= entry.Tolerance, n.Kind == problem.OneReading, n.Kind == problem.Overdue:
		return 4
	case n.Kind == Comparison || n.Kind == Forecast:
		return 3
	case entry.Effect != 0 && (entry.Bill != 0 || n.share >= noticeableShare), n.Kind == Incident, n.Kind == FailedProbes:
		return 2
	case entry.Bill != 0 || entry.Cause == "" || n.Kind == problem.Unreported:
		return 1 // this has the remarks, which explain a table's marks
	}
	return 0
}

// countOf returns the line that stands for the notes that are not shown.
func countOf(rest []Note) string {
	var effect problem.Effect
	for _, note := range rest {
		effect |= note.Kind.Entry().Effect
	}
	text := plain.Count(len(rest), "more note")
	switch effect {
	case problem.TooLow:
		text += ": figures may be too low"
	case problem.TooHigh:
		text += ": figures may be too high"
	case problem.EitherWay:
		text += ": figures may be too high or too low"
	}
	return text + ". --notes shows all."
}
