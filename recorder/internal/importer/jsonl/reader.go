package jsonl

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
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
	in         *bufio.Reader
	linesRead  int
	inLongLine bool
	// block is the lines that have been read and parsed, and next the place of the one that Next returns.
	block []blockLine
	next  int
	// err ends reading, after the block has been returned.
	err error
}

// blockLine is a line that is not blank, with what parsing made of it.
type blockLine struct {
	number       int
	text         string
	lacksNewline bool

	name string
	line Line
	err  error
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

// Number returns the number, from 1, of the line that Next last returned or refused.
func (r *Reader) Number() int {
	if r.next == 0 {
		return 0
	}
	return r.block[r.next-1].number
}

// Next returns the next line and the name of its model, or io.EOF at the end.
// It can be called again after a *BadLine; any other error is final.
func (r *Reader) Next() (string, Line, error) {
	if r.next == len(r.block) {
		r.readBlock()
		r.parseBlock()
	}
	if len(r.block) == 0 {
		return "", Line{}, r.err
	}
	l := &r.block[r.next]
	r.next++
	if l.err == nil {
		return l.name, l.line, nil
	}
	lastRune, _ := utf8.DecodeLastRuneInString(l.text)
	endsEarly := errors.Is(l.err, errIncomplete) || lastRune == utf8.RuneError
	return "", Line{}, &BadLine{Number: l.number, Unfinished: l.lacksNewline && endsEarly, Err: l.err}
}

// readBlock reads the next lines. The block is empty only if reading has ended.
func (r *Reader) readBlock() {
	const maxBlockLines, maxBlockBytes = 2048, 512 << 10
	r.block = r.block[:0]
	r.next = 0
	for size := 0; r.err == nil && len(r.block) < maxBlockLines && size < maxBlockBytes; {
		text, err := r.in.ReadSlice('\n')
		bufferFull := errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !bufferFull {
			r.err = err
			if !errors.Is(err, io.EOF) {
				return
			}
		}
		isRestOfLongLine := r.inLongLine
		r.inLongLine = bufferFull
		if isRestOfLongLine {
			continue
		}
		r.linesRead++
		l := blockLine{number: r.linesRead, text: trim(string(text)), lacksNewline: r.err != nil}
		if bufferFull || len(text) > maxLineBytes && len(bytes.TrimRight(text, "\r\n")) > maxLineBytes {
			l.err = tooLongError(l.text)
		}
		if l.text != "" || l.err != nil {
			r.block = append(r.block, l)
			size += len(text)
		}
	}
}

// parseBlock shares the block among the processors, since parsing is a third of an import's work.
func (r *Reader) parseBlock() {
	const linesPerShare = 256
	var parsing sync.WaitGroup
	for share := range slices.Chunk(r.block, linesPerShare) {
		parsing.Go(func() {
			for i := range share {
				if l := &share[i]; l.err == nil {
					l.name, l.line, l.err = parseLine(l.text)
				}
			}
		})
	}
	parsing.Wait()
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
