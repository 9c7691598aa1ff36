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

// Past these a body is refused. They bound a tick's memory whatever a server sends.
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
	text []byte
	// recognised says, for each engine, whether any series has its prefix.
	recognised []bool
	series     int
}

// selectLines checks the shape of every line and keeps the wanted ones. whole
// says that the body is known to be complete, so needs no final newline.
func selectLines(body io.Reader, engines []engine, whole bool) (*selection, error) {
	limited := &io.LimitedReader{R: body, N: maxBodyBytes + 1}
	reader := bufio.NewReader(limited)
	if start, _ := reader.Peek(1 + len(textfile.BOM)); bytes.HasPrefix(trimBOM(start), []byte(`"`)) {
		return selectQuoted(reader, engines)
	}
	wanted := map[string]bool{}
	for _, e := range engines {
		for _, name := range e.sampleNames() {
			wanted[name] = true
		}
	}

	s := &selection{recognised: make([]bool, len(engines))}
	lines, number, ended := bufio.NewScanner(reader), 0, true
	lines.Buffer(nil, maxLineBytes)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, atEOF)
		if advance > 0 {
			ended = whole || data[advance-1] == '\n' || string(line) == "# EOF"
		}
		return advance, line, err
	})
	blank := true
	for lines.Scan() {
		number++
		line := bytes.TrimSpace(trimBOM(lines.Bytes()))
		if blank && bytes.HasPrefix(line, []byte("<")) {
			return nil, errors.New("the answer is a web page, not metrics")
		}
		blank = blank && len(line) == 0
		if len(line) == 0 || line[0] == '#' || !ended && number > 1 {
			continue
		}
		if err := s.add(line, engines, wanted); err != nil {
			return nil, fmt.Errorf("line %d of the answer %w", number, err)
		}
	}
	switch err := lines.Err(); {
	case limited.N == 0:
		return nil, errors.New("the answer is over 32 MiB")
	case errors.Is(err, bufio.ErrTooLong):
		return nil, errors.New("the answer has a line of over 1 MiB")
	case errors.Is(err, io.ErrUnexpectedEOF), err == nil && !ended:
		return nil, errors.New("the answer was cut short")
	case err != nil:
		return nil, err
	case blank:
		return nil, errors.New("the answer is empty")
	}
	return s, nil
}

func trimBOM(b []byte) []byte { return bytes.TrimPrefix(b, []byte(textfile.BOM)) }

// selectQuoted reads the form of some llama.cpp builds: the whole text as one JSON string.
func selectQuoted(body io.Reader, engines []engine) (*selection, error) {
	quoted, err := io.ReadAll(io.LimitReader(body, maxQuotedBytes))
	if err != nil {
		return nil, err
	}
	var text string
	if json.Unmarshal(trimBOM(quoted), &text) != nil || strings.HasPrefix(strings.TrimPrefix(text, textfile.BOM), `"`) {
		return nil, errors.New("the answer is a quoted text that is cut short or malformed")
	}
	return selectLines(strings.NewReader(text), engines, true)
}

func (s *selection) add(line []byte, engines []engine, wanted map[string]bool) error {
	name, labels, value, ok := splitSample(line)
	if !ok {
		return errors.New("is not a metric")
	}
	if s.series++; s.series > maxSeries {
		return errors.New("is past the limit of 100,000 series")
	}
	for i, c := range name {
		if c == ':' {
			name[i] = '_'
		}
	}
	for i := range engines {
		s.recognised[i] = s.recognised[i] || bytes.HasPrefix(name, []byte(engines[i].prefix))
	}
	if !wanted[string(name)] {
		return nil
	}
	s.text = append(append(append(append(append(s.text, name...), labels...), ' '), value...), '\n')
	if len(s.text) > maxSelectedBytes {
		return errors.New("is past the limit of 16 MiB of token and latency series")
	}
	return nil
}

// splitSample takes a line apart, leaving off any timestamp and exemplar.
func splitSample(line []byte) (name, labels, value []byte, ok bool) {
	end := 0
	for end < len(line) && isNameByte(line[end]) {
		end++
	}
	name, rest := line[:end], bytes.TrimLeft(line[end:], " \t")
	if len(rest) > 0 && rest[0] == '{' {
		length := labelsLength(rest)
		labels, rest = rest[:length], bytes.TrimLeft(rest[length:], " \t")
	} else if len(rest) == len(line)-end {
		return nil, nil, nil, false
	}
	if value = rest; bytes.ContainsAny(rest, " \t") {
		value = rest[:bytes.IndexAny(rest, " \t")]
	}
	_, err := strconv.ParseFloat(string(value), 64)
	// C's printf, and so llama.cpp, writes -nan.
	if err != nil && bytes.EqualFold(value, []byte("-nan")) {
		value, err = value[1:], nil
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
