package follow

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
)

// summedBytes is enough to hold a request's timings, which no other request has.
const summedBytes = 1024

// sumBefore returns a checksum of the bytes just before an offset, or 0 if there are too few.
func (f *logFile) sumBefore(offset int64) uint64 {
	var sample [summedBytes]byte
	if _, err := f.ReadAt(sample[:], offset-summedBytes); err != nil {
		return 0
	}
	sum := sha256.Sum256(sample[:])
	return binary.BigEndian.Uint64(sum[:])
}

// findAfterTrim returns the cursor's new place in a log whose first lines have been cut
// off, as with `tail`. Reading that log from its start would give the kept lines again.
func (f *logFile) findAfterTrim(ctx context.Context, c Cursor) (moved Cursor, found bool) {
	if c.LastRequestSum == 0 {
		return c, false
	}
	lines := bufio.NewReader(io.NewSectionReader(f, 0, c.LastRequestOffset-1))
	for offset := int64(0); ctx.Err() == nil; {
		line, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			break
		}
		offset += int64(len(line))
		if f.sumBefore(offset) != c.LastRequestSum {
			continue
		}
		c.Offset -= c.LastRequestOffset - offset
		c.LastRequestOffset = offset
		moved, err = f.identify(ctx, c)
		return moved, err == nil
	}
	return c, false
}
