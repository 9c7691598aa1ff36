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
}

func newBench(ctx context.Context, o options) (_ *bench, err error) {
	b := &bench{options: o, ctx: ctx}
	if b.dir, err = filepath.Abs(o.dir); err != nil {
		return nil, err
	}
	// The python3 on PATH can be a wrapper that takes longer than the script.
	if b.python, err = b.output("python3", "-c", "import sys; print(sys.executable)"); err != nil {
		return nil, err
	}
	if err := errors.Join(os.RemoveAll(b.path("")), os.MkdirAll(b.path(""), 0o700), os.WriteFile(b.path("script.py"), script, 0o600)); err != nil {
		return nil, err
	}
	log.Println("building tokrec")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", b.path("tokrec"), "github.com/tokrec/tokrec/cmd/tokrec")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("cannot build tokrec: %w; run this inside the checkout\n%s", err, out)
	}
	return b, nil
}

// path names a file of this run.
func (b *bench) path(name string) string { return filepath.Join(b.dir, "tokrec-bench-run", name) }

func (b *bench) slowRuns() int { return min(b.runs, 3) }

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
		peers.Prometheus.Version(b.ctx), peers.VictoriaMetrics.Version(b.ctx), version(b.python, "--version"), version("curl", "--version"),
	}
	machine := fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	cpus, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if name := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(cpus); name != nil {
		machine += " of " + string(name[1])
	}
	return fmt.Sprintf("- Method: medians of %d whole-process runs taken in turn after a warm-up, or of %d for imports and hung targets. "+
		"Memory is the peak resident size. A peer's query is curl against a running server with its result cache off.\n"+
		"- Versions: %s.\n- Machine: %s.\n", b.runs, b.slowRuns(), strings.Join(versions, "; "), machine)
}
