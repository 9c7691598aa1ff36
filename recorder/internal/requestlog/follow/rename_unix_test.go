//go:build unix

package follow

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestServerGoesOnWritingToTheRenamedLog(t *testing.T) {
	for _, replacement := range []string{"none", "", "Nov  1 00:00:00 newsyslog[7]: logfile turned over\n"} {
		f := newFollower(t)
		f.start()
		f.serve(1)
		f.expect(1)
		f.serve(2)
		check(t, os.Rename(f.log, f.log+".1"))
		if replacement != "none" {
			check(t, os.WriteFile(f.log, []byte(replacement), 0o600))
		}
		f.expect(2)
		f.serve(3)
		check(t, os.Rename(f.log+".1", filepath.Join(filepath.Dir(f.log), "old")))
		f.expect(3)
		f.serve(4)
		f.start()
		f.serve(5)
		f.expect(9)
		f.expect(0)
	}
}

func TestRenamedLogBeatsANewOneThatBeginsAlike(t *testing.T) {
	f := newFollower(t)
	f.start()
	f.expect(0)
	f.serve(2)
	check(t, os.Rename(f.log, f.log+"-20261101"))
	f.start()
	f.serve(3)
	f.expect(5)
	f.expect(0)
}

func TestRenamedLogThatStoppedGrowingIsMissing(t *testing.T) {
	f := newFollower(t)
	f.start()
	_, progress := f.tick(t.Context())
	check(t, os.Rename(f.log, f.log+".1"))
	if _, err := Read(t.Context(), f.log, progress.Cursor, nil); !errors.Is(err, ErrNotCreated) {
		t.Errorf("got %v for a log that nothing writes to", err)
	}
}

func TestFIFOIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	check(t, syscall.Mkfifo(path, 0o600))
	if _, err := Begin(t.Context(), path, nil); !errors.Is(err, errNotRegular) {
		t.Errorf("got %v", err)
	}
}
