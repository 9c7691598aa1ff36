// Package launch runs a server for as long as it is being probed.
package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// stopGrace lets a server free its GPU memory before it is killed.
	stopGrace = 10 * time.Second
	// outputGrace bounds the wait for output that a surviving child holds open.
	outputGrace = 500 * time.Millisecond
)

// Process is a shell command and all that it started.
type Process struct {
	pid     int
	pipe    *os.File
	output  outputTail
	drained chan struct{} // closed when the output has ended
	exited  chan struct{}
	err     error // set before exited is closed
	stop    sync.Once
}

// Start runs command through the shell, in a process group of its own, which
// the terminal's Ctrl-C does not reach: the caller must call Stop.
func Start(command string) (*Process, error) {
	if strings.TrimSpace(command) == "" {
		return nil, errors.New("cannot launch the server: the command is empty; give the command line that starts it")
	}
	// With a pipe of our own, Wait returns when the shell exits, whatever
	// children it leaves behind.
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("cannot launch the server: %w", err)
	}
	defer writer.Close()
	cmd := shell(command)
	cmd.Stdout = writer
	cmd.Stderr = writer
	if err := cmd.Start(); err != nil {
		_ = reader.Close()
		return nil, fmt.Errorf("cannot launch the server: %w", err)
	}
	p := &Process{
		pid: cmd.Process.Pid, pipe: reader,
		drained: make(chan struct{}), exited: make(chan struct{}),
	}
	go func() {
		_, _ = io.Copy(&p.output, reader) // fails only when Stop closes the pipe
		close(p.drained)
	}()
	go func() {
		p.err = cmd.Wait()
		waitFor(p.drained, outputGrace)
		close(p.exited)
	}()
	return p, nil
}

// Exited is closed when the shell has exited and Tail holds the end of its output. A
// command that puts the server in the background exits at once, with no error.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Err says how the shell exited. It is nil for status 0, and until Exited.
func (p *Process) Err() error {
	select {
	case <-p.exited:
		return p.err
	default:
		return nil
	}
}

// Tail returns the last lines of the command's output, fit for a terminal.
func (p *Process) Tail(lines int) string { return p.output.last(lines) }

// Stop asks the command and its children to end, kills those that have not
// after ten seconds, and returns when they are gone. It may be called again,
// also from another goroutine.
func (p *Process) Stop() {
	p.stop.Do(func() {
		endGroup(p.pid, stopGrace)
		waitFor(p.exited, stopGrace)
		waitFor(p.drained, outputGrace)
		_ = p.pipe.Close()
		waitFor(p.drained, outputGrace)
	})
}

func waitFor(done <-chan struct{}, limit time.Duration) {
	select {
	case <-done:
	case <-time.After(limit):
	}
}
