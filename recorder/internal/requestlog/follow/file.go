package follow

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// sampleBytes is how much is hashed on each side of a sampled offset.
const sampleBytes = 2048

// logFile is an open log, which rotation may have compressed.
//
// A restart can truncate a log and keep its inode, and the new log may already
// be longer than the old one, so a file is known by its content.
type logFile struct {
	*os.File
	info       fs.FileInfo
	compressed bool
}

func openLog(path string) (*logFile, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return nil, errNoFolder
		}
		return nil, ErrNotCreated
	}
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // opening a FIFO would wait for a writer
		return nil, errNotRegular
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err = f.Stat()
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return &logFile{File: f, info: info}, nil
}

func beginFile(ctx context.Context, path string, each LineFunc) (Progress, error) {
	f, err := openLog(path)
	if err != nil {
		return Progress{}, err
	}
	defer f.Close()
	progress, err := f.readFrom(ctx, Cursor{}, each)
	if err != nil || !progress.Interrupted {
		return progress, err
	}
	var last [1]byte
	if _, err := f.ReadAt(last[:], f.info.Size()-1); err != nil {
		return Progress{}, errChanged
	}
	progress.Cursor, err = f.identify(ctx, Cursor{Offset: f.info.Size(), InLine: last[0] != '\n'})
	return progress, err
}

// readFrom reads the lines after a cursor that is zero or matches f. It ends
// where the file did when it was opened, so that a busy server cannot keep it going.
func (f *logFile) readFrom(ctx context.Context, from Cursor, each LineFunc) (Progress, error) {
	progress := Progress{Cursor: from}
	if from.Offset == f.info.Size() && from.Inode == inode(f.info) {
		return progress, nil
	}
	progress, err := scanLines(ctx, io.NewSectionReader(f, from.Offset, f.info.Size()-from.Offset), from, each)
	if err != nil || progress.Cursor.Offset == 0 {
		return progress, err
	}
	progress.Cursor, err = f.identify(ctx, progress.Cursor)
	return progress, err
}

// identify adds to a cursor's offsets what is needed to know f again.
func (f *logFile) identify(ctx context.Context, c Cursor) (_ Cursor, err error) {
	c.Inode = inode(f.info)
	c.ModifiedMs = f.info.ModTime().UnixMilli()
	c.Hash, err = f.hash(ctx, c)
	return c, err
}

// matches reports whether f begins with what was read up to the cursor.
func (f *logFile) matches(ctx context.Context, c Cursor) bool {
	if c.Offset == 0 {
		return false
	}
	hash, err := f.hash(ctx, c)
	return err == nil && hash == c.Hash
}

// hash samples what was read up to the cursor: its start, its last request's line and its end.
func (f *logFile) hash(ctx context.Context, c Cursor) (string, error) {
	readAt := f.ReadAt
	if f.compressed {
		text, err := f.decompress(ctx)
		if err != nil {
			return "", err
		}
		readAt = text.peekAt
	}
	sum := sha256.New()
	var buffer [2 * sampleBytes]byte
	for _, centre := range []int64{0, c.LastRequestOffset, c.Offset} {
		start := max(0, centre-sampleBytes)
		sample := buffer[:max(0, min(c.Offset, centre+sampleBytes)-start)]
		if _, err := readAt(sample, start); err != nil {
			return "", errChanged
		}
		sum.Write(sample)
	}
	return hex.EncodeToString(sum.Sum(nil)[:12]), nil
}

// decompressed is the text of a compressed log, which can only be read forwards.
type decompressed struct {
	*bufio.Reader
	ctx    context.Context
	offset int64
}

func (f *logFile) decompress(ctx context.Context) (*decompressed, error) {
	text, err := gzip.NewReader(io.NewSectionReader(f, 0, f.info.Size()))
	if err != nil {
		return nil, err
	}
	return &decompressed{Reader: bufio.NewReaderSize(text, maxLineBytes), ctx: ctx}, nil
}

// skipTo moves forwards to an offset, unless the context ends first.
func (d *decompressed) skipTo(offset int64) error {
	for d.offset < offset {
		if err := d.ctx.Err(); err != nil {
			return err
		}
		skipped, err := d.Discard(int(min(offset-d.offset, maxLineBytes)))
		if err != nil {
			return err
		}
		d.offset += int64(skipped)
	}
	return nil
}

// peekAt is ReadAt for offsets that never fall.
func (d *decompressed) peekAt(into []byte, offset int64) (int, error) {
	if err := d.skipTo(offset); err != nil {
		return 0, err
	}
	text, err := d.Peek(len(into))
	return copy(into, text), err
}
