//go:build unix

package main

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/tokrec/tokrec/store"
)

var killRounds = flag.Int("kill-rounds", 1, "multiplies the number of kills in the TestKilled tests")

// killer sends SIGKILL at random moments of a command's life.
type killer struct {
	*rig
	random *rand.Rand
	// lifetime follows how long the command takes, which depends on the machine's load.
	lifetime time.Duration
	// kills counts those that found it running, and midWrite those after which the file had changed.
	kills, midWrite int
}

func newKiller(t *testing.T) *killer {
	k := &killer{rig: newRig(t), random: rand.New(rand.NewPCG(9, 9)), lifetime: 20 * time.Millisecond}
	t.Cleanup(func() { t.Logf("%d kills, %d of them after the file had begun to change", k.kills, k.midWrite) })
	return k
}

func (k *killer) kill(args ...string) {
	before, _ := os.ReadFile(k.db)
	cmd := k.command(args...)
	k.must(cmd.Start())
	// The writing comes last, so late moments are the likelier.
	time.Sleep(time.Duration(max(k.random.Float64(), k.random.Float64()) * float64(k.lifetime)))
	_ = cmd.Process.Kill()
	if err := cmd.Wait(); cmd.ProcessState.Exited() {
		k.must(err)
		k.lifetime -= k.lifetime / 5
		return
	}
	k.kills, k.lifetime = k.kills+1, k.lifetime+k.lifetime/10
	if after, _ := os.ReadFile(k.db); !bytes.Equal(before, after) {
		k.midWrite++
	}
}

func TestKilledTick(t *testing.T) {
	t.Parallel()
	k := newKiller(t)
	k.tick()
	// The 2,048th interval seals a block, which is a second transaction to be killed in.
	k.must(editTarget(t.Context(), store.DB{Path: k.db}, "brain", func(tx *store.Tx, target *store.Target) error {
		idle := store.Interval{Model: "m", StartMs: target.Live.LastReadingMs, EndMs: target.Live.LastReadingMs}
		return tx.Save(target, store.Batch{Intervals: slices.Repeat([]store.Interval{idle}, 2044)})
	}))
	nearlyRipe := k.readDB()
	for round := 0; k.kills < 120**killRounds; round++ {
		if round%3 == 0 {
			k.must(os.WriteFile(k.db, nearlyRipe, 0o600))
		}
		k.serve()
		k.kill(k.tickArgs()...)
		k.serve()
		k.tick()
		k.wantExact()
		if k.wantNoStrayFiles(); round%3 == 2 {
			k.run("db", "check")
		}
	}
}

func TestKilledFirstTick(t *testing.T) {
	t.Parallel()
	for k := newKiller(t); k.kills < 40**killRounds; {
		k.kill(k.tickArgs()...)
		k.tick()
		k.wantExact()
		k.wantNoStrayFiles()
		k.must(os.Remove(k.db))
	}
}

func TestKilledImport(t *testing.T) {
	t.Parallel()
	k := newKiller(t)
	history := k.writeHistory(12)
	k.tick()
	for round := 0; k.kills < 40**killRounds; round++ {
		prefix := fmt.Sprint(round, "/")
		k.kill("import", "--prefix", prefix, "history.jsonl")
		k.serve()
		k.tick()
		got := k.usage("--target", "brain", "--target", prefix+"model0")
		whole := counts{k.served.Prompt + history.Prompt, k.served.Generation + history.Generation, k.served.Requests + history.Requests}
		if got != k.served && got != whole {
			t.Fatalf("usage is %+v, want %+v or with the import %+v", got, k.served, whole)
		}
	}
	k.run("import", "history.jsonl")
	if got := k.usage("--target", "model0"); got != history {
		t.Errorf("imported %+v, want %+v", got, history)
	}
	k.run("db", "check")
	k.wantNoStrayFiles()
}

func TestKilledCompaction(t *testing.T) {
	t.Parallel()
	k := newKiller(t)
	history := k.writeHistory(12)
	k.run("import", "history.jsonl")
	for k.tick(); k.kills < 15**killRounds; {
		k.serve()
		k.kill("db", "compact")
		k.tick()
		k.wantNoStrayFiles()
	}
	if k.wantExact(); k.usage("--target", "model0") != history {
		t.Error("the imported history has changed")
	}
}
