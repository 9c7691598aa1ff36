//go:build unix

package main

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tokrec/tokrec/store"
)

var killRounds = flag.Int("kill-rounds", 1, "multiplies the number of kills in the TestKilled tests")

// killer sends SIGKILL to a command: in turn at a random moment, and as soon as it has begun to write.
type killer struct {
	*rig
	random *rand.Rand
	// lifetime follows how long the command takes, which depends on the machine's load.
	lifetime time.Duration
	// kills counts the tries that found the command running, and midWrite those that left a write unfinished.
	tries, kills, midWrite int
}

func newKiller(t *testing.T) *killer {
	k := &killer{rig: newRig(t), random: rand.New(rand.NewPCG(9, 9)), lifetime: 20 * time.Millisecond}
	t.Cleanup(func() { t.Logf("%d kills, %d of them in the middle of a write", k.kills, k.midWrite) })
	return k
}

// needsMore reports whether the test must go on: until it has so many kills, some of them in a write.
func (k *killer) needsMore(kills int) bool {
	const leastMidWrite = 3
	kills *= *killRounds
	if k.midWrite < leastMidWrite && k.tries > 20*kills {
		k.t.Fatalf("only %d of %d tries killed the command in the middle of a write", k.midWrite, k.tries)
	}
	return k.kills < kills || k.midWrite < leastMidWrite
}

func (k *killer) kill(args ...string) {
	// The file may not exist yet. If it does, an old time makes the first write show.
	before, _ := os.ReadFile(k.db)
	longAgo := time.Unix(1e9, 0)
	_ = os.Chtimes(k.db, longAgo, longAgo)
	isWriting := func() bool {
		info, err := os.Stat(k.db)
		return err == nil && !info.ModTime().Equal(longAgo) || k.hasDraft()
	}

	k.tries++
	atRandom := k.tries%2 == 0
	wait := func(ended <-chan error) {
		if atRandom {
			// The writing comes last, so late moments are made the likelier.
			time.Sleep(time.Duration(max(k.random.Float64(), k.random.Float64()) * float64(k.lifetime)))
			return
		}
		for len(ended) == 0 && !isWriting() {
			time.Sleep(20 * time.Microsecond)
		}
	}
	if !k.killAfter(wait, args...) {
		if atRandom {
			k.lifetime -= k.lifetime / 5
		}
		return
	}
	k.kills++
	if atRandom {
		k.lifetime += k.lifetime / 10
	}
	if k.hasDraft() || k.hasUncommittedPages(before) {
		k.midWrite++
	}
}

// hasDraft reports whether a new file is being built, or was left unfinished.
func (k *killer) hasDraft() bool {
	folder, name := filepath.Split(k.db)
	_, err := os.Stat(folder + "." + name + ".tokrec-draft")
	return err == nil
}

// hasUncommittedPages reports whether the file has changed, but not its two header pages, which commit a change.
func (k *killer) hasUncommittedPages(before []byte) bool {
	const headerBytes = 2 * 4096
	if before == nil {
		return false
	}
	after := k.readDB()
	return !bytes.Equal(before, after) && bytes.Equal(before[:headerBytes], after[:headerBytes])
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
	beforeSealing := k.readDB()
	for round := 0; k.needsMore(120); round++ {
		if round%3 == 0 {
			k.must(os.WriteFile(k.db, beforeSealing, 0o600))
		}
		k.serve()
		k.kill(k.tickArgs()...)
		k.serve()
		k.tick()
		k.wantExact()
		k.wantNoStrayFiles()
		if round%3 == 2 {
			k.run("db", "check")
		}
	}
}

func TestKilledFirstTick(t *testing.T) {
	t.Parallel()
	k := newKiller(t)
	for k.needsMore(40) {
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
	for round := 0; k.needsMore(40); round++ {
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
	k.tick()
	for k.needsMore(15) {
		k.serve()
		k.kill("db", "compact")
		k.tick()
		k.wantNoStrayFiles()
	}
	k.wantExact()
	if k.usage("--target", "model0") != history {
		t.Error("the imported history has changed")
	}
}
