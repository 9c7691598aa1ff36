// Package textfile reads text as editors and shells on any system save it.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
)

// BOM is the byte-order mark in UTF-8.
const BOM = "\uFEFF"

// NewReader returns r as UTF-8 with no leading byte-order mark. It reads the
// first bytes at once. UTF-16 with no mark is recognised if it starts with an
// ASCII character, as JSON and TOML do. All else passes through unchecked.
func NewReader(r io.Reader) io.Reader {
	// Large reads bypass so small a buffer.
	buffered := bufio.NewReaderSize(r, 16)
	head, err := buffered.Peek(len(BOM))
	r = buffered
	if err != nil {
		r = io.MultiReader(bytes.NewReader(head), failedReader{err})
	}
	if order, ok := utf16Order(head); ok {
		return unicode.UTF16(order, unicode.UseBOM).NewDecoder().Reader(r)
	}
	if string(head) == BOM {
		_, _ = buffered.Discard(len(BOM)) // cannot fail after Peek
	}
	return r
}

func utf16Order(head []byte) (order unicode.Endianness, ok bool) {
	if len(head) < 2 {
		return order, false
	}
	starts := func(high, low byte) bool {
		return high == 0xFE && low == 0xFF || high == 0 && low != 0 && low < 0x80
	}
	if starts(head[0], head[1]) {
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, starts(head[1], head[0])
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

const maxSmallBytes = 8 << 20

// Read returns a small file as NewReader does, with CRLF turned into LF.
// Its errors are of type *os.PathError.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(NewReader(file), maxSmallBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSmallBytes {
		return nil, &os.PathError{Op: "read", Path: path, Err: errors.New("it is over 8 MiB, so it cannot be the right file")}
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
}
