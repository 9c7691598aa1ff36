package launch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/plain"
)

func TestTail(t *testing.T) {
	for name, c := range map[string]struct{ log, want string }{
		"empty":            {"", ""},
		"short":            {"a\n", "a"},
		"no final newline": {"a\nb\nc", "b\nc"},
		"carriage returns": {"a\r\nb\rc\r\n", "b\nc"},
		"long":             {strings.Repeat("x\n", tailBytes) + "y\nz\n", "y\nz"},
		"truncated":        {"\x00\x00a\n", "a"},
		"escape sequence":  {"\x1b[2J\n", plain.Text("\x1b[2J")},
	} {
		path := filepath.Join(t.TempDir(), "log")
		if err := os.WriteFile(path, []byte(c.log), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Tail(path, 2); got != c.want || err != nil {
			t.Errorf("%s: Tail = %q, %v, want %q", name, got, err, c.want)
		}
	}
}

func TestTailRefusesWhatIsNoFile(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing")} {
		if _, err := Tail(path, 2); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("Tail(%s) gave %v, want an error that names it", path, err)
		}
	}
}

func TestOutputIsBounded(t *testing.T) {
	var o outputTail
	for range 100 {
		_, _ = o.Write([]byte(strings.Repeat("x", 9999) + "\n"))
	}
	_, _ = o.Write([]byte("last\n"))
	if len(o.end) != tailBytes || o.last(1) != "last" {
		t.Errorf("kept %d bytes that end in %q", len(o.end), o.last(1))
	}
}
