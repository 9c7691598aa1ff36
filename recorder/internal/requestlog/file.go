package requestlog

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const sampleBytes = 2048

// logFile is an open log, which rotation may have compressed.
type logFile struct {
	*os.File
	info       fs.FileInfo
	compressed bool
}

func openLog(path string) (*logFile, error) {
	info, err := os.Stat(path)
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
	if info, err = f.Stat(); err != nil {
		_ = f.Close()
		return nil, err
	}
	return &logFile{File: f, info: info}, nil
}

// section returns the text from start up to end. It ends where the file did
// when it was opened, so that a busy server cannot keep a reader going.
func (f *logFile) section(start, end int64) (io.Reader, error) {
	if !f.compressed {
		return io.NewSectionReader(f, start, max(0, min(end, f.info.Size())-start)), nil
	}
	text, err := gzip.NewReader(io.NewSectionReader(f, 0, f.info.Size()))
	if err != nil {
		return nil, err
	}
	_, err = io.CopyN(io.Discard, text, start)
	return io.LimitReader(text, end-start), err
}

// hash samples what was read up to c: its start, its end, and the lines around
// the last request, whose timings tell apart two logs that are otherwise alike.
func (f *logFile) hash(c Cursor) (string, error) {
	sum := sha256.New()
	for _, centre := range []int64{0, c.LastRequest, c.Offset} {
		start, end := max(0, centre-sampleBytes), min(c.Offset, centre+sampleBytes)
		sample, err := f.section(start, end)
		if err != nil {
			return "", err
		}
		if _, err := io.CopyN(sum, sample, end-start); err != nil {
			return "", errChanged
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:12]), nil
}

// matches reports whether f begins with what was read up to c.
func (c Cursor) matches(f *logFile) bool {
	hash, err := f.hash(c)
	return c.Offset > 0 && err == nil && hash == c.Hash
}

// readOn counts the requests after from, which is zero or matches f.
func (f *logFile) readOn(from Cursor) (int64, Cursor, error) {
	text, err := f.section(from.Offset, math.MaxInt64)
	if err != nil {
		return 0, from, err
	}
	requests, next, err := scan(text, from)
	if err != nil || next.Offset == 0 {
		return 0, from, err
	}
	next.Inode, next.ModifiedMs = inode(f.info), f.info.ModTime().UnixMilli()
	next.Hash, err = f.hash(next)
	return requests, next, err
}

// findRotated returns the file beside path that c was reading: the same file
// under a new name or, unless renamedOnly, the newest copy of it. It returns
// nil if there is none. current is the file at path, or nil.
func findRotated(path string, current *logFile, c Cursor, renamedOnly bool) *logFile {
	if c.Offset == 0 {
		return nil
	}
	// llama.log becomes llama.log.1, llama.log-20261101 or llama-2026-11-01.log.
	dir, name := filepath.Split(path)
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	entries, _ := os.ReadDir(filepath.Clean(dir)) // a folder that cannot be listed shows no rotation
	var renamed, copies []fs.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		switch {
		case err != nil || !info.Mode().IsRegular() || (current != nil && os.SameFile(info, current.info)):
		case c.Inode != 0 && inode(info) == c.Inode:
			renamed = append(renamed, info)
		// An older file that begins alike is an earlier process's log. Some
		// compressors keep only the whole seconds of a file's time.
		case !renamedOnly && strings.HasPrefix(info.Name(), stem) && info.ModTime().Unix() >= c.ModifiedMs/1000:
			copies = append(copies, info)
		}
	}
	slices.SortFunc(copies, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range slices.Concat(renamed, copies) {
		f, err := openLog(filepath.Join(dir, info.Name()))
		if err != nil {
			continue
		}
		f.compressed = filepath.Ext(info.Name()) == ".gz"
		if c.matches(f) {
			return f
		}
		_ = f.Close()
	}
	return nil
}
