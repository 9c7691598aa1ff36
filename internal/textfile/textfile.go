// Package textfile reads text as editors and shells on any system save it.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// BOM is the byte-order mark in UTF-8. NewReader removes a leading one, but
// files that were joined with cat can have more at the start of a line.
const BOM = "\uFEFF"

// NewReader returns r as UTF-8 with no leading byte-order mark. It reads the
// first bytes at once. UTF-16 with no mark is recognised if it starts with an
// ASCII character, as JSON and TOML do. All else passes through unchecked.
func NewReader(r io.Reader) io.Reader {
	buffered := bufio.NewReaderSize(r, 32<<10)
	head, err := buffered.Peek(2)
	if err != nil {
		return io.MultiReader(bytes.NewReader(head), failedReader{err})
	}
	return transform.NewReader(buffered, unicode.BOMOverride(unmarkedDecoder(head)))
}

// unmarkedDecoder chooses the decoder for a text with no byte-order mark, by its first two bytes.
func unmarkedDecoder(head []byte) transform.Transformer {
	isASCII := func(b byte) bool { return b != 0 && b < utf8.RuneSelf }
	switch {
	case head[0] == 0 && isASCII(head[1]):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case isASCII(head[0]) && head[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return transform.Nop
}

// failedReader repeats an error that Peek has taken from the source.
type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

const maxFileBytes = 8 << 20

// Read returns a small file as NewReader does, with CRLF turned into LF.
// Its errors are of type *os.PathError.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(NewReader(file), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, &os.PathError{Op: "read", Path: path, Err: errors.New("it is over 8 MiB, so it cannot be the right file")}
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
}
