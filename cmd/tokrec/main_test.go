package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain puts tokrec on PATH, with stand-ins that hide the real crontab and systemctl.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"tokrec": mainWithClock, "crontab": fakeCrontab, "systemctl": func() {}})
}

// mainWithClock is main, but with the clock stopped at $TOKREC_TEST_NOW if that is set.
func mainWithClock() {
	now, err := time.Parse(time.RFC3339, os.Getenv("TOKREC_TEST_NOW"))
	if err != nil {
		main()
	}
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, now: func() time.Time { return now }}
	os.Exit(a.exitStatus(a.run(os.Args[1:])))
}

// fakeCrontab keeps the table in $HOME/crontab.
func fakeCrontab() {
	path := filepath.Join(os.Getenv("HOME"), "crontab")
	table, err := os.ReadFile(path)
	switch {
	case os.Args[1] != "-l":
		if table, err = io.ReadAll(os.Stdin); err == nil {
			err = os.WriteFile(path, table, 0o600)
		}
	case errors.Is(err, os.ErrNotExist):
		err = errors.New("no crontab for user")
	default:
		fmt.Print(string(table))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// sandbox runs tokrec as a process, with a folder of its own as its home and working folder.
type sandbox struct {
	t testing.TB
	// db is where its database is by default.
	dir, db string
	env     []string
	// ahead is how far its clock has been set ahead.
	ahead time.Duration
}

func newSandbox(t testing.TB) *sandbox {
	dir := t.TempDir()
	db := filepath.Join(dir, "test.db")
	return &sandbox{t: t, dir: dir, db: db, env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TOKREC_DB=" + db, "TZ=UTC", "LANG=C.UTF-8",
		"TOKREC_PROC=" + filepath.Join(dir, "proc"), // so that setup never sees the machine's processes
	}}
}

func (s *sandbox) command(args ...string) *exec.Cmd {
	cmd := exec.Command("tokrec", args...)
	cmd.Dir = s.dir
	cmd.Env = s.env
	return cmd
}

// killAfter starts tokrec, kills it when wait returns, and reports whether it was still running then.
// A command that ends first must have succeeded. Its end shows to wait as a value in ended.
func (s *sandbox) killAfter(wait func(ended <-chan error), args ...string) bool {
	s.t.Helper()
	cmd := s.command(args...)
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	wait(ended)
	_ = cmd.Process.Kill()
	err := <-ended
	if err != nil && cmd.ProcessState.Exited() {
		s.t.Fatalf("tokrec %v failed by itself: %v", args, err)
	}
	return !cmd.ProcessState.Exited()
}

type result struct {
	stdout, stderr string
	status         int
}

func (s *sandbox) try(args ...string) result {
	var stdout, stderr bytes.Buffer
	cmd := s.command(args...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return result{stderr: err.Error(), status: -1}
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// run returns the output of a command that must succeed.
func (s *sandbox) run(args ...string) string {
	s.t.Helper()
	r := s.try(args...)
	if r.status != 0 {
		s.t.Fatalf("tokrec %q: status %d\n%s%s", args, r.status, r.stdout, r.stderr)
	}
	return r.stdout
}

// write makes a file in the sandbox and returns its path.
func (s *sandbox) write(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// counts are a usage row's. Unknown reads as zero.
type counts struct {
	Prompt     int64 `json:"prompt_tokens"`
	Generation int64 `json:"generation_tokens"`
	Requests   int64 `json:"requests"`
}

// usage returns the total of `tokrec query usage --since all`, with further flags.
func (s *sandbox) usage(flags ...string) counts {
	s.t.Helper()
	var report struct{ Total counts }
	out := s.run(append([]string{"query", "usage", "--since", "all", "--format", "json"}, flags...)...)
	if err := json.Unmarshal([]byte(out), &report); err != nil {
		s.t.Fatalf("%v in %s", err, out)
	}
	return report.Total
}

func wantMatches(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Errorf("no %s in:\n%s", pattern, output)
		}
	}
}
