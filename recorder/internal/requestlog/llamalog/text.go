package llamalog

import (
	"bytes"
	"strings"
	"time"
)

// These functions run for each line of a log that can have millions, so they
// work on bytes and allocate nothing.

const (
	// maxDigits keeps sums of a log's numbers far from overflow. No request has a billion tokens.
	maxDigits = 9
	// maxNameBytes bounds a model's name.
	maxNameBytes = 256
)

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

func contains(text []byte, part string) bool { return bytes.Contains(text, []byte(part)) }

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

func isInWord(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' || c == '.' }

// isHeaded reports whether text begins with a label and the name of a function, as
// in "srv  update_slots: ". Syslog's "srv llama-server[412]: " names a host instead.
func isHeaded(text []byte, label string) bool {
	if !hasPrefix(text, label) {
		return false
	}
	function := firstWord(trimSpaces(text[len(label):]))
	return bytes.HasSuffix(function, []byte(":")) && bytes.IndexByte(function, '-') < 0 && bytes.IndexByte(function, '[') < 0
}

func trimSpaces(text []byte) []byte {
	for len(text) > 0 && text[0] == ' ' {
		text = text[1:]
	}
	return text
}

// firstWord returns the text up to the first space.
func firstWord(text []byte) []byte {
	word, _, _ := bytes.Cut(text, []byte(" "))
	return word
}

// after returns what follows the first label in text, or nil.
func after(text []byte, label string) []byte {
	_, rest, _ := bytes.Cut(text, []byte(label))
	return rest
}

// cutNumber reads the digits at the start of text, after any spaces.
func cutNumber(text []byte) (number int64, rest []byte, ok bool) {
	text = trimSpaces(text)
	digits := 0
	for digits < len(text) && isDigit(text[digits]) {
		number = number*10 + int64(text[digits]-'0')
		digits++
	}
	if digits == 0 || digits > maxDigits {
		return 0, nil, false
	}
	return number, text[digits:], true
}

// numberAfter reads the number that follows the first label in text.
func numberAfter(text []byte, label string) (int64, bool) {
	number, _, ok := cutNumber(after(text, label))
	return number, ok
}

// parseTiming reads the "=   169.69 ms /    43 tokens" of a timing line. The result is not Known if the text has another form.
func parseTiming(text []byte) (timing phase) {
	wholeMs, rest, ok := cutNumber(after(text, "="))
	if !ok {
		return phase{}
	}
	timing.Time = time.Duration(wholeMs) * time.Millisecond
	if hasPrefix(rest, ".") || hasPrefix(rest, ",") { // some builds follow the locale
		rest = rest[1:]
		for unit := time.Millisecond / 10; len(rest) > 0 && isDigit(rest[0]); unit /= 10 {
			timing.Time += time.Duration(rest[0]-'0') * unit
			rest = rest[1:]
		}
	}
	const separator = " ms /"
	if !hasPrefix(rest, separator) {
		return phase{}
	}
	timing.Tokens, _, timing.Known = cutNumber(rest[len(separator):])
	return timing
}

// modelName returns a name from the log as it can be stored.
func modelName(text []byte) string {
	return strings.ToValidUTF8(string(text[:min(len(text), maxNameBytes)]), "\uFFFD")
}
