package query

import (
	"slices"
	"strings"
)

// matches reports whether a name fits a pattern in which * stands for any text.
func matches(pattern, name string) bool {
	head, rest, hasStar := strings.Cut(pattern, "*")
	if !hasStar {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, head)
	for ok {
		if head, rest, hasStar = strings.Cut(rest, "*"); !hasStar {
			return strings.HasSuffix(name, head)
		}
		_, name, ok = strings.Cut(name, head)
	}
	return false
}

// passes reports whether a name fits any of the patterns, or there are none.
func passes(patterns []string, name string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, name) })
}
