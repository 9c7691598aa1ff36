package follow

import (
	"bytes"
	"context"
	"errors"
	"io"
)

// maxLineBytes is the size of the read buffer. A longer line is skipped: no
// line that says anything of a request comes near it.
const maxLineBytes = 64 << 10

// scanLines calls each for every whole line of text, which begins at the cursor, and
// moves the cursor's offsets past them. It looks at the context after each
// buffer, so even a read that begins too late makes progress.
func scanLines(ctx context.Context, text io.Reader, from Cursor, each LineFunc) (Progress, error) {
	progress := Progress{Cursor: from}
	buffer := make([]byte, maxLineBytes)
	filled := 0
	for {
		n, err := io.ReadFull(text, buffer[filled:])
		atEnd := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !atEnd {
			return Progress{}, err
		}
		rest := progress.passLines(buffer[:filled+n], each)
		if len(rest) == len(buffer) {
			progress.Cursor.Offset += int64(len(rest))
			progress.Cursor.InLine = true
			rest = nil
		}
		if atEnd || ctx.Err() != nil {
			progress.Interrupted = !atEnd
			return progress, nil
		}
		filled = copy(buffer, rest)
	}
}

// passLines calls each for every whole line of text, and returns the unfinished one after them.
func (p *Progress) passLines(text []byte, each LineFunc) (rest []byte) {
	c := &p.Cursor
	for {
		if len(text) > 0 && text[0] == 0 {
			// A writer that does not append fills a truncated file with NULs up to its old offset.
			trimmed := bytes.TrimLeft(text, "\x00")
			c.Offset += int64(len(text) - len(trimmed))
			text = trimmed
		}
		end := bytes.IndexByte(text, '\n')
		if end < 0 {
			return text
		}
		c.Offset += int64(end + 1)
		if !c.InLine && p.pass(text[:end], each) {
			c.LastRequestOffset = c.Offset
		}
		c.InLine = false
		text = text[end+1:]
	}
}

func (p *Progress) pass(line []byte, each LineFunc) (aboutRequest bool) {
	fromServer, aboutRequest := each(line)
	if fromServer {
		p.ServerLines++
	}
	return aboutRequest
}
