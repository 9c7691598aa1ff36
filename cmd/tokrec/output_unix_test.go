//go:build unix

package main

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tokrec/tokrec/query"
)

// It signals its own process, so it must not run beside other tests.
func TestWriteOutput_ASignalLeavesTheEarlierFile(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		s := newSandbox(t)
		path := s.write("bill.csv", "earlier")
		err := new(workspace).writeOutput(path, func(out io.Writer, _ query.Style) error {
			_, err := out.Write(make([]byte, 1<<20))
			for err = errors.Join(err, syscall.Kill(os.Getpid(), signal)); err == nil; time.Sleep(time.Millisecond) {
				_, err = out.Write([]byte("more"))
			}
			return err
		})
		content, _ := os.ReadFile(path)
		files, _ := os.ReadDir(s.dir)
		if !errors.Is(err, context.Canceled) || string(content) != "earlier" || len(files) != 1 {
			t.Errorf("after %v: %v, with %d bytes in the file and %v in the folder", signal, err, len(content), files)
		}
	}
}
