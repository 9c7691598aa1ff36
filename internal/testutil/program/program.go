// Package program finds and runs the other programs that tests and benchmarks need.
package program

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

const (
	startTimeout = 3 * time.Minute
	stopGrace    = 30 * time.Second
)

// Find returns the path in an environment variable, if one is named and set, or else looks
// for a program on PATH. Without it the test is skipped, or fails if CI is "true".
func Find(t testing.TB, name, variable string) string {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv(variable), name))
	switch {
	case err == nil:
	case os.Getenv("CI") == "true" || os.Getenv(variable) != "":
		t.Fatalf("this test needs %s: %v", name, err)
	case variable != "":
		t.Skipf("this test needs %s: put it on PATH, or name it in %s", name, variable)
	default:
		t.Skipf("this test needs %s on PATH", name)
	}
	return path
}

// FreePort returns a loopback port that nothing listens on.
func FreePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// Process is a server that has been started. Its methods do nothing once it has ended.
type Process struct {
	*os.Process
	exited chan struct{}
}

// Start runs a command with its output appended to a file, and waits until askReady returns nil.
func Start(cmd *exec.Cmd, logPath string, askReady func() error) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout = log
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd.Process, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the output says more than the status
		close(p.exited)
	}()
	if err := p.waitUntil(askReady); err != nil {
		p.Stop()
		output, _ := os.ReadFile(logPath)
		return nil, fmt.Errorf("%s did not start: %w\n%s", cmd.Args[0], err, output)
	}
	return p, nil
}

func (p *Process) waitUntil(askReady func() error) error {
	deadline := time.After(startTimeout)
	for {
		err := askReady()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("it exited: %w", err)
		case <-deadline:
			return err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Stop asks the process to end, kills it if it does not, and waits until it is gone.
func (p *Process) Stop() {
	if p.Signal(syscall.SIGTERM) == nil {
		select {
		case <-p.exited:
		case <-time.After(stopGrace):
		}
	}
	p.Kill()
}

// Kill ends the process as `kill -9` does, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.Process.Kill() // fails if it has exited
	<-p.exited
}
