// Package cron schedules tokrec's ticks in the user's crontab or as a systemd
// user timer. There is one entry for each database.
package cron

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tokrec/tokrec/internal/plain"
)

// Job is a scheduled "tokrec record --quiet". Its paths are absolute.
type Job struct {
	Program  string
	Database string
	// Config is empty for the default config file.
	Config string
	// Targets is empty for all configured targets.
	Targets []string
	// Every is zero in a found job whose schedule was edited into one that is no plain interval.
	Every time.Duration
	Probe bool
	// Log is the --log of a job with one target, or empty.
	Log string
}

// Scheduler keeps jobs, each known by the path of its database.
type Scheduler interface {
	// Render returns the text that Install would write. It touches nothing, and
	// fails only for a job that this scheduler cannot run as given.
	Render(job Job) (string, error)
	// Install adds the job or replaces the database's earlier one.
	Install(ctx context.Context, job Job) error
	// Find returns the database's job, with any edits by hand. One that is
	// commented out or disabled is not found.
	Find(ctx context.Context, database string) (Job, bool, error)
	// Remove deletes the database's job and reports whether there was one.
	Remove(ctx context.Context, database string) (bool, error)
}

// arguments returns the job's command line, if it can be written on one line of a file.
func (j Job) arguments() ([]string, error) {
	args := []string{j.Program, "record", "--quiet", "--db", j.Database}
	paths := []string{j.Program, j.Database}
	if j.Config != "" {
		args = append(args, "--config", j.Config)
		paths = append(paths, j.Config)
	}
	if j.Probe {
		args = append(args, "--probe")
	}
	if j.Log != "" {
		args = append(args, "--log", j.Log)
	}
	if slices.ContainsFunc(j.Targets, isFlag) {
		args = append(args, "--")
	}
	args = append(args, j.Targets...)

	for _, p := range paths {
		if !path.IsAbs(p) {
			return nil, fmt.Errorf("cannot schedule %q: a scheduled job runs in another folder; give a path that starts with /", p)
		}
	}
	for _, arg := range args {
		if plain.Text(arg) != arg || strings.ContainsFunc(arg, isNoncharacter) {
			return nil, fmt.Errorf("cannot schedule %q: it has a control character or is not UTF-8; rename it", arg)
		}
	}
	return args, nil
}

func isFlag(arg string) bool { return strings.HasPrefix(arg, "-") }

func takesValue(flag string) bool {
	return slices.Contains([]string{"--db", "--config", "--log", "--lock-wait", "--timeout", "--every", "--at"}, flag)
}

// isNoncharacter matches the code points that systemd refuses as not UTF-8.
func isNoncharacter(r rune) bool { return unicode.Is(unicode.Noncharacter_Code_Point, r) }

// parseArguments undoes arguments. It allows for what users add by hand: other
// flags, and a wrapper such as nice in front.
func parseArguments(args []string) (job Job, ok bool) {
	start := slices.Index(args, "record")
	if start < 1 {
		return Job{}, false
	}
	job.Program = args[start-1]
	for i := start + 1; i < len(args); i++ {
		flag, value, hasValue := strings.Cut(args[i], "=")
		if !hasValue && takesValue(flag) && i+1 < len(args) {
			i++
			value = args[i]
		}
		switch {
		case flag == "--":
			job.Targets = append(job.Targets, args[i+1:]...)
			return job, true
		case flag == "--db":
			job.Database = value
		case flag == "--config":
			job.Config = value
		case flag == "--log":
			job.Log = value
		case flag == "--probe":
			job.Probe = value != "false"
		case !isFlag(flag):
			job.Targets = append(job.Targets, args[i])
		}
	}
	return job, true
}

// isBare reports whether arg needs no quotes, in a crontab or in a unit.
func isBare(arg string) bool {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-:=@+,"
	return arg != "" && strings.Trim(arg, safe) == ""
}

// run returns the program's output also when it fails. The error then quotes its standard error.
func run(ctx context.Context, input, program string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C") // error messages are matched in English
	cmd.Stdin = strings.NewReader(input)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	if message := plain.Excerpt(stderr.String()); err != nil && message != "" {
		err = fmt.Errorf("%s (%w)", message, err)
	}
	return stdout.String(), err
}
