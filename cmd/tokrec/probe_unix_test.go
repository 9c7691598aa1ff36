//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/testutil/llamatest"
)

// startProbing returns once an endless `tokrec probe` has printed its first timed run.
func startProbing(t *testing.T, s *sandbox, args ...string) (cmd *exec.Cmd, stdout io.ReadCloser, stderr *strings.Builder) {
	t.Helper()
	cmd = s.command(append([]string{"probe", "--runs=1000000", "--warmup=0", "--max-tokens=4"}, args...)...)
	stderr = new(strings.Builder)
	cmd.Stderr = stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Signal(syscall.SIGTERM) }) // fails if it has exited
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "1 ") {
			return cmd, stdout, stderr
		}
	}
	t.Fatalf("no run was printed: %v\n%s", cmd.Wait(), stderr)
	return nil, nil, nil
}

// launchFlags has llama-server be a child of the launched shell.
func launchFlags(t *testing.T, s *sandbox) (address, launch string) {
	binary := llamatest.Binary(t)
	port := llamatest.FreePort(t)
	llamatest.WriteModel(t, filepath.Join(s.dir, "tiny.gguf"), false)
	return fmt.Sprint("127.0.0.1:", port),
		fmt.Sprintf("--launch='%s' -m tiny.gguf --host 127.0.0.1 --port %d -t 1 --offline; exit", binary, port)
}

func wantLaunchUndone(t *testing.T, s *sandbox, address string) {
	t.Helper()
	if place, err := endpoint.Parse(address); err != nil || place.IsListening(t.Context()) {
		t.Error("the server still runs")
	}
	if _, err := os.Stat(s.db); err == nil {
		t.Error("--launch made a database")
	}
}

func TestLlamaIsLaunchedProbedAndStopped(t *testing.T) {
	s := newSandbox(t)
	address, launch := launchFlags(t, s)
	out := s.run("probe", address, launch, "--runs=2", "--format=metric")
	wantMatches(t, out, `^METRIC ttft_ms=[\d.]+\nMETRIC tpot_ms=[\d.]+\nMETRIC latency_ms=[\d.]+$`, `success_count=2$`)
	wantLaunchUndone(t, s, address)
}

func TestLaunchedLlamaIsStoppedOnAnInterrupt(t *testing.T) {
	s := newSandbox(t)
	address, launch := launchFlags(t, s)
	cmd, stdout, stderr := startProbing(t, s, address, launch)
	for range 3 { // an impatient user
		_ = cmd.Process.Signal(os.Interrupt) // fails if it has exited
	}
	_, _ = io.Copy(io.Discard, stdout)
	if cmd.Wait() == nil {
		t.Errorf("an interrupted probe gave status 0: %s", stderr)
	}
	wantLaunchUndone(t, s, address)
}

func TestLlamaProbeSettlesWhenItsReaderLeaves(t *testing.T) {
	llama := llamatest.Start(t, llamatest.Options{})
	s := newSandbox(t)
	cmd, stdout, stderr := startProbing(t, s, llama.Address)
	stdout.Close()
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("%v: %s", cmd.ProcessState, stderr)
	}
	wantOnlyProbes(t, s, llama)
}

func TestLaunchThatFailsShowsItsOutput(t *testing.T) {
	r := newSandbox(t).try("probe", fmt.Sprint("127.0.0.1:", llamatest.FreePort(t)), "--launch=echo no such model; exit 7")
	const want = "tokrec: the server ended before it was ready: exit status 7\nThe last lines of its output:\nno such model\n"
	if r.status != 1 || r.stderr != want {
		t.Errorf("got %+v", r)
	}
}
