package wildcard

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzMatchAgreesWithARegularExpression(f *testing.F) {
	for _, pattern := range []string{"", "*", "lab/*", "*-32B", "a*a", "a*b*a", "**", "[a]?", "lab/a"} {
		for _, name := range []string{"", "a", "aa", "aba", "lab/a", "lab/x/Qwen-32B", "[a]?"} {
			f.Add(pattern, name)
		}
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if !utf8.ValidString(pattern) || !utf8.ValidString(name) {
			t.Skip()
		}
		parts := strings.Split(pattern, "*")
		for i := range parts {
			parts[i] = regexp.QuoteMeta(parts[i])
		}
		want := regexp.MustCompile(`(?s)\A` + strings.Join(parts, ".*") + `\z`).MatchString(name)
		if got := Match(pattern, name); got != want {
			t.Errorf("Match(%q, %q) = %v", pattern, name, got)
		}
	})
}
