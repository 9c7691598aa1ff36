package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
)

// file is the config as it is written.
type file struct {
	Timezone string        `toml:"timezone"`
	Currency string        `toml:"currency"`
	Targets  []targetEntry `toml:"target"`
	Prices   []priceEntry  `toml:"price"`
	Owners   []ownerEntry  `toml:"owner"`
	APIs     []apiEntry    `toml:"api"`
}

// source is a config's text. Its errors never quote a line, which may hold a key.
type source struct{ path, text string }

func (s source) decode() (file, error) {
	var decoded file
	err := toml.NewDecoder(strings.NewReader(s.text)).DisallowUnknownFields().Decode(&decoded)
	if err == nil {
		return decoded, s.checkLowerCase()
	}
	failure, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return file{}, fmt.Errorf("%s: %s", s.path, explainSyntax(err.Error()))
	}
	line, column := failure.Position()
	reason := explain(failure)
	if found := s.runeAt(line, column); found > unicode.MaxASCII && (unicode.IsSpace(found) || unicode.Is(unicode.Cf, found)) {
		reason = fmt.Sprintf("it has an invisible character (%U), such as the no-break spaces of a web page; type the line again with plain spaces", found)
	}
	return file{}, fmt.Errorf("%s line %d: %s", s.path, line, reason)
}

// runeAt takes a position as the decoder gives it: counted from 1, and the column in bytes.
func (s source) runeAt(line, column int) rune {
	text := strings.Split(s.text, "\n")[line-1]
	found, _ := utf8.DecodeRuneInString(text[min(column-1, len(text)):])
	return found
}

// checkLowerCase refuses the keys that the decoder matches without regard to
// case, since a later [[Target]] would silently replace every [[target]].
func (s source) checkLowerCase() error {
	var document map[string]any
	if err := toml.Unmarshal([]byte(s.text), &document); err != nil {
		return fmt.Errorf("%s: %s", s.path, explainSyntax(err.Error()))
	}
	for _, key := range allKeys(document) {
		if key != strings.ToLower(key) {
			return fmt.Errorf("%s: unknown key %q; write it in lower case", s.path, key)
		}
	}
	return nil
}

func allKeys(value any) (keys []string) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			keys = append(keys, key)
			keys = append(keys, allKeys(value[key])...)
		}
	case []any:
		for _, element := range value {
			keys = append(keys, allKeys(element)...)
		}
	}
	return keys
}

// headerName returns "price" for a line like "[[price]]". ok is false for a line that begins no entry.
func headerName(line string) (name string, ok bool) {
	line, _, _ = strings.Cut(strings.TrimSpace(line), "#")
	return strings.Trim(line, "[] \t"), strings.HasPrefix(line, "[")
}

// withoutBilling blanks the lines of every [[price]], [[owner]] and [[api]]. It works on
// lines because a price written as 0,20 stops the parser.
func (s source) withoutBilling() source {
	var kept strings.Builder
	inBilling := false
	for line := range strings.Lines(s.text) {
		if name, ok := headerName(line); ok {
			// [[prices]] and [[Owner]] are mistakes in the billing too.
			name = strings.TrimSuffix(strings.ToLower(name), "s")
			inBilling = name == "price" || name == "owner" || name == "api"
		}
		if inBilling {
			line = "\n"
		}
		kept.WriteString(line)
	}
	return source{s.path, kept.String()}
}

// headerLines returns the number of each line that begins an entry of a kind, counting from 1.
func (s source) headerLines(kind string) (numbers []int) {
	for i, line := range strings.Split(s.text, "\n") {
		if name, ok := headerName(line); ok && name == kind {
			numbers = append(numbers, i+1)
		}
	}
	return numbers
}

// entryError puts the place of an entry before an error: the line of its
// header, or for an entry in an inline array, its number.
func (s source) entryError(kind string, index int, err error) error {
	headerLines := s.headerLines(kind)
	if index < len(headerLines) {
		return fmt.Errorf("%s, [[%s]] at line %d: %w", s.path, kind, headerLines[index], err)
	}
	return fmt.Errorf("%s, [[%s]] number %d: %w", s.path, kind, index+1, err)
}

const layoutAdvice = "the file has timezone and currency at its top, then [[target]], [[price]], [[owner]] and [[api]] entries"

// explain rewords the decoder's error, which speaks of Go types and code points.
func explain(failure *toml.DecodeError) string {
	message := strings.TrimPrefix(failure.Error(), "toml: ")
	path := failure.Key()
	if len(path) == 0 {
		return explainSyntax(message)
	}
	key := path[len(path)-1]
	switch {
	case message == "missing table":
		return fmt.Sprintf("unknown key %q; %s", strings.Join(path, "."), layoutAdvice)
	case message == "unknown field":
		return fmt.Sprintf("unknown key %q; %s", key, keysAdvice(path[0], key))
	case strings.Contains(message, "already"):
		return key + ": it is given twice; keep one, or begin each entry with two brackets, like [[target]]"
	case strings.HasPrefix(message, "cannot "):
		return key + ": " + valueAdvice(key)
	}
	return key + ": " + explainSyntax(message)
}

// keysAdvice lists the keys of an entry, beside which an unknown one was found.
func keysAdvice(kind, unknownKey string) string {
	if unknownKey == "timezone" || unknownKey == "currency" {
		return layoutAdvice
	}
	for list := range reflect.TypeFor[file]().Fields() {
		if list.Tag.Get("toml") != kind || list.Type.Kind() != reflect.Slice {
			continue
		}
		var keys []string
		for _, field := range reflect.VisibleFields(list.Type.Elem()) {
			if !field.Anonymous {
				keys = append(keys, field.Tag.Get("toml"))
			}
		}
		return "[[" + kind + "]] takes " + strings.Join(keys, ", ")
	}
	return layoutAdvice
}

// valueAdvice is for a key with a value of the wrong type.
func valueAdvice(key string) string {
	switch key {
	case "target", "price", "owner", "api":
		return "the value has the wrong type; " + layoutAdvice
	case "probe":
		return "it takes true or false; write that without quotes"
	case "urls":
		return `it takes a list of addresses; write it like ["http://gpu1:8000", "http://gpu2:8000"]`
	case "timeout", "min_interval":
		return `it takes a duration; write one with its unit and in quotes, like "10s" or "30m"`
	case "prompt", "cached", "generation", "hour", "share":
		return "it takes a number; write it like 0.20"
	}
	return "it takes text; write the value in double quotes"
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
	case has("impossible date"):
		return "there is no such date; write it like 2026-11-01, with the month before the day"
	}
	return "not valid TOML: " + message + `; write one key = "value" a line, with text in double quotes`
}
