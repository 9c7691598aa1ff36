package requestlog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

const (
	// headBytes is how much of a line is looked at.
	headBytes = 256
	// maxForeignLines spares each tick from reading all of a wrong file.
	maxForeignLines = 10_000
)

// scan counts the requests in the whole lines of text, which begins at from,
// and moves the cursor's offsets past them. The cursor leaves the start only
// in a log that would show requests.
func scan(text io.Reader, from Cursor) (requests int64, next Cursor, err error) {
	next = from
	best := blankLine // the best evidence yet of what the file is
	if from.Offset > 0 {
		best = infoLine
	}
	lines := bufio.NewReaderSize(text, 64<<10)
	head := make([]byte, 0, headBytes)
	for count := 0; best >= infoLine || count < maxForeignLines; count++ {
		line, size, err := readLine(lines, head)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, from, err
		}
		kind := classify(line)
		if kind == routerLine {
			return 0, from, errRouter
		}
		best = max(best, kind)
		if err != nil { // a half-written line is left for the next read
			break
		}
		next.Offset += size
		if kind == requestLine {
			requests++
			next.LastRequest = next.Offset
		}
	}
	switch best {
	case blankLine:
		return 0, from, nil
	case foreignLine:
		return 0, from, errUnrecognised
	case warningLine:
		return 0, from, errQuiet
	}
	return requests, next, nil
}

// readLine returns as much of the next line as fits into head, and the line's
// whole size. It drops the NULs that fill a log truncated under its writer.
func readLine(lines *bufio.Reader, head []byte) (line []byte, size int64, err error) {
	for {
		part, err := lines.ReadSlice('\n')
		size += int64(len(part))
		if len(head) == 0 {
			part = bytes.TrimLeft(part, "\x00")
		}
		head = append(head, part[:min(len(part), cap(head)-len(head))]...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return head, size, err
		}
	}
}

// lineKind is ordered by how well a line shows that its log is usable.
type lineKind int

const (
	blankLine   lineKind = iota
	foreignLine          // not known as llama.cpp's
	warningLine          // written at verbosities that hide requests, too
	infoLine
	requestLine
	routerLine
)

// classify tells the kind of a line such as
//
//	0.01.189.669 I slot      release: id  3 | task 0 | stop processing: n_tokens = 23
//
// where the time and the level are optional. It matches from the line's start,
// since a verbose log quotes prompts. It overwrites line.
func classify(line []byte) lineKind {
	line = bytes.TrimSpace(dropColours(line))
	if len(line) == 0 {
		return blankLine
	}
	line, level := cutPrefix(line)
	source, rest, _ := bytes.Cut(line, []byte(" "))
	function, message, _ := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(": "))
	switch string(source) {
	case "slot":
		if string(function) == "release" && bytes.Contains(message, []byte("| stop processing")) {
			return requestLine
		}
	case "srv":
		if hasAnyPrefix(message, "starting router server", "child server monitoring", "proxying request to model") {
			return routerLine
		}
	}
	switch {
	case level == 'W' || level == 'E':
		return warningLine
	case hasAnyPrefix(line, "slot ", "srv ") && len(message) > 0,
		hasAnyPrefix(line, "log_info: ", "system_info: n_threads", "common_params_", "ggml_", "load_backend: "),
		hasAnyPrefix(line, "build: ") && bytes.Contains(line, []byte(") with ")):
		return infoLine
	}
	return foreignLine
}

// cutPrefix removes the time and the level, which is 0 if the line has none.
func cutPrefix(line []byte) (rest []byte, level byte) {
	stamp, rest, _ := bytes.Cut(line, []byte(" "))
	if bytes.Count(stamp, []byte(".")) == 3 && len(bytes.Trim(stamp, "0123456789.")) == 0 {
		line = rest
	}
	if hasAnyPrefix(line, "D ", "I ", "W ", "E ") {
		return line[2:], line[0]
	}
	return line, 0
}

// dropColours removes sequences such as ESC[0m, in place.
func dropColours(line []byte) []byte {
	kept := line[:0]
	for len(line) > 0 {
		text, colour, _ := bytes.Cut(line, []byte("\x1b["))
		kept = append(kept, text...)
		_, line, _ = bytes.Cut(colour, []byte("m"))
	}
	return kept
}

func hasAnyPrefix(text []byte, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix {
			return true
		}
	}
	return false
}
