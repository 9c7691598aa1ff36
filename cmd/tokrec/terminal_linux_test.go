package main

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/tokrec/tokrec/internal/table"
)

// runOnTerminal returns what a command writes to a new pseudo-terminal of a width.
func (s *sandbox) runOnTerminal(width uint16, env []string, args ...string) string {
	s.t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		s.t.Skip("no pseudo-terminal:", err)
	}
	defer screen.Close()
	var locked, number uint32
	size := [4]uint16{24, width}
	for request, value := range map[uintptr]unsafe.Pointer{
		syscall.TIOCSPTLCK: unsafe.Pointer(&locked), syscall.TIOCGPTN: unsafe.Pointer(&number), syscall.TIOCSWINSZ: unsafe.Pointer(&size),
	} {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, screen.Fd(), request, uintptr(value)); errno != 0 {
			s.t.Fatal(errno)
		}
	}
	terminal, err := os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		s.t.Fatal(err)
	}
	cmd := s.command(args...)
	cmd.Stdout = terminal
	cmd.Env = append(cmd.Env, env...)
	err = cmd.Start()
	terminal.Close()
	if err != nil {
		s.t.Fatal(err)
	}
	out, _ := io.ReadAll(screen) // ends with an error once the command has closed its side
	if err := cmd.Wait(); err != nil {
		s.t.Fatal(err)
	}
	return strings.ReplaceAll(string(out), "\r\n", "\n")
}

func TestQuery_SuitsTheTerminal(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	const model = `{model_name="unsloth/Meta-Llama-3.1-405B-Instruct-bnb-4bit"} `
	for at, count := range []string{"100", "900"} {
		scrape := s.write("scrape", "vllm:prompt_tokens_total"+model+count+"\nvllm:generation_tokens_total"+model+count+"\n")
		s.run("record", "brain=@"+scrape, "--at", strconv.Itoa(10-5*at)+"m")
	}
	if out := s.runOnTerminal(100, nil, "query"); !strings.Contains(out, "\x1b[36m█") {
		t.Errorf("no coloured sparkline in %q", out)
	}
	for why, out := range map[string]string{
		"in a pipe":          s.run("query"),
		"with NO_COLOR":      s.runOnTerminal(100, []string{"NO_COLOR=1"}, "query"),
		"on a dumb terminal": s.runOnTerminal(100, []string{"TERM=dumb"}, "query"),
		"in CSV":             s.runOnTerminal(100, nil, "query", "--format", "csv"),
	} {
		if strings.Contains(out, "\x1b") || !strings.Contains(out, "800") {
			t.Errorf("%s: %q", why, out)
		}
	}
	narrow := s.runOnTerminal(60, []string{"NO_COLOR=1"}, "query")
	for line := range strings.SplitSeq(narrow, "\n") {
		if table.Width(line) > 60 || !strings.Contains(narrow, "…") {
			t.Fatalf("in 60 columns:\n%s", narrow)
		}
	}
}

func TestNoFormatSendsAServersEscapesToATerminal(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.run("record", "@"+s.write("scrape", "vllm:prompt_tokens_total{model_name=\"\x1b[2Jwiped\"} 1\n"), "--at", "1m")
	for _, format := range []string{"table", "csv", "json", "markdown", "openmetrics"} {
		out := s.runOnTerminal(100, []string{"NO_COLOR=1"}, "export", "--since", "1h", "--format", format)
		if strings.Contains(out, "\x1b") || !strings.Contains(out, "wiped") {
			t.Errorf("%s: %q", format, out)
		}
	}
}
