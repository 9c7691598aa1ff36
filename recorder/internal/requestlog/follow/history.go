package follow

import (
	"context"
	"io"
	"strconv"
	"strings"
	"time"
)

// History calls each for the lines from a log's start up to a cursor, or to its
// end if until is nil. There are none if the cursor's lines are gone. Each line
// of the journal begins with its time, as those of other carriers do.
func History(ctx context.Context, log string, until *Cursor, each LineFunc) error {
	var err error
	if selector, ok := journalSelector(log); ok {
		err = journalHistoryUntil(ctx, selector, until, each)
	} else {
		err = fileHistoryUntil(ctx, log, until, each)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return explain(log, err)
}

func fileHistoryUntil(ctx context.Context, path string, until *Cursor, each LineFunc) error {
	f, err := openLog(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if until == nil {
		_, err := scanLines(ctx, f, Cursor{}, each)
		return err
	}
	if !f.matches(ctx, *until) {
		f = findRotated(ctx, path, listSiblings(path, f), *until, false)
		if f == nil {
			return nil
		}
		defer f.Close()
	}
	var text io.Reader = f
	if f.compressed {
		text, err = f.decompress(ctx)
	}
	if err == nil {
		_, err = scanLines(ctx, io.LimitReader(text, until.Offset), Cursor{}, each)
	}
	return err
}

func journalHistoryUntil(ctx context.Context, selector string, until *Cursor, each LineFunc) error {
	var progress Progress
	var isPastEnd bool
	_, err := journalctl(ctx, []string{selector}, func(cursor string, message []byte) {
		at := entryTime(cursor)
		if isPastEnd || until != nil && at.After(entryTime(until.Journal)) {
			return
		}
		isPastEnd = until != nil && isSameEntry(cursor, until.Journal)
		prefix := at.UTC().AppendFormat(nil, time.RFC3339+" ")
		progress.passMessage(append(prefix, message...), each)
	})
	return err
}

// entryTime returns the time in a journal's cursor, which has ";t=MICROSECONDS;" in hexadecimal.
func entryTime(cursor string) time.Time {
	_, rest, _ := strings.Cut(cursor, ";t=")
	digits, _, _ := strings.Cut(rest, ";")
	microseconds, _ := strconv.ParseInt(digits, 16, 64) // the cursor of an empty journal comes before all
	return time.UnixMicro(microseconds)
}
