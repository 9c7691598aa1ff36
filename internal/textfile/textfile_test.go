package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
	"unicode/utf8"
)

func encode(order binary.AppendByteOrder, s string) (out []byte) {
	for _, unit := range utf16.Encode([]rune(s)) {
		out = order.AppendUint16(out, unit)
	}
	return out
}

func FuzzEveryEncodingReadsTheSame(f *testing.F) {
	for _, seed := range []string{"", "a", "ab", "#模型 😀\r\n", "\n{}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") || text != "" && text[0] >= utf8.RuneSelf {
			t.Skip()
		}
		for _, marked := range []string{text, BOM + text} {
			for _, data := range [][]byte{[]byte(marked), encode(binary.LittleEndian, marked), encode(binary.BigEndian, marked)} {
				got, err := io.ReadAll(NewReader(iotest.OneByteReader(bytes.NewReader(data))))
				if err != nil || string(got) != text {
					t.Errorf("%q: got %q, %v; want %q", data, got, err, text)
				}
			}
		}
	})
}

func TestKeepsAnErrorMetWhileSniffing(t *testing.T) {
	got, err := io.ReadAll(NewReader(iotest.TimeoutReader(iotest.OneByteReader(strings.NewReader("abc")))))
	if string(got) != "a" || !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.toml")
	if _, err := Read(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: got %v", err)
	}
	if err := os.WriteFile(path, encode(binary.LittleEndian, BOM+"a = 'é'\r\nb = 2\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(path); err != nil || string(got) != "a = 'é'\nb = 2\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestReadRefusesALargeFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.gguf")
	if err := os.WriteFile(path, make([]byte, maxFileBytes+1), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "over 8 MiB") {
		t.Errorf("got %v", err)
	}
}
