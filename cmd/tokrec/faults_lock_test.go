package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tokrec/tokrec/store"
)

// runInLoop runs a command over and over, until stop is called.
func (r *rig) runInLoop(copies int, args ...string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	for range copies {
		group.Go(func() {
			for ctx.Err() == nil {
				if got := r.try(args...); got.status != 0 {
					r.t.Errorf("tokrec %q: %+v", args, got)
					return
				}
			}
		})
	}
	stop = func() {
		cancel()
		group.Wait()
	}
	r.t.Cleanup(stop)
	return stop
}

func TestStalledReaderBlocksNoTick(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.writeHistory(30)
	r.run("import", "history.jsonl")
	r.tick()
	// Each prints far more than a pipe holds.
	for _, args := range [][]string{
		{"query", "usage", "--month", "2025-02", "--step", "10m"},
		{"export", "--month", "2025-02", "--step", "10m"},
		{"export", "--format", "openmetrics"},
	} {
		cmd := r.command(args...)
		out, err := cmd.StdoutPipe()
		r.must(err)
		r.must(cmd.Start())
		t.Cleanup(func() {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		})
		_, err = out.Read(make([]byte, 1))
		r.must(err)
		r.serve()
		r.tick()
	}
	r.wantExact()
}

func TestOverlappingQueriesBlockNoTick(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.writeHistory(30)
	r.run("import", "history.jsonl")
	r.tick()
	stop := r.runInLoop(6, "query", "throughput", "--month", "2025-02", "--by", "hour")
	for range 5 {
		r.serve()
		r.tick()
	}
	stop()
	r.wantExact()
}

func TestTicksGiveUpOnAHeldLock(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.tick()
	r.serve()
	db := store.DB{Path: r.db}
	giveUp := func(holder string) func(*store.Tx) error {
		return func(*store.Tx) error {
			var results [3]result
			var group sync.WaitGroup
			for i := range results {
				group.Go(func() { results[i] = r.try(r.tickArgs("--lock-wait", "100ms")...) })
			}
			group.Wait()
			for _, got := range results {
				r.wantFailure(got, r.db+" is still locked after 100ms, probably by "+holder)
			}
			return nil
		}
	}
	r.must(db.Edit(t.Context(), giveUp("another tokrec")))
	// One tick waits for the reader, and the others may give up on that tick.
	r.must(db.View(t.Context(), giveUp("")))
	r.tick()
	r.wantExact()
}

func TestDBCommandsAreSafeWhileTicksGoOn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	history := r.writeHistory(10)
	r.run("import", "history.jsonl")
	r.run("import", "history.jsonl", "--prefix", "doomed/")
	r.tick()
	stop := r.runInLoop(2, r.tickArgs()...)
	for round := range 2 {
		backup, saved := fmt.Sprint("backup", round), fmt.Sprint("saved", round)
		for _, args := range [][]string{
			{"check"}, {"backup", backup}, {"check", "--db", backup}, {"compact"}, {"salvage", saved}, {"check", "--db", saved},
			{"rewind"}, {"rename", "model0", "old"}, {"rename", "old", "model0"}, {"retire", "brain"},
			{"forget", "--before", "2025-01-01", "--yes"},
		} {
			r.serve()
			r.run(append([]string{"db", "--lock-wait", "5m"}, args...)...)
		}
		for _, copied := range []string{backup, saved} {
			// A copy is of one moment, so one more tick makes it exact.
			r.run(r.tickArgs("--db", copied)...)
			r.wantExact("--db", copied)
			r.must(os.Remove(filepath.Join(r.dir, copied)))
		}
	}
	r.run("db", "forget", "--target", "doomed/model0", "--yes")
	stop()
	r.tick()
	r.wantExact()
	r.run("db", "check")
	if got := r.usage("--target", "*model0"); got != history {
		t.Errorf("the imported history is %+v, want %+v", got, history)
	}
}
