package wildcard

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggestion offers the names that are nearest to a pattern which matched none, for
// the end of a message: ` (did you mean "attic"?)`. It is empty if no name is near.
func Suggestion(pattern string, names []string) string {
	const mostOffered = 3
	typed := strings.ToLower(strings.Trim(pattern, "*"))
	edits := func(name string) int { return levenshtein.ComputeDistance(typed, strings.ToLower(name)) }
	var near []string
	for _, name := range names {
		isPart := Match("*"+typed+"*", strings.ToLower(name))
		// People type one word of a name such as Qwen/Qwen3-32B.
		words := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("/-_.: ", r) })
		isMistyped := slices.ContainsFunc(append(words, name), func(word string) bool { return edits(word) <= min(2, len(typed)/2) })
		if (isPart || isMistyped) && !Match(pattern, name) && !slices.Contains(near, name) {
			near = append(near, name)
		}
	}
	if len(near) == 0 {
		return ""
	}
	slices.SortStableFunc(near, func(a, b string) int { return cmp.Compare(edits(a), edits(b)) })
	var quoted []string
	for _, name := range near[:min(len(near), mostOffered)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	return " (did you mean " + strings.Join(quoted, " or ") + "?)"
}
