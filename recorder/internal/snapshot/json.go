package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/tokrec/tokrec/internal/plain"
)

var (
	errIncomplete = errors.New("the JSON object is incomplete; remove the line if it was cut short, or join an object that spans lines with jq -c")
	errArray      = errors.New("found a JSON array, not one object a line; convert the file with jq -c '.[]'")
)

// parseAny defines what a line means, and words every refusal.
func (p *parser) parseAny(text []byte) (Line, error) {
	if err := checkSyntax(text); err != nil {
		return Line{}, err
	}
	p.reset()
	// Unmarshalling into a struct would hide a repeated key and ignore case.
	decoder := json.NewDecoder(bytes.NewReader(text))
	if _, err := decoder.Token(); err != nil {
		return Line{}, err
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return Line{}, err
		}
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return Line{}, err
		}
		key, _ := token.(string)
		field := fieldOf([]byte(key))
		if field == otherField {
			continue
		}
		v := value{text: raw}
		if raw[0] == '"' {
			var unquoted string
			if err := json.Unmarshal(raw, &unquoted); err != nil {
				return Line{}, err
			}
			v = value{text: []byte(unquoted), quoted: true}
		} else if number, length := scanNumber(raw); length > 0 {
			v.number, v.isNumber = number, true
		}
		if err := p.set(field, &v); err != nil {
			return Line{}, fmt.Errorf("%s is %s: %w", key, plain.Excerpt(string(raw)), err)
		}
	}
	return p.finish()
}

// checkSyntax accepts exactly one JSON object.
func checkSyntax(text []byte) error {
	switch {
	case len(text) == 0:
		return errIncomplete
	case text[0] == '[':
		return errArray
	case text[0] != '{':
		return fmt.Errorf("not a JSON object: %s; write one object a line, with the keys ts, model and %s",
			plain.Excerpt(string(text)), counterKeys)
	case json.Valid(text):
		return nil
	}
	err := json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage))
	switch {
	case err == nil:
		return errors.New("text follows the JSON object; write one object a line, with no comma after it")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errIncomplete
	case bytes.Contains(text, []byte("NaN")) || bytes.Contains(text, []byte("Infinity")):
		return fmt.Errorf("not valid JSON: %w; write null in place of NaN or Infinity", err)
	}
	return fmt.Errorf("not valid JSON: %w; mend or remove the line", err)
}

// parseFlat is a shortcut, with no allocation, for a good line that has no
// nesting and no escapes. It leaves all others to parseAny.
func (p *parser) parseFlat(text []byte) (line Line, ok bool) {
	if len(text) < 2 || text[0] != '{' || text[len(text)-1] != '}' {
		return Line{}, false
	}
	p.reset()
	// The closing brace stops every scan, so rest is never empty.
	for rest := text; ; {
		key, afterKey, ok := cutString(skipSpace(rest[1:]))
		if !ok {
			return Line{}, false
		}
		field := fieldOf(key)
		if rest = skipSpace(afterKey); rest[0] != ':' || field == otherField && !isLiteral(key) {
			return Line{}, false
		}
		var v value
		if rest, ok = cutValue(skipSpace(rest[1:]), &v); !ok || p.set(field, &v) != nil {
			return Line{}, false
		}
		if rest = skipSpace(rest); rest[0] != ',' {
			line, err := p.finish()
			return line, err == nil && len(rest) == 1
		}
	}
}

func cutValue(text []byte, v *value) (rest []byte, ok bool) {
	if text[0] == '"' {
		v.quoted = true
		v.text, rest, ok = cutString(text)
		return rest, ok && isLiteral(v.text)
	}
	if number, length := scanNumber(text); length > 0 {
		v.text, v.number, v.isNumber = text[:length], number, true
		return text[length:], true
	}
	for _, word := range [...]string{"null", "true", "false"} {
		if bytes.HasPrefix(text, []byte(word)) {
			v.text = text[:len(word)]
			return text[len(word):], true
		}
	}
	return nil, false
}

// cutString takes no notice of escapes; isLiteral tells whether there were any.
func cutString(text []byte) (inside, rest []byte, ok bool) {
	if text[0] != '"' {
		return nil, nil, false
	}
	length := bytes.IndexByte(text[1:], '"')
	if length < 0 {
		return nil, nil, false
	}
	return text[1 : 1+length], text[2+length:], true
}

// isLiteral reports whether the inside of a JSON string stands for itself.
func isLiteral(inside []byte) bool {
	for _, c := range inside {
		if c < ' ' || c == '\\' {
			return false
		}
	}
	return utf8.Valid(inside)
}

func skipSpace(text []byte) []byte {
	for isSpace(text[0]) {
		text = text[1:]
	}
	return text
}

func isSpace(c byte) bool {
	return c <= ' ' && (c == ' ' || c == '\t' || c == '\r' || c == '\n')
}
