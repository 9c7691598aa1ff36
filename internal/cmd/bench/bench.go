package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tokrec/tokrec/internal/testutil/peers"
)

//go:embed script.py
var script []byte

// bench is one run of the benchmark. What tokrec writes lies in a folder that
// each run makes afresh; the rest of dir is input, and is used again.
type bench struct {
	options
	ctx    context.Context
	python string
	// started counts the commands, so that each has an output file of its own.
	started atomic.Int64
	// commandsTable is the Markdown of the group "commands", once that has run.
	commandsTable string
}

func newBench(ctx context.Context, o options) (_ *bench, err error) {
	b := &bench{options: o, ctx: ctx}
	b.dir, err = filepath.Abs(filepath.Join(o.dir, historyEnd().Format(time.DateOnly)))
	if err != nil {
		return nil, err
	}
	// The python3 on PATH can be a wrapper that takes longer than the script.
	b.python, err = b.output("python3", "-c", "import sys; print(sys.executable)")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.RemoveAll(b.path("")), os.MkdirAll(b.path(""), 0o700), os.WriteFile(b.path("script.py"), script, 0o600)); err != nil {
		return nil, err
	}
	// What is measured is always a copy, as an installed binary is. The file that the
	// linker wrote takes about a millisecond longer to run.
	if o.binary != "" {
		return b, copyFile(o.binary, b.path("tokrec"))
	}
	log.Println("building tokrec")
	root, err := b.output("go", "list", "-m", "-f", "{{.Dir}}")
	if err != nil {
		return nil, err
	}
	if err := b.build(root, b.path("built")); err != nil {
		return nil, err
	}
	return b, copyFile(b.path("built"), b.path("tokrec"))
}

func copyFile(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o700)
}

// onCopy makes a job that changes its ledger start from a new copy of db at each run.
func (b *bench) onCopy(db string, args ...string) *job {
	j := b.tokrec(b.path("copy.db"), args...)
	j.prepare = func() error { return copyFile(db, b.path("copy.db")) }
	return j
}

// scaled returns the size to use for an input: its full size, unless -shrink is given.
func (b *bench) scaled(size int) int { return max(size/b.shrink, 1) }

func (b *bench) yearDays() int   { return b.scaled(yearDays) }
func (b *bench) decadeDays() int { return 10 * b.yearDays() }

// path names a file of this run.
func (b *bench) path(name string) string { return filepath.Join(b.dir, "tokrec-bench-run", name) }

func (b *bench) tokrec(db string, args ...string) *job {
	return &job{args: slices.Concat([]string{b.path("tokrec")}, args, []string{"--db", db})}
}

func (b *bench) script(args ...string) *job {
	return &job{args: append([]string{b.python, "-I", b.path("script.py")}, args...)}
}

func (b *bench) output(program string, args ...string) (string, error) {
	out, err := exec.CommandContext(b.ctx, program, args...).Output()
	if err != nil {
		return "", fmt.Errorf("cannot run %s: %w", program, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// conditions lists the method, the versions and the machine.
func (b *bench) conditions() string {
	version := func(program string, args ...string) string {
		out, err := b.output(program, args...)
		if err != nil {
			return filepath.Base(program) + " of unknown version"
		}
		return regexp.MustCompile(`^[^(\n]*[^(\n ]`).FindString(out)
	}
	versions := []string{
		version(b.path("tokrec"), "--version"), runtime.Version(),
		peers.Prometheus.Version(b.ctx), peers.VictoriaMetrics.Version(b.ctx), "DuckDB " + version("duckdb", "--version"),
		version(b.python, "--version"), version("curl", "--version"),
	}
	machine := fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	cpus, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if name := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(cpus); name != nil {
		machine += " of " + string(name[1])
	}
	text := fmt.Sprintf("- Method: medians of %d whole-process runs taken in turn after a warm-up, or of %d where two quick commands of tokrec's are compared. "+
		"Work that takes seconds gets up to %d runs, and no further one after %v. Memory is the peak resident size. "+
		"A query of Prometheus or VictoriaMetrics is curl against a running server with its result cache off.\n"+
		"- Versions: %s.\n- Machine: %s.\n- Seed: %d.\n", b.runs, closeRunsFactor*b.runs, min(b.runs, maxSlowRuns), slowRunsBudget, strings.Join(versions, "; "), machine, b.seed)
	if b.shrink > 1 {
		text += fmt.Sprintf("- **Every input was %d times smaller than its row says.**\n", b.shrink)
	}
	return text
}
