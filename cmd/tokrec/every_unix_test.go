//go:build unix

package main

import (
	"bufio"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/tokrec/tokrec/internal/sim"
)

func TestRecordEveryGoesOnUntilItIsTerminated(t *testing.T) {
	t.Parallel()
	s := newRig(t)
	server := s.server
	loop := s.command("record", "--every", "50ms", server.URL)
	out, err := loop.StdoutPipe()
	if err == nil {
		err = loop.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(out); lines.Scan() && !strings.Contains(lines.Text(), "+70 prompt"); {
		if strings.Contains(lines.Text(), "opening balance") {
			server.Serve(sim.Request{Prompt: 70, Generation: 7})
		}
	}
	if err := loop.Process.Signal(syscall.SIGTERM); err != nil {
		t.Error(err)
	}
	_, _ = io.Copy(io.Discard, out)
	if err := loop.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
	if got, want := s.usage(), (counts{70, 7, 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
