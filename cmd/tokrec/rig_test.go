package main

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// rig is a sandbox with a server, recorded as brain, that had served nothing at its first reading.
type rig struct {
	*sandbox
	server *sim.Listener
	served counts
}

func newRig(t *testing.T) *rig {
	server, err := sim.Listen(sim.New(sim.Config{Engine: sim.VLLM, Model: "m", Now: time.Now}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	return &rig{sandbox: newSandbox(t), server: server}
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// serve has the server finish a request, each of another size.
func (r *rig) serve() {
	request := sim.Request{Prompt: 1000 + 7*r.served.Requests, Generation: 100 + r.served.Requests}
	r.server.Serve(request)
	r.served = counts{r.served.Prompt + request.Prompt, r.served.Generation + request.Generation, r.served.Requests + 1}
}

func (r *rig) tickArgs(flags ...string) []string {
	return append([]string{"record", "--strict", "--timeout", "5m", "--lock-wait", "5m", "brain=" + r.server.URL}, flags...)
}

func (r *rig) tick() {
	r.t.Helper()
	r.run(r.tickArgs()...)
}

// tickAt is a tick by a recorder whose clock shows another time.
func (r *rig) tickAt(now time.Time) {
	r.t.Helper()
	wrong := recorder.Recorder{DB: store.DB{Path: r.db, Scratch: true}, Now: func() time.Time { return now }}
	outcomes, err := wrong.Record(context.Background(), recorder.Target{Name: "brain", Address: r.server.URL})
	r.must(err)
	r.must(outcomes[0].Err)
}

func (r *rig) wantExact(flags ...string) {
	r.t.Helper()
	if got := r.usage(append(flags, "--target", "brain")...); got != r.served {
		r.t.Fatalf("usage is %+v, and the server has served %+v", got, r.served)
	}
}

// writeHistory writes history.jsonl, of one server named model0, and returns its usage.
func (r *rig) writeHistory(days int) counts {
	var lines strings.Builder
	end := time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)
	truth, err := sim.WriteSnapshots(&lines, sim.SnapshotOptions{Days: days, Servers: 1, End: end})
	r.must(err)
	r.write("history.jsonl", lines.String())
	return counts{truth["model0"].Prompt, truth["model0"].Generation, truth["model0"].Requests}
}

func (r *rig) readDB() []byte {
	raw, err := os.ReadFile(r.db)
	r.must(err)
	return raw
}

// wantFailure takes an error for a person: status 1, no stack trace, and the given words.
func (r *rig) wantFailure(got result, words ...string) {
	r.t.Helper()
	missing := slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(got.stderr, word) })
	if got.status != 1 || missing || !strings.HasPrefix(got.stderr, "tokrec: ") || strings.Contains(got.stderr, "goroutine") {
		r.t.Fatalf("want a failure with %q, got %+v", words, got)
	}
}

func (r *rig) wantNoStrayFiles() {
	r.t.Helper()
	entries, err := os.ReadDir(r.dir)
	r.must(err)
	for _, entry := range entries {
		if !slices.Contains([]string{"test.db", "test.db.lock", "test.db.gate", "history.jsonl"}, entry.Name()) {
			r.t.Fatalf("%s is left over", entry.Name())
		}
	}
}
