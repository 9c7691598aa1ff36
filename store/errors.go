package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"
)

// ErrNoDatabase is wrapped by the error for reading a file that does not exist.
var ErrNoDatabase = errors.New("no database")

// ErrClosedMonth is wrapped by the error of a transaction that would change a [ClosedMonth].
var ErrClosedMonth = errors.New("the month is closed")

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
	case d.FromMs > 0 && day(d.FromMs) == day(d.UntilMs):
		when = " on " + day(d.FromMs)
	case d.FromMs > 0:
		when = fmt.Sprintf(" from %s to %s", day(d.FromMs), day(d.UntilMs))
	case d.UntilMs > 0:
		when = " up to " + day(d.UntilMs)
	}
	if d.Target == weightsName {
		return fmt.Sprintf("the users' weights%s: %s", when, d.Cause)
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
	if errors.Is(err, fs.ErrPermission) {
		advice = "; run as its owner, or choose another file"
	}
	for _, full := range []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		// bbolt passes some errors on as text.
		if errors.Is(err, full) || strings.HasSuffix(err.Error(), full.Error()) {
			err = full
			advice = "; nothing stored earlier is lost: make room and run again"
		}
	}
	return fmt.Errorf("cannot %s %s: %w%s", verb, path, withoutPath(err), advice)
}

// withoutPath leaves out the paths that the os package puts in front, which may be a draft's.
func withoutPath(err error) error {
	switch e := err.(type) { //nolint:errorlint // a wrapper's words are to be kept
	case *fs.PathError:
		return e.Err
	case *os.LinkError:
		return e.Err
	}
	return err
}
