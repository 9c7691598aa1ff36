package launch

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/tokrec/tokrec/internal/plain"
)

// tailBytes is how much of a log's end is searched for its last lines.
const tailBytes = 64 << 10

// Tail returns the last lines of the file at path, fit for a terminal and with
// no final newline.
func Tail(path string, lines int) (string, error) {
	end, err := readEnd(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the server's log: %w", err)
	}
	return lastLines(end, lines), nil
}

func readEnd(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // opening a FIFO would wait for a writer
		return nil, fmt.Errorf("%s is not a regular file", plain.Text(path))
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, max(0, info.Size()-tailBytes), tailBytes))
}

func lastLines(log []byte, count int) string {
	// A log that was truncated under its writer holds a run of NULs.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "").Replace(string(log))
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	lines = lines[len(lines)-min(len(lines), max(count, 0)):]
	return plain.Lines(strings.Join(lines, "\n"))
}

// outputTail keeps the end of what is written to it.
type outputTail struct {
	mu  sync.Mutex
	end []byte
}

// Write never fails: a server whose output is not read would block.
func (o *outputTail) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.end = append(o.end, p...)
	o.end = o.end[max(0, len(o.end)-tailBytes):]
	return len(p), nil
}

func (o *outputTail) last(lines int) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return lastLines(o.end, lines)
}
