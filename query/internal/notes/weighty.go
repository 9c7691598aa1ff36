package notes

import (
	"slices"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/table"
)

// Weighty is [Few] for the overview, which is seen every day. It leaves out the standing
// limits and what touches under a hundredth of a figure, and says nothing that its first line has said.
func Weighty(all []Note, style table.Style) []string {
	var kept []Note
	for _, note := range all {
		if note.weight() > 0 && !slices.Contains([]Kind{problem.Overdue, problem.Unobserved}, note.Kind) {
			kept = append(kept, note)
		}
	}
	return Few(kept, style)
}
