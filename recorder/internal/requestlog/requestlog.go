// Package requestlog counts finished requests in llama.cpp's --log-file, since
// llama.cpp has no request counter.
//
// A restart truncates the log and keeps its inode, and the new log may already
// be longer than the old one, so a file is known by its content. A log that was
// rotated is looked for beside the new one, read to its end, and followed for
// as long as the server goes on writing to it.
//
// Requests are never counted twice, but some cannot be seen: those logged
// between the last read and a restart, and those in a file that was both begun
// and rotated between two reads.
package requestlog

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/tokrec/tokrec/internal/plain"
)

// Cursor is where a read stopped. It holds no text of the log. The zero Cursor
// is the log's start.
type Cursor struct {
	Offset      int64  `json:"offset,omitempty"`       // the end of the last whole line
	LastRequest int64  `json:"last_request,omitempty"` // the end of the last line that was counted
	Hash        string `json:"hash,omitempty"`         // of samples of the file before Offset
	Inode       uint64 `json:"inode,omitempty"`        // 0 where the system has none
	ModifiedMs  int64  `json:"modified_ms,omitempty"`  // Unix time of the file's last change
}

// Read counts the requests that finished since from. With an error it returns
// from, so that a later read makes up for this one.
func Read(path string, from Cursor) (requests int64, next Cursor, err error) {
	requests, next, err = read(path, from)
	if err == nil {
		return requests, next, nil
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = problem("no such file; start llama-server with --log-file and this path")
	case errors.Is(err, fs.ErrPermission):
		err = problem("permission denied; let the user who runs tokrec read it")
	}
	return 0, from, fmt.Errorf("cannot count requests in %s: %w", plain.Text(path), err)
}

func read(path string, from Cursor) (int64, Cursor, error) {
	current, err := openLog(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, from, err
	}
	continues := false
	if current != nil {
		defer current.Close()
		continues = from.matches(current)
		if continues && inode(current.info) == from.Inode {
			return current.readOn(from)
		}
	}

	// Logs without timestamps begin alike, so a file that was renamed has a
	// better claim than one that only looks the same.
	rotated := findRotated(path, current, from, continues)
	switch {
	case rotated != nil:
		defer rotated.Close()
		return readAcrossRotation(rotated, current, from)
	case current == nil:
		return 0, from, fs.ErrNotExist
	case continues:
		return current.readOn(from)
	}
	return current.readOn(Cursor{})
}

// readAcrossRotation reads the rest of rotated and then current, which is nil
// if it is missing.
func readAcrossRotation(rotated, current *logFile, from Cursor) (int64, Cursor, error) {
	oldRequests, inRotated, err := rotated.readOn(from)
	if err != nil {
		return 0, from, err
	}
	newRequests, inCurrent, err := int64(0), Cursor{}, fs.ErrNotExist
	if current != nil {
		newRequests, inCurrent, err = current.readOn(Cursor{})
	}
	switch {
	case err == nil && inCurrent.Offset > 0:
		return oldRequests + newRequests, inCurrent, nil
	case err == nil || inRotated.Offset > from.Offset:
		// The server has not taken up the new file, and may never do so.
		return oldRequests, inRotated, nil
	}
	return 0, from, err
}

// problem is why a log cannot be used, and what to try.
type problem string

func (p problem) Error() string { return string(p) }

const (
	errNotRegular   problem = "it is not a regular file; name the file that llama-server's --log-file writes"
	errUnrecognised problem = "it is not a llama.cpp log; name the file that llama-server's --log-file writes"
	errRouter       problem = "it is a router's log, which each model overwrites when it loads; remove this target's log setting"
	errQuiet        problem = "it holds only warnings and errors, not requests; start llama-server without -lv or --log-verbosity"
	errChanged      problem = "it was truncated while being read; the next reading will count it"
)
