package store

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"
)

// ErrNoDatabase is wrapped by the error for reading a file that does not exist.
var ErrNoDatabase = errors.New("no database")

// Damage is a part of the file that cannot be trusted. It is never summed.
type Damage struct {
	Path string
	// Target is empty for damage to the file as a whole.
	Target string
	// Part says what is affected, such as "usage of MODEL" or "events".
	Part string
	// FromMs and UntilMs enclose the affected time; FromMs is 0 for the
	// beginning, and both are 0 where no time can be told.
	FromMs, UntilMs int64
	Cause           string
}

// String says what is damaged, in UTC days.
func (d *Damage) String() string {
	if d.Target == "" {
		return d.Cause
	}
	day := func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.DateOnly) }
	var when string
	switch {
	case d.FromMs > 0:
		when = fmt.Sprintf(" from %s to %s", day(d.FromMs), day(d.UntilMs))
	case d.UntilMs > 0:
		when = " up to " + day(d.UntilMs)
	}
	return fmt.Sprintf("target %s, %s%s: %s", d.Target, d.Part, when, d.Cause)
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is damaged (%s); `tokrec db salvage NEW.db` copies all that is intact", d.Path, d.String())
}

func errForeign(path string) error {
	return errors.New(path + " is not a tokrec database; choose another file with --db, " +
		"or if it was one, try `tokrec db salvage NEW.db`")
}

func errNewer(path string, version int) error {
	return fmt.Errorf("%s has format version %d and this tokrec reads up to %d; upgrade tokrec",
		path, version, formatVersion)
}

// fileError explains an error of the operating system.
func fileError(verb, path string, err error) error {
	var advice string
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		advice = "; nothing stored earlier is lost: free some space and run again"
	case errors.Is(err, fs.ErrPermission):
		advice = "; run as the file's owner, or choose another file with --db"
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("cannot %s %s: %w%s", verb, path, err, advice)
}
