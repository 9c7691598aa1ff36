package plain

import (
	"slices"
	"strings"
	"unicode"
)

// List names a few items and counts the rest: "a and b", "a, b, c and 12 more".
func List(items []string) string {
	const mostNamed = 4
	switch n := len(items); {
	case n > mostNamed:
		return AndMore(strings.Join(items[:mostNamed-1], ", "), n-mostNamed+1)
	case n > 1:
		return strings.Join(items[:n-1], ", ") + " and " + items[n-1]
	}
	return strings.Join(items, "")
}

// AndMore counts the items that follow some named ones, if there are any.
func AndMore(named string, more int) string {
	if more == 0 {
		return named
	}
	return named + " and " + Int(int64(more)) + " more"
}

// AppendNew appends an item to a list that does not have it yet.
func AppendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// Quoted writes names as a command's arguments, in quotes where a shell would misread one.
func Quoted(names ...string) string {
	isSpecial := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._:/-", r)
	}
	var words []string
	for _, name := range names {
		if strings.ContainsFunc(name, isSpecial) {
			name = "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
		}
		words = append(words, name)
	}
	return strings.Join(words, " ")
}
