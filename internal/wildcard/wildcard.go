// Package wildcard matches names against patterns in which * stands for any
// text. No other character is special, since names hold /, [ and ? of their own.
package wildcard

import (
	"slices"
	"strings"
)

// Match reports whether a name fits a pattern.
func Match(pattern, name string) bool {
	head, rest, hasStar := strings.Cut(pattern, "*")
	if !hasStar {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, head)
	for ok {
		head, rest, hasStar = strings.Cut(rest, "*")
		if !hasStar {
			return strings.HasSuffix(name, head)
		}
		_, name, ok = strings.Cut(name, head)
	}
	return false
}

// MatchAny reports whether a name fits any of the patterns. With no patterns, every name does.
func MatchAny(patterns []string, name string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, name) })
}
