package llamalog

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// maxNesting limits JSON within JSON. Three levels are real: a router's child
// and the router with --log-jsonl, in Docker's json-file.
const maxNesting = 3

// unwrap finds the server's message behind whatever a carrier such as syslog or
// Docker has put before it, and parses it. port is that of the router's child
// that wrote it, or 0.
//
// A verbose log quotes prompts, which may hold log lines. So only the first
// message of a line counts, and none after a quotation mark or after other
// text that llama.cpp has given a level.
func (p *Parser) unwrap(line []byte, port int64, depth int) {
	line = dropControls(line)
	for at := 0; at < len(line); at++ {
		rest := line[at:]
		switch c := line[at]; {
		case c == '"', c == '=': // no prefix has a lone "=", and the sampler's lines are a quarter of a log
			return
		case c == '{' && depth < maxNesting:
			p.unwrapJSON(rest, port, depth)
			return
		case c == ' ':
		case isDigit(c):
			p.noteTime(rest)
		case isLevel(rest) && (at < 2 || isDigit(line[at-2])):
			p.parseMessage(trimSpaces(rest[1:]), port)
			return
		case p.parseMessage(rest, port):
			return
		case c == '[': // a router puts "[45817] " before each line of a child
			if number, after, ok := cutNumber(rest[1:]); ok && hasPrefix(after, "] ") {
				port = number
			}
		}
		for at < len(line) && isInWord(line[at]) { // a message begins with a word, and "llama[412]" is no port
			at++
		}
	}
}

// unwrapJSON reads a line of Docker's json-file or of --log-jsonl, which can hold several.
func (p *Parser) unwrapJSON(object []byte, port int64, depth int) {
	if p.Dates != nil {
		p.noteTime([]byte(gjson.GetBytes(object, "time").Str))
	}
	text := gjson.GetBytes(object, "log").Str
	if text == "" {
		text = gjson.GetBytes(object, "msg").Str
	}
	for line := range bytes.SplitSeq([]byte(text), []byte("\n")) {
		p.unwrap(line, port, depth+1)
	}
}

func isLevel(text []byte) bool {
	return len(text) > 1 && text[1] == ' ' && (text[0] == 'I' || text[0] == 'W' || text[0] == 'E' || text[0] == 'D')
}

// dropControls removes, in place, a final carriage return, sequences such as
// ESC[0m, and the zero byte that UTF-16 gives each letter. A log cannot be
// decoded as a whole, since it is read from the middle.
func dropControls(line []byte) []byte {
	if !bytes.HasSuffix(line, []byte{0}) && bytes.IndexByte(line, '\x1b') < 0 {
		return bytes.TrimSuffix(line, []byte("\r"))
	}
	kept := line[:0]
	var inSequence bool
	for _, c := range line {
		switch {
		case c == '\x1b' || inSequence:
			inSequence = !isLetter(c)
		case c != 0 && c != '\r':
			kept = append(kept, c)
		}
	}
	return kept
}
