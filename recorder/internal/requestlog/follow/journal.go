package follow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/internal/plain"
)

// journalHistory limits the entries that Begin reads: journalctl gives only some tens of thousands a second.
const journalHistory = "--lines=50000"

var (
	errNoJournalctl  = errors.New("journalctl is not on PATH; name a file instead")
	errJournalRights = errors.New("permission denied; add the user who runs tokrec to the group systemd-journal")
)

// journalSelector returns journalctl's argument for a log, and false for a log that is a file.
func journalSelector(log string) (string, bool) {
	if unit, ok := strings.CutPrefix(log, "journal-user:"); ok {
		return "--user-unit=" + unit, true
	}
	match, ok := strings.CutPrefix(log, "journal:")
	field, _, hasValue := strings.Cut(match, "=")
	if hasValue && strings.Trim(field, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == "" {
		return match, ok
	}
	return "--unit=" + match, ok
}

func beginJournal(ctx context.Context, selector string, each LineFunc) (Progress, error) {
	var progress Progress
	end := &progress.Cursor
	interrupted, err := journalctl(ctx, []string{"--lines=1", selector}, func(cursor string, _ []byte) { end.Journal = cursor })
	switch {
	case interrupted:
		return Progress{}, errors.New("journalctl did not answer in time; raise the target's `timeout`")
	case err != nil || end.Journal == "":
		return Progress{}, err
	}
	reachedEnd := false
	_, err = journalctl(ctx, []string{journalHistory, selector}, func(cursor string, message []byte) {
		if !reachedEnd {
			progress.passMessage(message, each)
			reachedEnd = isSameEntry(cursor, end.Journal)
		}
	})
	progress.Interrupted = !reachedEnd
	return progress, err
}

// readJournal asks for the entries from the cursor's own on. If that one does
// not come first, the journal has dropped it, and maybe later ones with it.
func readJournal(ctx context.Context, selector string, from Cursor, each LineFunc) (progress Progress, err error) {
	arguments := []string{selector}
	if from.Journal != "" {
		arguments = []string{"--cursor=" + from.Journal, selector}
	}
	progress.Cursor = from
	expectsCursor := from.Journal != ""
	progress.Interrupted, err = journalctl(ctx, arguments, func(cursor string, message []byte) {
		if expectsCursor {
			expectsCursor = false
			if isSameEntry(cursor, from.Journal) {
				return
			}
			progress.Gap = true
		}
		progress.passMessage(message, each)
		progress.Cursor.Journal = cursor
	})
	return progress, err
}

func (p *Progress) passMessage(message []byte, each LineFunc) {
	for line := range bytes.SplitSeq(message, []byte("\n")) {
		p.pass(line, each)
	}
}

// isSameEntry compares two cursors by their entries' time and hash, which end
// them. The parts before change when an entry is copied to another journal file.
func isSameEntry(a, b string) bool {
	return a[strings.LastIndex(a, ";t=")+1:] == b[strings.LastIndex(b, ";t=")+1:]
}

// journalctl runs the program of that name, and calls each for every entry that it prints.
func journalctl(ctx context.Context, arguments []string, each func(cursor string, message []byte)) (interrupted bool, err error) {
	// Without --all, a long message is printed as null.
	common := []string{"--no-pager", "--all", "--output=json", "--output-fields=MESSAGE"}
	command := exec.CommandContext(ctx, "journalctl", slices.Concat(common, arguments)...)
	command.Env = append(os.Environ(), "LC_ALL=C", "SYSTEMD_COLORS=0")
	command.WaitDelay = time.Second
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return false, errNoJournalctl
	case err != nil && ctx.Err() != nil:
		return true, nil
	case err != nil:
		return false, err
	}
	// Killing a wrapper script would leave its child holding the pipe open.
	defer context.AfterFunc(ctx, func() { _ = output.Close() })()

	entries := 0
	_, readErr := scanLines(ctx, output, Cursor{}, func(line []byte) (_, _ bool) {
		if cursor := gjson.GetBytes(line, "__CURSOR").Str; cursor != "" {
			entries++
			each(cursor, messageOf(line))
		}
		return false, false
	})
	err = errors.Join(readErr, command.Wait())
	lacksRights := strings.Contains(stderr.String(), "insufficient permissions") || strings.Contains(stderr.String(), "not seeing messages")
	switch {
	case ctx.Err() != nil:
		return true, nil
	case entries == 0 && lacksRights && !strings.HasPrefix(arguments[len(arguments)-1], "--user-unit="):
		return false, errJournalRights
	case err != nil:
		return false, fmt.Errorf("journalctl failed (%w): %s", err, plain.Excerpt(stderr.String()))
	}
	return false, nil
}

// messageOf returns an entry's message. One with control characters, such as
// colours, is printed as an array of bytes.
func messageOf(entry []byte) (message []byte) {
	value := gjson.GetBytes(entry, "MESSAGE")
	if !value.IsArray() {
		return []byte(value.Str)
	}
	for _, b := range value.Array() {
		message = append(message, byte(b.Int()))
	}
	return message
}
