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
	given := len(all)
	all = oneOfEachKind(all)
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
	isShortened := len(all) < given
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

// Weighty is [Few] for the overview, which is seen every day. It leaves out the standing
// limits and what touches under a hundredth of a figure, and says nothing that its first line has said.
func Weighty(all []Note, style table.Style) []string {
	isLeftOut := func(n Note) bool { return n.weight() == 0 || n.Kind == problem.Overdue || n.Kind == problem.Unobserved }
	return Few(slices.DeleteFunc(slices.Clone(all), isLeftOut), style)
}

// oneOfEachKind lets the worst case of a problem stand for the other targets that
// have it with other figures, so that one problem on many targets leaves room for the rest.
func oneOfEachKind(all []Note) (kept []Note) {
	for _, note := range all {
		if note.group.Targets == nil {
			kept = append(kept, note)
			continue
		}
		alike := slices.DeleteFunc(slices.Clone(all), func(n Note) bool { return n.Kind != note.Kind || n.group.Targets == nil })
		worst := slices.MaxFunc(alike, func(a, b Note) int { return cmp.Compare(a.group.Share, b.group.Share) })
		if note.Message != worst.Message {
			continue
		}
		var others []string
		for _, n := range alike {
			for _, target := range n.Targets {
				if !slices.Contains(note.Targets, target) {
					others = plain.AppendNew(others, target)
				}
			}
		}
		if others != nil {
			note.Text = plain.List(note.Targets) + " (likewise " + plain.List(others) + "): " + note.group.Text() + "."
		}
		kept = append(kept, note)
	}
	return kept
}

// noticeableShare is the part of a figure below which a problem hardly changes how it is read.
const noticeableShare = 0.01

// IsNegligible reports whether a note that no bill depends on is about less than a hundredth of a figure.
func (n Note) IsNegligible() bool {
	isSmall := n.group.Share > 0 && n.group.Share < noticeableShare
	return n.Kind == problem.Rounded || isSmall && n.Kind.Entry().Bill == 0
}

func (n Note) brief() string {
	brief, _, _ := strings.Cut(strings.TrimSuffix(n.Text, "."), "; ")
	return brief + "."
}

// weight orders notes by how much they change the reading of a table.
func (n Note) weight() int {
	entry := n.Kind.Entry()
	switch {
	case entry.Effect != 0 && entry.Bill >= problem.StopsByTime && n.group.Share >= entry.Tolerance, n.Kind == problem.OneReading, n.Kind == problem.Overdue:
		return 4
	case n.Kind == Comparison || n.Kind == Forecast:
		return 3
	case entry.Effect != 0 && (entry.Bill != 0 || n.group.Share >= noticeableShare), n.Kind == Incident, n.Kind == FailedProbes:
		return 2
	case n.Kind == problem.OpeningBalance && n.group.Share < noticeableShare:
		return 0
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
