//go:build unix

package requestlog

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestServerGoesOnWritingToTheRenamedLog(t *testing.T) {
	for _, replacement := range []string{"none", "", "Nov  1 00:00:00 newsyslog[7]: logfile turned over\n"} {
		f := follow(t)
		f.start()
		f.serve(1)
		f.expect(1)
		f.serve(2)
		check(t, os.Rename(f.path, f.path+".1"))
		if replacement != "none" {
			check(t, os.WriteFile(f.path, []byte(replacement), 0o600))
		}
		f.expect(2)
		f.serve(3)
		check(t, os.Rename(f.path+".1", filepath.Join(filepath.Dir(f.path), "old")))
		f.expect(3)
		f.serve(4)
		f.start()
		f.serve(5)
		f.expect(9)
		f.expect(0)
	}
}

func TestRenamedLogBeatsANewOneThatBeginsAlike(t *testing.T) {
	f := follow(t)
	f.start()
	f.expect(0)
	f.serve(2)
	check(t, os.Rename(f.path, f.path+"-20261101"))
	f.start()
	f.serve(3)
	f.expect(5)
	f.expect(0)
}

func TestRenamedLogThatStoppedGrowingIsMissing(t *testing.T) {
	f := follow(t)
	f.start()
	_, cursor, err := Read(f.path, Cursor{})
	check(t, err)
	check(t, os.Rename(f.path, f.path+".1"))
	if _, _, err := Read(f.path, cursor); err == nil {
		t.Error("a log that nothing writes to gave a count")
	}
}

func TestFIFOIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	check(t, syscall.Mkfifo(path, 0o600))
	if _, _, err := Read(path, Cursor{}); !errors.Is(err, errNotRegular) {
		t.Errorf("got %v", err)
	}
}
