package engine

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/internal/textfile"
)

// A body past any of these limits is refused. They bound a tick's memory whatever a server sends.
const (
	maxBodyBytes     = 32 << 20
	maxSeries        = 100_000
	maxLineBytes     = 1 << 20
	maxSelectedBytes = 16 << 20
	maxQuotedBytes   = 1 << 20
)

// selection is the lines of a body that some engine reads, tidied for expfmt.
//
// Parsing a whole vLLM body takes thirty times as long as parsing these lines,
// and expfmt refuses much that servers really send: CRLF, trailing spaces,
// exemplars, OpenMetrics types. With no TYPE lines every sample arrives
// untyped under its own name, in every dialect.
type selection struct {
	// chunks hold the lines, about chunkBytes in each.
	chunks [][]byte
	// byPrefix is the first engine whose prefix begins any series' name, or nil.
	byPrefix *engine
	// seen counts all the body's series, and kept and keptBytes those in chunks.
	seen, kept, keptBytes int
}

// ErrEmpty is returned for a body with nothing but white space.
var ErrEmpty = errors.New("the answer is empty")

const (
	chunkBytes = 64 << 10
	// usualSelectedBytes holds the selected lines of a vLLM with one model.
	usualSelectedBytes = 16 << 10
)

// selectLines checks the shape of every line and keeps the wanted ones. whole
// says that the body is known to be complete, so needs no final newline.
func selectLines(body io.Reader, whole bool) (*selection, error) {
	limited := &io.LimitedReader{R: textfile.NewReader(body), N: maxBodyBytes + 1}
	reader := bufio.NewReader(limited)
	if start, _ := reader.Peek(1); string(start) == `"` {
		return selectQuoted(reader)
	}

	lines := bufio.NewScanner(reader)
	lines.Buffer(nil, maxLineBytes)
	lineIsWhole := true
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, atEOF)
		if advance > 0 {
			lineIsWhole = whole || data[advance-1] == '\n' || string(line) == "# EOF"
		}
		return advance, line, err
	})
	s := &selection{}
	allBlank := true
	for number := 1; lines.Scan(); number++ {
		line := bytes.TrimSpace(lines.Bytes())
		if allBlank && bytes.HasPrefix(line, []byte("<")) {
			return nil, errors.New("the answer is a web page, not metrics")
		}
		allBlank = allBlank && len(line) == 0
		// A last line that is cut off is reported as that, unless it is the only one.
		if len(line) == 0 || line[0] == '#' || !lineIsWhole && number > 1 {
			continue
		}
		if err := s.add(line); err != nil {
			return nil, fmt.Errorf("line %d of the answer %w", number, err)
		}
	}
	switch err := lines.Err(); {
	case limited.N == 0:
		return nil, errors.New("the answer is over 32 MiB")
	case errors.Is(err, bufio.ErrTooLong):
		return nil, errors.New("the answer has a line of over 1 MiB")
	case errors.Is(err, io.ErrUnexpectedEOF), err == nil && !lineIsWhole:
		return nil, errors.New("the answer was cut short")
	case err != nil:
		return nil, errors.New("the answer broke off, or is not well-formed HTTP")
	case allBlank:
		return nil, ErrEmpty
	}
	return s, nil
}

// selectQuoted reads the form of some llama.cpp builds: the whole text as one JSON string.
func selectQuoted(body io.Reader) (*selection, error) {
	var text string
	if json.NewDecoder(io.LimitReader(body, maxQuotedBytes)).Decode(&text) != nil {
		return nil, errors.New("the answer is a quoted text that is cut short or malformed")
	}
	return selectLines(strings.NewReader(text), true)
}

// add checks one line that is no comment, and keeps it if it is wanted.
func (s *selection) add(line []byte) error {
	name, labels, value, ok := splitSample(line)
	if !ok {
		return errors.New("is not a metric")
	}
	s.seen++
	if s.seen > maxSeries {
		return errors.New("is past the limit of 100,000 series")
	}
	for i, c := range name {
		if c == ':' {
			name[i] = '_'
		}
	}
	if s.byPrefix == nil {
		s.byPrefix = engineWithPrefixOf(name)
	}
	if metricsByName()[string(name)] == nil {
		return nil
	}
	s.keep(name, labels, []byte(" "), value, []byte("\n"))
	if s.keptBytes > maxSelectedBytes {
		return errors.New("is past the limit of 16 MiB of token and latency series")
	}
	return nil
}

// keep adds the parts of one line to the last chunk, or to a new one.
func (s *selection) keep(parts ...[]byte) {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	switch {
	case len(s.chunks) == 0:
		s.chunks = append(s.chunks, make([]byte, 0, usualSelectedBytes))
	case len(s.chunks[len(s.chunks)-1])+length > chunkBytes:
		s.chunks = append(s.chunks, make([]byte, 0, max(length, chunkBytes)))
	}
	last := &s.chunks[len(s.chunks)-1]
	for _, part := range parts {
		*last = append(*last, part...)
	}
	s.kept++
	s.keptBytes += length
}

// engineWithPrefixOf returns the engine whose prefix begins a name that is written with "_" for ":", or nil.
func engineWithPrefixOf(name []byte) *engine {
	for i := range engines() {
		e := &engines()[i]
		stem := strings.TrimRight(e.prefix, ":_")
		if stem != "" && len(name) > len(stem) && string(name[:len(stem)]) == stem && name[len(stem)] == '_' {
			return e
		}
	}
	return nil
}

// splitSample takes a line apart, leaving off any timestamp and exemplar.
func splitSample(line []byte) (name, labels, value []byte, ok bool) {
	end := 0
	for end < len(line) && isNameByte(line[end]) {
		end++
	}
	name = line[:end]
	rest := bytes.TrimLeft(line[end:], " \t")
	if len(rest) > 0 && rest[0] == '{' {
		length := labelsLength(rest)
		labels = rest[:length]
		rest = bytes.TrimLeft(rest[length:], " \t")
	} else if len(rest) == len(line)-end {
		return nil, nil, nil, false
	}
	value = rest
	if space := bytes.IndexAny(rest, " \t"); space >= 0 {
		value = rest[:space]
	}
	_, err := strconv.ParseFloat(string(value), 64)
	// C's printf, and so llama.cpp, writes -nan.
	if err != nil && bytes.EqualFold(value, []byte("-nan")) {
		value = value[1:]
		err = nil
	}
	return name, labels, value, err == nil && (len(name) > 0 || len(labels) > 0)
}

func isNameByte(c byte) bool {
	return c == '_' || c == ':' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// labelsLength returns the length of the braces that text begins with, or all of it if they do not close.
func labelsLength(text []byte) int {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == '}' && !quoted:
			return i + 1
		}
	}
	return len(text)
}
