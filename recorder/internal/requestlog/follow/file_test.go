package follow

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const idle = "srv  update_slots: all slots are idle\n"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// follower reads a log tick by tick, and can play the server that writes it.
type follower struct {
	t      *testing.T
	log    string
	cursor []byte // as it is stored
	server *os.File
	served int
}

func newFollower(t *testing.T) *follower {
	f := &follower{t: t, log: filepath.Join(t.TempDir(), "llama.log"), cursor: []byte("{}")}
	t.Cleanup(func() { _ = f.server.Close() })
	return f
}

// start opens the log as --log-file does: truncating, and not appending.
func (f *follower) start() {
	_ = f.server.Close()
	var err error
	f.server, err = os.Create(f.log)
	check(f.t, err)
	f.write(strings.Repeat(idle, 200))
}

func (f *follower) write(text string) {
	_, err := f.server.WriteString(text)
	check(f.t, err)
}

func (f *follower) serve(requests int) {
	for range requests {
		f.served++
		f.write(fmt.Sprintf("request %8d\n", f.served))
	}
}

func countRequests(requests *int) LineFunc {
	return func(line []byte) (fromServer, aboutRequest bool) {
		aboutRequest = bytes.HasPrefix(line, []byte("request "))
		if aboutRequest {
			*requests++
		}
		return aboutRequest || bytes.HasPrefix(line, []byte("srv ")), aboutRequest
	}
}

func (f *follower) store(progress Progress, err error) Progress {
	f.t.Helper()
	check(f.t, err)
	f.cursor, err = json.Marshal(progress.Cursor)
	check(f.t, err)
	return progress
}

func (f *follower) tick(ctx context.Context) (requests int, _ Progress) {
	f.t.Helper()
	var cursor Cursor
	check(f.t, json.Unmarshal(f.cursor, &cursor))
	progress := f.store(Read(ctx, f.log, cursor, countRequests(&requests)))
	if progress.Replaced {
		progress = f.store(Read(ctx, f.log, progress.Cursor, countRequests(&requests)))
		progress.Gap = true
	}
	return requests, progress
}

func (f *follower) expect(want int) {
	f.t.Helper()
	if got, progress := f.tick(f.t.Context()); got != want || progress.Gap || progress.Interrupted {
		f.t.Fatalf("read %d requests, want %d and no gap: %+v", got, want, progress)
	}
}

func (f *follower) expectAfterGap(want int) {
	f.t.Helper()
	if got, progress := f.tick(f.t.Context()); got != want || !progress.Gap {
		f.t.Fatalf("read %d requests, want %d and a gap: %+v", got, want, progress)
	}
}

func (f *follower) copyTruncate(name string) {
	text, err := os.ReadFile(f.log)
	check(f.t, err)
	if strings.HasSuffix(name, ".gz") {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(text)
		check(f.t, w.Close())
		text = packed.Bytes()
	}
	check(f.t, os.WriteFile(filepath.Join(filepath.Dir(f.log), name), text, 0o600))
	check(f.t, os.Truncate(f.log, 0))
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestReadsOnThroughHalfWrittenAndHugeLines(t *testing.T) {
	f := newFollower(t)
	f.start()
	f.expect(0)
	f.serve(2)
	f.write("request 1")
	f.expect(2)
	f.write("23\n" + strings.Repeat("x", maxLineBytes))
	f.expect(1)
	f.write("request in the rest of a long line\n" + strings.Repeat("y", 3<<20) + "\n")
	f.serve(1)
	f.expect(1)
	f.expect(0)
}

func TestAnInterruptedReadGoesOnAtTheNextTick(t *testing.T) {
	f := newFollower(t)
	f.start()
	f.serve(10_000)
	f.write(strings.Repeat("\x00", 5*maxLineBytes))
	f.serve(10_000)
	total := 0
	ticks := 0
	for interrupted := true; interrupted; ticks++ {
		requests, progress := f.tick(endedContext())
		total += requests
		interrupted = progress.Interrupted
	}
	if total != 20_000 || ticks < 10 {
		t.Errorf("read %d requests in %d ticks", total, ticks)
	}
}

func TestBeginEndsAtTheEndEvenWhenInterrupted(t *testing.T) {
	for _, ctx := range []context.Context{t.Context(), endedContext()} {
		f := newFollower(t)
		f.start()
		f.serve(10_000)
		old := 0
		progress := f.store(Begin(ctx, f.log, countRequests(&old)))
		if progress.Interrupted != (ctx.Err() != nil) || progress.Interrupted == (old == 10_000) {
			t.Errorf("Begin gave %d requests: %+v", old, progress)
		}
		f.serve(3)
		f.expect(3)
	}
}

func TestRestartThatTruncates(t *testing.T) {
	// Each new log has the old one's first and last lines at the same offsets.
	for _, requests := range []int{0, 3, 5, 9} {
		f := newFollower(t)
		f.start()
		f.serve(5)
		f.write(strings.Repeat(idle, 200))
		f.expect(5)
		f.start()
		f.serve(min(requests, 5))
		f.write(strings.Repeat(idle, 200))
		f.serve(max(requests-5, 0))
		f.expectAfterGap(requests)
		f.expect(0)
	}
}

func TestCopyTruncate(t *testing.T) {
	for _, name := range []string{"llama.log.1", "llama-2026-11-01.log", "llama.log.1.gz"} {
		f := newFollower(t)
		f.start()
		for round := range 3 {
			f.serve(1)
			f.expect(1)
			f.serve(2)
			f.copyTruncate(name)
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

func TestRotatedTwiceIsAGap(t *testing.T) {
	f := newFollower(t)
	f.start()
	f.expect(0)
	f.serve(2)
	f.copyTruncate("llama.log.2")
	f.serve(30)
	f.copyTruncate("llama.log.1")
	check(t, os.Chtimes(f.log+".1", time.Time{}, time.Now().Add(time.Second)))
	f.serve(4)
	f.expectAfterGap(6)
	f.expect(0)
}

func TestEarlierLogThatBeginsAlikeIsNotReadAgain(t *testing.T) {
	f := newFollower(t)
	earlier := f.log + ".1"
	check(t, os.WriteFile(earlier, []byte(strings.Repeat(idle, 200)+"request 1\n"), 0o600))
	check(t, os.Chtimes(earlier, time.Time{}, time.Now().Add(-time.Hour)))
	f.start()
	f.expect(0)
	check(t, os.Truncate(f.log, 0))
	f.expectAfterGap(0)
}

func TestMissingFileOrFolder(t *testing.T) {
	folder := t.TempDir()
	for path, want := range map[string]error{
		filepath.Join(folder, "log"):         ErrNotCreated,
		filepath.Join(folder, "none", "log"): errNoFolder,
		folder:                               errNotRegular,
	} {
		if _, err := Read(t.Context(), path, Cursor{Offset: 10, Hash: "00"}, nil); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}
