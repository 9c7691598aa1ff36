package follow

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// readFile reads a file from a cursor. A log that was rotated is looked for
// beside the new one, read to its end, and followed for as long as the server
// goes on writing to it.
func readFile(ctx context.Context, path string, from Cursor, each LineFunc) (Progress, error) {
	current, err := openLog(path)
	if err != nil && !errors.Is(err, ErrNotCreated) {
		return Progress{}, err
	}
	continues := false
	if current != nil {
		defer current.Close()
		continues = current.matches(ctx, from)
		if continues && inode(current.info) == from.Inode || from.Offset == 0 {
			return current.readFrom(ctx, from, each)
		}
	}

	// Logs without timestamps begin alike, so a file that was renamed is a
	// better match than one that only looks the same.
	siblings := listSiblings(path, current)
	rotated := findRotated(ctx, path, siblings, from, continues)
	if rotated != nil {
		defer rotated.Close()
		progress, err := readAcrossRotation(ctx, rotated, current, from, each)
		progress.Gap = progress.Gap || wasRotatedAgain(rotated, siblings)
		return progress, err
	}
	switch {
	case current == nil:
		return Progress{}, ErrNotCreated
	case continues:
		return current.readFrom(ctx, from, each)
	case errors.Is(ctx.Err(), context.Canceled): // the search was cut short
		return Progress{Cursor: from, Interrupted: true}, nil
	}
	return Progress{Replaced: true, NewFile: inode(current.info) != from.Inode}, nil
}

// readAcrossRotation reads the rest of rotated and then current, which is nil if it is missing.
func readAcrossRotation(ctx context.Context, rotated, current *logFile, from Cursor, each LineFunc) (Progress, error) {
	read := rotated.readFrom
	if rotated.compressed {
		read = rotated.finishCompressed
	}
	inRotated, err := read(ctx, from, each)
	if err != nil || inRotated.Interrupted {
		return inRotated, err
	}
	if current == nil {
		if inRotated.Cursor.Offset == from.Offset {
			return Progress{}, ErrNotCreated
		}
		return inRotated, nil
	}

	// The server may never take up the new file, which a rotation tool can create
	// and even write a line to. Stay with the old one until the server has moved.
	inCurrent, err := current.readFrom(ctx, Cursor{}, each)
	hasMoved := inCurrent.ServerLines > 0 || inCurrent.Interrupted
	if err == nil && !hasMoved && !rotated.compressed {
		return inRotated, nil
	}
	inCurrent.Gap = inRotated.Gap
	inCurrent.NewFile = !hasMoved && inode(current.info) != from.Inode
	inCurrent.ServerLines += inRotated.ServerLines
	return inCurrent, err
}

// finishCompressed reads a compressed log from the cursor to its end, and returns
// the zero cursor. Such a file can only be read from its start, so one that
// outlasts the timeout would do so at every tick. Its rest is given up instead.
func (f *logFile) finishCompressed(ctx context.Context, from Cursor, each LineFunc) (Progress, error) {
	text, err := f.decompress(ctx)
	if err == nil {
		err = text.skipTo(from.Offset)
	}
	var progress Progress
	if err == nil {
		progress, err = scanLines(ctx, text, from, each)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return Progress{}, ctx.Err()
	}
	return Progress{Gap: err != nil || progress.Interrupted, ServerLines: progress.ServerLines}, nil
}

// listSiblings returns the regular files beside path, without current, which may be nil.
func listSiblings(path string, current *logFile) (siblings []fs.FileInfo) {
	entries, _ := os.ReadDir(filepath.Dir(path)) // a folder that cannot be listed shows no rotation
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && info.Mode().IsRegular() && (current == nil || !os.SameFile(info, current.info)) {
			siblings = append(siblings, info)
		}
	}
	return siblings
}

// findRotated returns the sibling that the cursor was reading: the same file
// under a new name or, unless renamedOnly, the newest copy of it. It returns
// nil if there is none.
func findRotated(ctx context.Context, path string, siblings []fs.FileInfo, c Cursor, renamedOnly bool) *logFile {
	// llama.log becomes llama.log.1, llama.log-20261101 or llama-2026-11-01.log.
	folder, name := filepath.Split(path)
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	var renamed, copies []fs.FileInfo
	for _, info := range siblings {
		// An older file that begins alike is an earlier process's log. Some
		// compressors keep only the whole seconds of a file's time.
		isRecent := info.ModTime().Unix() >= c.ModifiedMs/1000
		switch {
		case c.Inode != 0 && inode(info) == c.Inode:
			renamed = append(renamed, info)
		case !renamedOnly && isRecent && strings.HasPrefix(info.Name(), stem):
			copies = append(copies, info)
		}
	}
	slices.SortFunc(copies, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range slices.Concat(renamed, copies) {
		f, err := openLog(filepath.Join(folder, info.Name()))
		if err != nil {
			continue
		}
		f.compressed = filepath.Ext(info.Name()) == ".gz"
		if f.matches(ctx, c) {
			return f
		}
		_ = f.Close()
	}
	return nil
}

// wasRotatedAgain reports whether a later file than rotated has a name of the
// same pattern. Its lines are not read, since nothing proves whose they are.
func wasRotatedAgain(rotated *logFile, siblings []fs.FileInfo) bool {
	pattern := namePattern(rotated.info.Name())
	return slices.ContainsFunc(siblings, func(info fs.FileInfo) bool {
		isLater := info.Size() > 0 && info.ModTime().After(rotated.info.ModTime()) && !os.SameFile(info, rotated.info)
		return isLater && namePattern(info.Name()) == pattern
	})
}

// namePattern returns a file's name without its digits and its mark of compression.
func namePattern(name string) string {
	return strings.Join(strings.FieldsFunc(strings.TrimSuffix(name, ".gz"), unicode.IsDigit), "")
}
