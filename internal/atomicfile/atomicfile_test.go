//go:build unix

package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFile(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Lstat(path)
	must(t, err)
	if string(got) != content || info.Mode() != mode {
		t.Errorf("got %q, mode %v; want %q, mode %v", got, info.Mode(), content, mode)
	}
}

func TestModeComesFromUmaskOrOldFile(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	path := filepath.Join(t.TempDir(), strings.Repeat("n", 255))
	must(t, Write(path, text("one")))
	wantFile(t, path, "one", 0o640)
	must(t, os.Chmod(path, 0o664))
	must(t, Write(path, text("two")))
	wantFile(t, path, "two", 0o664)
}

func TestFailureLeavesOnlyTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "bill.csv")
	must(t, os.WriteFile(path, []byte("old"), 0o600))
	broken := errors.New("broken")
	err := Write(path, func(w io.Writer) error {
		must(t, text(strings.Repeat("x", 1<<17))(w))
		return broken
	})
	if !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	wantFile(t, path, "old", 0o600)
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestFollowsLinksEvenToNewFiles(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("a/b", 0o700))
	must(t, os.Symlink("a/b", "short"))
	must(t, os.Symlink("../real", "a/b/link"))
	for _, content := range []string{"one", "two"} {
		must(t, Write("short/link", text(content)))
		wantFile(t, "a/real", content, 0o644)
	}
}

func TestWritesIntoFIFO(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	must(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	defer reader.Close()
	must(t, Write(path, text("through")))
	if got, _ := io.ReadAll(reader); string(got) != "through" {
		t.Errorf("got %q", got)
	}
}

func TestAppendsToRedirectedOutput(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(path, []byte("one "), 0o600))
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer log.Close()
	stdout := os.Stdout
	os.Stdout = log
	err = Write(path, text("two"))
	os.Stdout = stdout
	must(t, err)
	wantFile(t, path, "one two", 0o600)
}

func TestErrorsNameTheGivenPath(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, want := range map[string]string{
		"missing/a.csv": `cannot write "missing/a.csv": no such file or directory`,
		".":             `cannot write ".": is a directory`,
	} {
		if err := Write(path, text("x")); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
