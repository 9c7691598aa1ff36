// Command bench measures tokrec beside Prometheus, VictoriaMetrics and a Python
// cron script, and prints a Markdown table. Run it inside the checkout:
//
//	go run ./internal/cmd/bench [-only tick,query] [-runs 21] [-dir FOLDER] [-tick-days 60]
//
// It fails if an answer is wrong, but not if a target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// group is some rows of the table that share their runs.
type group struct {
	name    string
	measure func(*bench) ([]row, error)
}

func groups() []group {
	return []group{
		{"tick", (*bench).tick},
		{"import", (*bench).imports},
		{"query", (*bench).queries},
		{"decade", (*bench).onTenYears},
		{"size", (*bench).importedSize},
		{"replay", (*bench).replayedSize},
		{"busy", (*bench).busySize},
		{"crowd", (*bench).crowd},
	}
}

func groupNames() (names []string) {
	for _, g := range groups() {
		names = append(names, g.name)
	}
	return names
}

type options struct {
	only, dir      string
	runs, tickDays int
}

func main() {
	meterIfAsked()
	var o options
	flag.StringVar(&o.only, "only", strings.Join(groupNames(), ","), "the `groups` of rows to measure")
	flag.IntVar(&o.runs, "runs", 21, "runs of each command; those that take seconds get 3 at most")
	flag.StringVar(&o.dir, "dir", "", "keep the generated data (about 2.5 GB) in this `folder`, and use what is there")
	flag.IntVar(&o.tickDays, "tick-days", 60, "the days that replay and busy record tick by tick; from fewer than 365, the year is extrapolated")
	flag.Parse()
	log.SetFlags(log.Ltime)
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	chosen, err := choose(o.only)
	if err != nil {
		return err
	}
	if o.runs < 1 || o.tickDays < 1 {
		return errors.New("-runs and -tick-days must be 1 at least")
	}
	if o.dir == "" {
		if o.dir, err = os.MkdirTemp("", "tokrec-bench-"); err != nil {
			return err
		}
		defer os.RemoveAll(o.dir)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b, err := newBench(ctx, o)
	if err != nil {
		return err
	}
	var rows []row
	var failures error
	for _, g := range chosen {
		log.Println("measuring", g.name)
		measured, err := g.measure(b)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", g.name, err))
			continue
		}
		rows = append(rows, measured...)
	}
	fmt.Print(markdown(rows), "\n", b.conditions())
	return failures
}

func choose(only string) ([]group, error) {
	names := strings.Split(only, ",")
	for _, name := range names {
		if !slices.Contains(groupNames(), name) {
			return nil, fmt.Errorf("-only: there is no group %q; choose from %s", name, strings.Join(groupNames(), ", "))
		}
	}
	return slices.DeleteFunc(groups(), func(g group) bool { return !slices.Contains(names, g.name) }), nil
}
