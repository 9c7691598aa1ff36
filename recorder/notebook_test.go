package recorder_test

import (
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// fataler is what testing.T and rapid.T share.
type fataler interface {
	Helper()
	Fatalf(format string, values ...any)
}

// notebook is a real ledger on a simulated clock.
type notebook struct {
	recorder.Recorder
	t     fataler
	clock *sim.Clock
}

// newNotebook reaches servers through transport, or over the network if that is nil.
func newNotebook(t fataler, folder string, transport http.RoundTripper) *notebook {
	clock := sim.NewClock(time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC))
	db := store.DB{Path: filepath.Join(folder, "test.db"), Scratch: true}
	return &notebook{recorder.Recorder{DB: db, Now: clock.Now, Transport: transport}, t, clock}
}

func (n *notebook) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatalf("%v", err)
	}
}

// tick records five minutes after the last one, and returns the first target's outcome.
func (n *notebook) tick(targets ...recorder.Target) recorder.Outcome {
	n.t.Helper()
	n.clock.Advance(5 * time.Minute)
	outcomes, err := n.Record(context.Background(), targets...)
	if err != nil {
		n.t.Fatalf("record: %v", err)
	}
	for _, o := range outcomes {
		if o.Err != nil {
			n.t.Fatalf("record %s: %v", o.Target, o.Err)
		}
	}
	return outcomes[0]
}

// usage reports on all history, whatever its stamps.
func (n *notebook) usage(targets ...string) *query.Report[query.UsageRow] {
	n.t.Helper()
	now := n.clock.Now()
	report, err := query.Usage(context.Background(), n.DB, query.Request{Now: now, Until: now.AddDate(20, 0, 0), Targets: targets})
	if err != nil {
		n.t.Fatalf("query: %v", err)
	}
	return report
}

// total returns the usage of all history. Unknown reads as zero.
func (n *notebook) total(targets ...string) sim.Counters {
	n.t.Helper()
	if row := n.usage(targets...).Total; row != nil {
		return asCounters(row.PromptTokens, row.CachedTokens, row.GenerationTokens, row.Requests)
	}
	return sim.Counters{}
}

func (n *notebook) hasEvent(target string, kind store.EventKind) bool {
	n.t.Helper()
	report, err := query.Events(context.Background(), n.DB, query.Request{Now: n.clock.Now(), Targets: []string{target}})
	if err != nil {
		n.t.Fatalf("query: %v", err)
	}
	return slices.ContainsFunc(report.Rows, func(row query.EventRow) bool { return row.Kind == kind })
}

// opening returns the sum of the opening balances.
func (n *notebook) opening(targets ...string) (sum sim.Counters) {
	n.t.Helper()
	for _, o := range n.usage(targets...).Opening {
		sum = sum.Plus(asCounters(o.PromptTokens, o.CachedTokens, o.GenerationTokens, o.Requests))
	}
	return sum
}

func asCounters(prompt, cached, generation, requests *int64) sim.Counters {
	orZero := func(n *int64) int64 {
		if n == nil {
			return 0
		}
		return *n
	}
	return sim.Counters{Prompt: orZero(prompt), Cached: orZero(cached), Generation: orZero(generation), Requests: orZero(requests)}
}
