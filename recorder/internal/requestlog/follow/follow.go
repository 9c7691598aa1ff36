// Package follow reads the lines that a log has gained since a stored cursor.
// A log is a file, which may be rotated or truncated, or a part of systemd's
// journal. A read that may have missed some lines says so.
package follow

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/tokrec/tokrec/internal/plain"
)

// Cursor is where a read stopped. It holds no text of the log. The zero Cursor
// is the log's start.
type Cursor struct {
	// Offset is the end of the last whole line, unless InLine is set.
	Offset int64 `json:"offset,omitempty"`
	// InLine says that Offset lies within a line whose rest is to be skipped.
	InLine bool `json:"in_line,omitempty"`
	// LastRequestOffset is the end of the last line that was about a request.
	LastRequestOffset int64 `json:"last_request,omitempty"`
	// Hash covers samples of the file before Offset.
	Hash string `json:"hash,omitempty"`
	// Inode is 0 where the system has none.
	Inode uint64 `json:"inode,omitempty"`
	// ModifiedMs is the Unix time of the file's last change.
	ModifiedMs int64 `json:"modified_ms,omitempty"`

	// Journal is journalctl's cursor of the last entry.
	Journal string `json:"journal,omitempty"`
}

// LineFunc is given each whole line, without its newline. It may overwrite the
// line but not keep it. It reports whether the server wrote the line, and
// whether it is about a request, which tells two logs apart that are otherwise
// alike. A line that is not the server's may be given again.
type LineFunc func(line []byte) (fromServer, aboutRequest bool)

// Progress is how far a read came.
type Progress struct {
	Cursor Cursor
	// Interrupted says that the context ended before the log did.
	Interrupted bool
	// Gap says that lines written since the cursor may be gone, as when the log was rotated twice.
	Gap bool
	// Replaced says that no file has the cursor's lines where they were, so nothing
	// was read. The log is to be read from its start, and may repeat some of them.
	Replaced bool
	// NewFile says that another file has taken the log's name, which the server may never open.
	NewFile bool
	// ServerLines is the number of lines that the server wrote.
	ServerLines int64
}

// Read calls each for every line after the cursor, up to where the log ended when
// the read began. If the context ends, it returns how far it came. After an
// error, discard the lines: a later read from the same cursor gives them again.
//
// log is a path, "journal:UNIT", "journal-user:UNIT" or "journal:FIELD=VALUE".
func Read(ctx context.Context, log string, from Cursor, each LineFunc) (Progress, error) {
	if selector, ok := journalSelector(log); ok {
		progress, err := readJournal(ctx, selector, from, each)
		return progress, explain(log, err)
	}
	progress, err := readFile(ctx, log, from, each)
	return progress, explain(log, err)
}

// Begin returns a cursor at the log's end. It first calls each for the lines that
// are already there; if the context ends meanwhile, the rest are skipped.
func Begin(ctx context.Context, log string, each LineFunc) (Progress, error) {
	if selector, ok := journalSelector(log); ok {
		progress, err := beginJournal(ctx, selector, each)
		return progress, explain(log, err)
	}
	progress, err := beginFile(ctx, log, each)
	return progress, explain(log, err)
}

// ErrNotCreated is the error for a file that is missing from a folder that exists.
var ErrNotCreated = errors.New("no such file; append the server's output to it, as in `llama-server ... >>FILE 2>&1`")

var (
	errNoFolder   = errors.New("no such folder; correct the path")
	errPermission = errors.New("permission denied; let the user who runs tokrec read it")
	errNotRegular = errors.New("it is not a regular file; name the file that the server's output is appended to")
	errChanged    = errors.New("it was truncated while being read; the next tick reads it again")
)

func explain(log string, err error) error {
	if err == nil {
		return nil
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if errors.Is(err, fs.ErrPermission) {
		err = errPermission
	}
	return fmt.Errorf("cannot read the log %s: %w", plain.Text(log), err)
}
