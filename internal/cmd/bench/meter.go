package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

// cost is what a process took.
type cost struct {
	Wall, CPU time.Duration
	PeakBytes int64
}

// job is a command to measure.
type job struct {
	args []string
	// env has variables beyond those of every job.
	env []string
	// prepare, if set, runs before each run, and check after it with its standard output.
	prepare func() error
	check   func(output []byte) error
	costs   []cost
}

// median takes each figure's median by itself: the upper of an even number.
func (j *job) median() cost {
	middle := func(figure func(cost) int64) int64 {
		var values []int64
		for _, c := range j.costs {
			values = append(values, figure(c))
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	return cost{
		Wall:      time.Duration(middle(func(c cost) int64 { return int64(c.Wall) })),
		CPU:       time.Duration(middle(func(c cost) int64 { return int64(c.CPU) })),
		PeakBytes: middle(func(c cost) int64 { return c.PeakBytes }),
	}
}

// race runs the jobs in turn, so that a change in the machine's speed meets them all alike.
func (b *bench) race(runs int, jobs ...*job) error {
	for range runs {
		for _, j := range jobs {
			if err := b.runOnce(j); err != nil {
				return fmt.Errorf("%.200s: %w", fmt.Sprint(j.args), err)
			}
		}
	}
	return nil
}

// raceWarm is race after one round that does not count.
func (b *bench) raceWarm(runs int, jobs ...*job) error {
	if err := b.race(1, jobs...); err != nil {
		return err
	}
	for _, j := range jobs {
		j.costs = nil
	}
	return b.race(runs, jobs...)
}

// closeRunsFactor multiplies the runs of commands whose times differ by less than one run does from the next.
const closeRunsFactor = 5

// raceClose is raceWarm for commands of a few milliseconds that are compared with each other.
func (b *bench) raceClose(jobs ...*job) error { return b.raceWarm(closeRunsFactor*b.runs, jobs...) }

// The limits on repeating work that takes seconds, which keep the whole benchmark to minutes.
const (
	maxSlowRuns    = 3
	slowRunsBudget = 15 * time.Second
)

// raceSlow is race for jobs that take seconds, and so need no warm-up.
func (b *bench) raceSlow(jobs ...*job) error {
	deadline := time.Now().Add(slowRunsBudget)
	for range min(b.runs, maxSlowRuns) {
		if err := b.race(1, jobs...); err != nil || time.Now().After(deadline) {
			return err
		}
	}
	return nil
}

// meterFlag makes this program the meter of one command: PROGRAM -meter OUTPUT COMMAND...
//
// Linux counts the peak memory of the process that starts a command as the
// command's own. The benchmark's is large, so a fresh, small copy does the starting.
// That leaves a floor of about 9 MiB, which is less than anything measured here.
const meterFlag = "-meter"

func (b *bench) runOnce(j *job) error {
	if j.prepare != nil {
		if err := j.prepare(); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	outputPath := b.path(fmt.Sprint("output-", b.started.Add(1)))
	defer os.Remove(outputPath)
	var stderr bytes.Buffer
	cmd := exec.CommandContext(b.ctx, self, append([]string{meterFlag, outputPath}, j.args...)...)
	// No config, database or proxy of the user's takes part.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.path(""), "TZ=UTC", "LANG=C.UTF-8"}
	cmd.Env = append(cmd.Env, j.env...)
	cmd.Stderr = &stderr
	report, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, stderr.Bytes())
	}
	var c cost
	if err := json.Unmarshal(report, &c); err != nil {
		return err
	}
	j.costs = append(j.costs, c)
	output, err := os.ReadFile(outputPath)
	if err != nil || j.check == nil {
		return err
	}
	return j.check(output)
}

// meterIfAsked does not return if this process is a meter.
func meterIfAsked() {
	if len(os.Args) < 4 || os.Args[1] != meterFlag {
		return
	}
	if err := meter(os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func meter(outputPath string, args []string) error {
	output, err := os.Create(outputPath)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout = output
	cmd.Stderr = os.Stderr
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return err
	}
	state := cmd.ProcessState
	return json.NewEncoder(os.Stdout).Encode(cost{time.Since(began), state.UserTime() + state.SystemTime(), peakBytes(state)})
}
