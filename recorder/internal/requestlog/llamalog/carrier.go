package llamalog

import (
	"bytes"

	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/internal/textfile"
)

// maxNesting limits JSON within JSON. Three levels are real: a router's child
// and the router with --log-jsonl, in Docker's json-file.
const maxNesting = 3

// unwrap removes what a carrier such as syslog or Docker has put around a line,
// and parses what is left. port is that of the router's child that wrote it, or
// 0. Only known prefixes are removed, and only from the line's start, since a
// verbose log quotes prompts.
func (p *Parser) unwrap(line []byte, port int64, depth int) {
	line = dropColours(line)
	for {
		line = trimSpaces(line)
		if len(line) == 0 {
			return
		}
		if line[0] == '{' && depth < maxNesting {
			p.unwrapJSON(line, port, depth)
			return
		}
		if childPort, rest, ok := cutPort(line); ok {
			port = childPort
			line = rest
			continue
		}
		rest, ok := cutCarrierPrefix(line)
		if !ok {
			p.parseMessage(line, port)
			return
		}
		line = rest
	}
}

// unwrapJSON reads a line of Docker's json-file or of --log-jsonl, which can hold several.
func (p *Parser) unwrapJSON(object []byte, port int64, depth int) {
	text := gjson.GetBytes(object, "log").Str
	if text == "" {
		text = gjson.GetBytes(object, "msg").Str
	}
	for line := range bytes.SplitSeq([]byte(text), []byte("\n")) {
		p.unwrap(bytes.TrimSuffix(line, []byte("\r")), port, depth+1)
	}
}

// cutPort removes the "[45817]" that a router puts before each line of a child.
func cutPort(line []byte) (port int64, rest []byte, ok bool) {
	if line[0] != '[' {
		return 0, nil, false
	}
	port, rest, ok = cutNumber(line[1:])
	if !ok || !hasPrefix(rest, "]") {
		return 0, nil, false
	}
	return port, rest[1:], true
}

// cutCarrierPrefix removes one prefix from a line that begins with no space.
func cutCarrierPrefix(line []byte) (rest []byte, ok bool) {
	word, rest := cutWord(line)
	switch {
	case string(word) == "slot" || string(word) == "srv":
		return nil, false
	case isLevel(word):
		return rest, true
	case isTimestamp(word):
		if bytes.IndexByte(word, ':') >= 0 { // a time of day, not llama.cpp's time since its start
			rest = cutSyslogSender(rest)
		}
		return rest, true
	case hasPrefix(rest, "|"): // docker compose logs: "llm-1  | "
		return rest[1:], true
	case len(word) == len("Nov") && word[0] >= 'A' && word[0] <= 'Z' && len(rest) > 0 && isDigit(rest[0]):
		return rest, true // syslog's month; the day and the time follow
	case (string(word) == "stderr" || string(word) == "stdout") && hasPrefix(rest, "F "): // Kubernetes and Podman
		return rest[2:], true
	case hasPrefix(line, textfile.BOM):
		return line[len(textfile.BOM):], true
	}
	return nil, false
}

// cutSyslogSender removes "box llama-server[412]:", or the same without the host, if the text begins so.
func cutSyslogSender(text []byte) []byte {
	first, afterFirst := cutWord(text)
	if bytes.HasSuffix(first, []byte("]:")) {
		return afterFirst
	}
	second, afterSecond := cutWord(afterFirst)
	isMessage := string(first) == "slot" || string(first) == "srv" || isLevel(first) || hasPrefix(first, "[") || hasPrefix(first, "{")
	if !isMessage && bytes.HasSuffix(second, []byte(":")) {
		return afterSecond
	}
	return text
}

func isLevel(word []byte) bool {
	return len(word) == 1 && (word[0] == 'I' || word[0] == 'W' || word[0] == 'E' || word[0] == 'D')
}

// isTimestamp accepts "0.01.189.669", "01", "08:00:01" and "2026-11-01T08:00:01.5Z".
func isTimestamp(word []byte) bool {
	if !isDigit(word[0]) {
		return false
	}
	for _, c := range word {
		if !isDigit(c) && c != '.' && c != ':' && c != '-' && c != '+' && c != 'T' && c != 'Z' {
			return false
		}
	}
	return true
}

// dropColours removes sequences such as ESC[0m, in place.
func dropColours(line []byte) []byte {
	if bytes.IndexByte(line, '\x1b') < 0 {
		return line
	}
	kept := line[:0]
	for len(line) > 0 {
		text, colour, _ := bytes.Cut(line, []byte("\x1b["))
		_, line, _ = bytes.Cut(colour, []byte("m"))
		kept = append(kept, text...)
	}
	return kept
}
