package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// The file is taken from go-toml's parser, not its decoder. The decoder keeps no
// lines for later checks, takes "URL" for "url", and reads timeout = 10 as nanoseconds.

// section is the top of the file, which has no name, or one [[entry]].
type section struct {
	name     string
	offset   int
	settings []setting
}

// setting is one key with its value as it was written, less any quotes.
type setting struct {
	key, text string
	kind      unstable.Kind
	offset    int
}

// placedError is an error at a byte of the file. It never shows the line, which may hold a key.
type placedError struct {
	error
	offset int
}

func (e placedError) line(content []byte) int {
	return 1 + bytes.Count(content[:e.offset], []byte("\n"))
}

// parse returns the file's sections, the top first.
func parse(content []byte) ([]*section, error) {
	var parser unstable.Parser
	current := &section{}
	sections := []*section{current}
	for parser.Reset(content); parser.NextExpression(); {
		node := parser.Expression()
		key, offset := keyOf(node)
		switch {
		case node.Kind != unstable.KeyValue:
			current = &section{name: key, offset: offset}
			sections = append(sections, current)
		case current == sections[0] && isEntryList(node.Value()):
			for entries := node.Value().Children(); entries.Next(); {
				entry := &section{name: key, offset: int(entries.Node().Raw.Offset)}
				for pairs := entries.Node().Children(); pairs.Next(); {
					entry.add(pairs.Node())
				}
				sections = append(sections, entry)
			}
		default:
			current.add(node)
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		offset := len(content)
		if len(syntax.Highlight) > 0 {
			offset = int(parser.Range(syntax.Highlight).Offset)
		}
		return nil, placedError{errors.New(explainSyntax(syntax.Message)), offset}
	}
	return sections, parser.Error()
}

func keyOf(node *unstable.Node) (key string, offset int) {
	var parts []string
	for keys := node.Key(); keys.Next(); {
		parts, offset = append(parts, string(keys.Node().Data)), int(keys.Node().Raw.Offset)
	}
	return strings.Join(parts, "."), offset
}

// isEntryList matches target = [{...}, {...}], which is TOML's other way to write [[target]].
func isEntryList(value *unstable.Node) bool {
	for elements := value.Children(); elements.Next(); {
		if elements.Node().Kind != unstable.InlineTable {
			return false
		}
	}
	return value.Kind == unstable.Array
}

func (s *section) add(pair *unstable.Node) {
	key, offset := keyOf(pair)
	s.settings = append(s.settings, setting{key, string(pair.Value().Data), pair.Value().Kind, offset})
}

func explainSyntax(message string) string {
	has := func(part string) bool { return strings.Contains(message, part) }
	switch {
	case has("at start of value"), has("must be quoted"), has("expected keyword"), has("expected value"):
		return `a value is missing or is not in quotes; write text in plain double quotes, like timeout = "10s"`
	case has("expected newline but got U+002C"):
		return "a comma follows the value; write numbers with a point, like 0.20, and end no line with a comma"
	case has("U+000D"), has("carriage return"):
		return "a line ends in a carriage return alone; save the file with Unix or Windows line ends"
	case has("escape"):
		return `a backslash in double quotes begins an escape; write a Windows path in single quotes, like 'C:\keys\brain'`
	case has("UTF-8"):
		return "the text is not UTF-8; save the file as UTF-8"
	}
	return "not valid TOML: " + message + `; write one key = "value" a line, with text in double quotes`
}

// field says how to take one key's value.
type field struct {
	key  string
	take func(setting) error
}

// read passes each of the section's settings to its field.
func (s *section) read(fields ...field) error {
	seen := make([]bool, len(fields))
	for _, setting := range s.settings {
		at := slices.IndexFunc(fields, func(f field) bool { return f.key == setting.key })
		if at < 0 {
			return placedError{fmt.Errorf("unknown key %q; %s", setting.key, s.advice(setting.key, fields)), setting.offset}
		}
		err := errors.New("it is given twice; keep one")
		if !seen[at] {
			seen[at], err = true, fields[at].take(setting)
		}
		if err != nil {
			return placedError{fmt.Errorf("%s: %w", setting.key, err), setting.offset}
		}
	}
	return nil
}

const layoutAdvice = "the file has timezone and currency at its top, then [[target]], [[price]] and [[owner]] entries"

func (s *section) advice(unknownKey string, fields []field) string {
	if s.name == "" || unknownKey == "timezone" || unknownKey == "currency" {
		return layoutAdvice
	}
	var keys []string
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	return "[[" + s.name + "]] takes " + strings.Join(keys, ", ")
}
