// Command bench measures tokrec beside Prometheus, VictoriaMetrics, DuckDB and a
// Python cron script, times every command, and prints Markdown tables. Run it inside the checkout:
//
//	go run ./internal/cmd/bench [-only tick,query] [-runs 21] [-dir FOLDER] [-seed N] [-shrink 20]
//
// It fails if an answer is wrong, but not if a target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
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
		{"gateway", (*bench).gateway},
		{"log", (*bench).logs},
		{"import", (*bench).imports},
		{"prometheus", (*bench).prometheusImport},
		{"query", (*bench).queries},
		{"overview", (*bench).overview},
		{"incidents", (*bench).incidents},
		{"users", (*bench).users},
		{"size", (*bench).importedSize},
		{"memory", (*bench).flatMemory},
		{"commands", (*bench).commands},
	}
}

func groupNames() (names []string) {
	for _, g := range groups() {
		names = append(names, g.name)
	}
	return names
}

type options struct {
	only, dir, binary string
	runs, shrink      int
	seed              uint64
}

func main() {
	meterIfAsked()
	var o options
	flag.StringVar(&o.only, "only", strings.Join(groupNames(), ","), "the `groups` of rows to measure")
	flag.IntVar(&o.runs, "runs", 21, "runs of each command; those that take seconds get 1 to 3")
	flag.StringVar(&o.dir, "dir", "", "keep the generated data (several GB) in this `folder`, and use what is there")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e6), "the seed of the lab's histories; by default a fresh one")
	flag.IntVar(&o.shrink, "shrink", 1, "divide the size of every input by this, to try the benchmark itself")
	flag.StringVar(&o.binary, "binary", "", "measure this `tokrec` instead of building the checkout's")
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
	if o.runs < 1 || o.shrink < 1 {
		return errors.New("-runs and -shrink must be 1 at least")
	}
	if o.dir == "" {
		o.dir, err = os.MkdirTemp("", "tokrec-bench-")
		if err != nil {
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
	conditions := b.conditions()
	var rows []row
	var failures error
	for _, g := range chosen {
		log.Println("measuring", g.name)
		measured, err := g.measure(b)
		if ctx.Err() != nil {
			failures = errors.Join(failures, ctx.Err())
			break // the rows so far are still printed
		}
		if err != nil {
			log.Printf("%s failed: %v", g.name, err)
			failures = errors.Join(failures, fmt.Errorf("the group %s failed", g.name))
			continue
		}
		rows = append(rows, measured...)
	}
	fmt.Print(markdown(rows), "\n", b.commandsTable, "\n", conditions)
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
