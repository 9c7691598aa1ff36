package jsonl

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/tokrec/tokrec/internal/textfile"
)

const maxLineBytes = 1 << 20

// BadLine is the error for one line. Reading can go on after it.
type BadLine struct {
	Number int
	// Unfinished marks a last line that its writer did not finish.
	Unfinished bool
	Err        error
}

func (b *BadLine) Error() string { return fmt.Sprintf("line %d: %v", b.Number, b.Err) }

// Reader reads lines in bounded memory.
type Reader struct {
	in *bufio.Reader
	// Number is that of the line that Next last returned or refused, from 1.
	Number int
}

// NewReader reads r, which may be gzipped and in any encoding that textfile reads.
func NewReader(r io.Reader) (*Reader, error) {
	const gzipMagic = "\x1f\x8b"
	buffered := bufio.NewReaderSize(r, 64<<10)
	head, err := buffered.Peek(len(gzipMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	r = buffered
	if string(head) == gzipMagic {
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return nil, gzipError(err)
		}
		r = gzipReader{unzipped}
	}
	return &Reader{in: bufio.NewReaderSize(textfile.NewReader(r), maxLineBytes+len("\r\n"))}, nil
}

// gzipReader adds the next step to gzip's errors.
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

// Next returns the next line that is not blank and the name of its model, or
// io.EOF at the end. It can be called again after a *BadLine; any other error is final.
func (r *Reader) Next() (string, Line, error) {
	for {
		raw, err := r.in.ReadSlice('\n')
		text := trim(string(raw))
		isTooLong := len(bytes.TrimRight(raw, "\r\n")) > maxLineBytes
		for errors.Is(err, bufio.ErrBufferFull) {
			isTooLong = true
			_, err = r.in.ReadSlice('\n')
		}
		isLast := errors.Is(err, io.EOF)
		if err != nil && (!isLast || len(raw) == 0) {
			return "", Line{}, err
		}
		r.Number++
		if isTooLong {
			return "", Line{}, &BadLine{Number: r.Number, Err: tooLongError(text)}
		}
		if text == "" {
			continue
		}
		name, line, err := parseLine(text)
		if err != nil {
			lastRune, _ := utf8.DecodeLastRuneInString(text)
			endsEarly := errors.Is(err, errIncomplete) || lastRune == utf8.RuneError
			return "", Line{}, &BadLine{Number: r.Number, Unfinished: isLast && endsEarly, Err: err}
		}
		return name, line, nil
	}
}

// trim drops white space, the NULs that a power cut leaves in a file that is
// being appended to, and the byte-order marks within files joined by cat.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool {
		return r == ' ' || r == '\t' || r == '\r' || r == '\n' || r == 0 || r == '\uFEFF'
	})
}

func tooLongError(start string) error {
	if strings.HasPrefix(start, "[") {
		return errArray
	}
	return errors.New("the line is longer than 1 MiB; put each snapshot on a line of its own, as jq -c . does")
}
