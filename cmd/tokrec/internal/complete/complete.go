// Package complete gives shells their candidates, from the command tree itself.
package complete

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Names lists what the user has named, given the --db and --config that were typed, or "".
type Names func(db, config string) (targets, owners []string)

// typed is what the words before the last one have said.
type typed struct {
	command *kong.Node
	// arguments counts the command's positional ones.
	arguments int
	// awaited is the flag whose value comes next, or nil.
	awaited    *kong.Value
	db, config string
}

// Candidates returns what the last of the words could become.
func Candidates(root *kong.Node, words []string, names Names) (candidates []string) {
	if len(words) == 0 {
		return nil
	}
	t := typed{command: root}
	for _, word := range words[:len(words)-1] {
		t.take(word)
	}
	// kept is the start of the last word that is complete already.
	var kept string
	current := words[len(words)-1]
	flag, _, hasValue := strings.Cut(current, "=")
	if hasValue && t.awaited == nil && valueAfter(t.command, flag) != nil {
		t.awaited = valueAfter(t.command, flag)
		kept = flag + "="
	}
	if comma := strings.LastIndexByte(current, ','); comma >= 0 && t.awaited != nil && takesList(t.awaited) {
		kept = current[:comma+1]
	}
	for _, choice := range t.choices(strings.HasPrefix(current, "-"), names) {
		if choice != "" && strings.HasPrefix(kept+choice, current) {
			candidates = append(candidates, kept+choice)
		}
	}
	return candidates
}

func (t *typed) take(word string) {
	child := slices.IndexFunc(t.command.Children, func(child *kong.Node) bool { return child.Name == word })
	switch {
	case t.awaited != nil:
		switch t.awaited.Name {
		case "db":
			t.db = word
		case "config":
			t.config = word
		}
		t.awaited = nil
	case strings.HasPrefix(word, "-"):
		flag, value, hasValue := strings.Cut(word, "=")
		t.awaited = valueAfter(t.command, flag)
		if t.awaited != nil && hasValue {
			t.take(value)
		}
	case child >= 0:
		t.command = t.command.Children[child]
		t.arguments = 0
	default:
		t.arguments++
	}
}

func (t *typed) choices(isFlag bool, names Names) (choices []string) {
	positional := t.command.Positional
	switch last := len(positional) - 1; {
	case t.awaited != nil:
		return t.valuesOf(t.awaited, names)
	case isFlag:
		for _, flag := range slices.Concat(t.command.AllFlags(true)...) {
			choices = append(choices, "--"+flag.Name)
		}
	case last < 0:
		for _, child := range t.command.Children {
			choices = append(choices, child.Name)
		}
	case t.arguments <= last || positional[last].IsSlice():
		return t.valuesOf(positional[min(t.arguments, last)], names)
	}
	return choices
}

// valueAfter returns the flag that a word names, if a value has to follow.
func valueAfter(node *kong.Node, word string) *kong.Value {
	for _, flag := range slices.Concat(node.AllFlags(false)...) {
		if (word == "--"+flag.Name || word == "-"+string(flag.Short)) && !flag.IsBool() {
			return flag.Value
		}
	}
	return nil
}

// takesList reports whether a flag's value is a list with commas.
func takesList(value *kong.Value) bool { return value.IsSlice() && value.Tag.Sep == ',' }

func (t *typed) valuesOf(value *kong.Value, names Names) []string {
	switch value.Name {
	case "target", "name", "old":
		targets, _ := names(t.db, t.config)
		return targets
	case "owner":
		_, owners := names(t.db, t.config)
		return owners
	case "by":
		return strings.Fields("owner team user target model price hour day week month none")
	case "since":
		return strings.Fields("1h 24h 7d 30d 3mo 1y today yesterday all")
	case "compare":
		return strings.Fields("previous 1d 7d")
	case "month", "reopen":
		return strings.Fields("this last")
	}
	return value.EnumSlice()
}
