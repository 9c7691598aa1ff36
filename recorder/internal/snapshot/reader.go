// Package snapshot reads the JSON Lines of counter snapshots that tokrec imports.
package snapshot

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/tokrec/tokrec/internal/textfile"
	"github.com/tokrec/tokrec/store"
)

// Unknown stands for a value that is missing, null or an empty string.
const Unknown = store.Unknown

const maxLineBytes = 1 << 20

// Line is one snapshot. At least one of Prompt, Generation and Requests is known.
type Line struct {
	AtMs                                  int64
	Name                                  string
	Prompt, Generation, Requests, Running int64
}

// BadLine is the error for one line. Reading can go on after it.
type BadLine struct {
	Number int
	// Torn marks a last line that its writer did not finish.
	Torn bool
	Err  error
}

func (b *BadLine) Error() string { return fmt.Sprintf("line %d: %v", b.Number, b.Err) }

// Reader reads snapshots in bounded memory.
type Reader struct {
	in         *bufio.Reader
	number     int
	inLongLine bool
	err        error // ends reading, once the line in hand is dealt with
	parser     parser
}

// NewReader reads r, which may be gzipped and in any encoding that textfile knows.
func NewReader(r io.Reader) (*Reader, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	head, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	r = buffered
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return nil, gzipError(err)
		}
		r = gzipReader{unzipped}
	case isOtherArchive(head):
		return nil, errors.New("the file is compressed, but not with gzip; unpack it first")
	}
	return &Reader{in: bufio.NewReaderSize(textfile.NewReader(r), maxLineBytes+len("\r\n"))}, nil
}

func isOtherArchive(head []byte) bool {
	for _, magic := range []string{"\x28\xb5\x2f\xfd", "\xfd7zX", "BZh", "PK\x03\x04"} { // zstd, xz, bzip2, zip
		if bytes.HasPrefix(head, []byte(magic)) {
			return true
		}
	}
	return false
}

type gzipReader struct{ unzipped *gzip.Reader }

func (g gzipReader) Read(p []byte) (int, error) {
	n, err := g.unzipped.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = gzipError(err)
	}
	return n, err
}

func gzipError(err error) error {
	return fmt.Errorf("the gzip data is cut short or damaged: %w; copy the file again, or import what gzip -dc recovers", err)
}

// Number returns the number, from 1, of the line that Next last returned or refused.
func (r *Reader) Number() int { return r.number }

// Next returns the next snapshot, or io.EOF at the end. It can be called again
// after a *BadLine; any other error is final.
func (r *Reader) Next() (Line, error) {
	for r.err == nil {
		text, err := r.in.ReadSlice('\n')
		unfinished := errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !unfinished {
			r.err = err
			if !errors.Is(err, io.EOF) || len(text) == 0 {
				break
			}
		}
		if r.inLongLine {
			r.inLongLine = unfinished
			continue
		}
		r.number++
		if unfinished || len(text) > maxLineBytes && len(bytes.TrimRight(text, "\r\n")) > maxLineBytes {
			r.inLongLine = unfinished
			return Line{}, &BadLine{Number: r.number, Err: tooLong(trim(text))}
		}
		if text = trim(text); len(text) > 0 {
			return r.parse(text)
		}
	}
	return Line{}, r.err
}

func (r *Reader) parse(text []byte) (Line, error) {
	if line, ok := r.parser.parseFlat(text); ok {
		return line, nil
	}
	hasNewline := r.err == nil
	if !hasNewline {
		// Half a UTF-16 character decodes to the replacement character.
		text = bytes.TrimSuffix(text, []byte("\uFFFD"))
	}
	line, err := r.parser.parseAny(text)
	if err == nil {
		return line, nil
	}
	return Line{}, &BadLine{Number: r.number, Torn: !hasNewline && errors.Is(err, errIncomplete), Err: err}
}

// trim drops white space, the byte-order marks of concatenated files, and the
// NULs that a power cut leaves in a file being appended to.
func trim(text []byte) []byte {
	for len(text) > 0 && (isSpace(text[len(text)-1]) || text[len(text)-1] == 0) {
		text = text[:len(text)-1]
	}
	if len(text) > 0 && text[0] == '{' {
		return text
	}
	return bytes.TrimLeft(text, " \t\r\x00"+textfile.BOM)
}

func tooLong(start []byte) error {
	if bytes.HasPrefix(start, []byte("[")) {
		return errArray
	}
	return errors.New("the line is longer than 1 MiB; put each snapshot on a line of its own, as jq -c . does")
}
