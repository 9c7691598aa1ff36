package requestlog

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/testutil/llamatest"
)

const (
	banner   = "build: 129 (cb07e12) with cc for x86_64\n"
	idle     = "srv  update_slots: all slots are idle\n"
	finished = "slot      release: id  0 | task 3 | stop processing: n_past = 23, truncated = 0\n"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// follower reads a log tick by tick, and can play the server that writes it.
type follower struct {
	t      *testing.T
	path   string
	stored []byte // the cursor
	server *os.File
	served int
}

func follow(t *testing.T) *follower {
	f := &follower{t: t, path: filepath.Join(t.TempDir(), "llama.log"), stored: []byte("{}")}
	t.Cleanup(func() { _ = f.server.Close() })
	return f
}

// start opens the log as llama-server does: truncating, and not appending.
func (f *follower) start() {
	_ = f.server.Close()
	var err error
	f.server, err = os.Create(f.path)
	check(f.t, err)
	f.write(banner + strings.Repeat(idle, 200))
}

func (f *follower) write(text string) {
	_, err := f.server.WriteString(text)
	check(f.t, err)
}

func (f *follower) serve(requests int) {
	for range requests {
		f.served++
		f.write(finished + fmt.Sprintf("      total time = %8d ms\n", f.served))
	}
}

func (f *follower) expect(want int64) {
	f.t.Helper()
	var cursor Cursor
	check(f.t, json.Unmarshal(f.stored, &cursor))
	got, next, err := Read(f.path, cursor)
	if got != want || err != nil {
		f.t.Fatalf("Read = %d, %v; want %d", got, err, want)
	}
	f.stored, err = json.Marshal(next)
	check(f.t, err)
}

func (f *follower) copyTruncate(name string, compress bool) {
	text, err := os.ReadFile(f.path)
	check(f.t, err)
	if compress {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(text)
		check(f.t, w.Close())
		text = packed.Bytes()
	}
	check(f.t, os.WriteFile(filepath.Join(filepath.Dir(f.path), name), text, 0o600))
	check(f.t, os.Truncate(f.path, 0))
}

func TestReadsOnThroughHalfWrittenAndHugeLines(t *testing.T) {
	f := follow(t)
	f.start()
	f.expect(0)
	f.serve(2)
	f.write(finished[:60])
	f.expect(2)
	f.write(finished[60:] + strings.Repeat("x", 64<<10) + finished + strings.Repeat("y", 3<<20) + "\n")
	f.serve(1)
	f.expect(2)
	f.expect(0)
}

func TestRestart(t *testing.T) {
	// Each new log has the old one's first and last lines at the same offsets.
	for _, requests := range []int{0, 3, 5, 9} {
		f := follow(t)
		f.start()
		f.serve(5)
		f.write(strings.Repeat(idle, 200))
		f.expect(5)
		f.start()
		f.serve(min(requests, 5))
		f.write(strings.Repeat(idle, 200))
		f.serve(max(requests-5, 0))
		f.expect(int64(requests))
		f.expect(0)
	}
}

func TestCopyTruncate(t *testing.T) {
	for _, name := range []string{"llama.log.1", "llama-2026-11-01.log", "llama.log.1.gz"} {
		f := follow(t)
		f.start()
		for round := range 3 {
			f.serve(1)
			f.expect(1)
			f.serve(2)
			f.copyTruncate(name, strings.HasSuffix(name, ".gz"))
			if round == 1 { // a tick while the log is empty
				f.expect(2)
				f.expect(0)
				continue
			}
			f.serve(4) // after a run of NULs
			f.expect(6)
		}
	}
}

func TestEarlierLogThatBeginsAlikeIsNotCountedAgain(t *testing.T) {
	f := follow(t)
	earlier := f.path + ".1"
	check(t, os.WriteFile(earlier, []byte(banner+strings.Repeat(idle, 200)+finished), 0o600))
	check(t, os.Chtimes(earlier, time.Time{}, time.Now().Add(-time.Hour)))
	f.start()
	f.expect(0)
	check(t, os.Truncate(f.path, 0))
	f.expect(0)
}

func TestWhatALogHolds(t *testing.T) {
	for name, c := range map[string]struct {
		text     string
		requests int64
		problem  string
	}{
		"empty":         {},
		"starting":      {text: "0.00.007.265 I log_info: verbosity = 3"},
		"timestamps":    {text: "0.01.189.669 I " + finished, requests: 1},
		"colours":       {text: "\x1b[0m\x1b[34m0.01.205.813\x1b[0m \x1b[32mI \x1b[0m" + finished, requests: 1},
		"CRLF":          {text: strings.ReplaceAll(banner+finished, "\n", "\r\n"), requests: 1},
		"quoted prompt": {text: `srv  log_server_r: request: {"content":"starting router server ` + finished},
		"foreign":       {text: "INFO: 127.0.0.1 - POST /v1/chat/completions 200\n", problem: "not a llama.cpp log"},
		"one long line": {text: strings.Repeat("\xff", 1<<20), problem: "not a llama.cpp log"},
		"warnings only": {text: "0.01.224.895 W slot update_slots: id  3 | task 3 | n_past was set to 21\n", problem: "-lv"},
		"router":        {text: "0.00.006.049 I srv          main: starting router server, no model\n", problem: "router"},
	} {
		path := filepath.Join(t.TempDir(), "log")
		check(t, os.WriteFile(path, []byte(c.text), 0o600))
		got, next, err := Read(path, Cursor{})
		if got != c.requests || (err != nil) != (c.problem != "") {
			t.Errorf("%s: Read = %d, %v", name, got, err)
		}
		if err != nil && (!strings.Contains(err.Error(), c.problem) || next != Cursor{}) {
			t.Errorf("%s: error %q and cursor %+v, want %q", name, err, next, c.problem)
		}
	}
}

func TestMissingLogKeepsTheCursor(t *testing.T) {
	from := Cursor{Offset: 10, Hash: "00"}
	_, next, err := Read(filepath.Join(t.TempDir(), "log"), from)
	if err == nil || !strings.Contains(err.Error(), "--log-file") || next != from {
		t.Errorf("got %+v, %v", next, err)
	}
}

// chat sends requests and returns once the log shows the last, which the server
// writes from another thread, maybe after it has answered.
func chat(t *testing.T, llama *llamatest.Server, log string, requests int) {
	t.Helper()
	logged := func() int {
		text, err := os.ReadFile(log)
		check(t, err)
		return bytes.Count(text, []byte("stop processing"))
	}
	want := logged() + requests
	for range requests {
		llama.Chat("HELLO", 4)
	}
	llamatest.WaitUntil(t, "the log is written", func() bool { return logged() >= want })
}

func TestLlamaAcrossRestartAndRotation(t *testing.T) {
	for _, verbosity := range [][]string{nil, {"--verbose"}} {
		f := follow(t)
		llama := llamatest.Start(t, llamatest.Options{Args: append(verbosity, "--log-file", f.path)})
		f.expect(0)
		chat(t, llama, f.path, 10)
		f.expect(10)
		llama.Restart()
		chat(t, llama, f.path, 15)
		f.expect(15)

		chat(t, llama, f.path, 2)
		f.copyTruncate("llama.log.1", false)
		chat(t, llama, f.path, 3)
		f.expect(5)
		f.expect(0)
	}
}

func TestLlamaRouterIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "llama.log")
	llama := llamatest.Start(t, llamatest.Options{RouterModels: []string{"alpha"}, Args: []string{"--log-file", path}})
	llama.ChatModel("alpha", "A", 1)
	llama.Stop()
	if _, _, err := Read(path, Cursor{}); err == nil || !strings.Contains(err.Error(), "router") {
		t.Errorf("got %v", err)
	}
}

func FuzzScan(f *testing.F) {
	f.Add(banner+finished+"\x00\x00\x1b[0m0.0.0.0 I "+finished, uint(70))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		whole, end, err := scan(strings.NewReader(text), Cursor{})
		if err != nil {
			return
		}
		// An error leaves the cursor at the start, as it does between ticks.
		first, middle, _ := scan(strings.NewReader(text[:cut%uint(len(text)+1)]), Cursor{})
		second, last, err := scan(strings.NewReader(text[middle.Offset:]), middle)
		if err != nil || first+second != whole || last != end {
			t.Errorf("two reads give %d + %d up to %+v, %v; one gives %d up to %+v", first, second, last, err, whole, end)
		}
	})
}

func BenchmarkScan(b *testing.B) {
	text := strings.Repeat("0.01.189.669 I "+finished+strings.Repeat("0.01.189.674 I "+idle, 9), 10_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		_, _, err := scan(strings.NewReader(text), Cursor{})
		check(b, err)
	}
}
