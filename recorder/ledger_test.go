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

// testLedger is a real ledger on a simulated clock.
type testLedger struct {
	recorder.Recorder
	t     fataler
	clock *sim.Clock
}

// newTestLedger reaches servers through transport, or over the network if that is nil.
func newTestLedger(t fataler, folder string, transport http.RoundTripper) *testLedger {
	clock := sim.NewClock(time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC))
	db := store.DB{Path: filepath.Join(folder, "test.db"), Scratch: true}
	return &testLedger{recorder.Recorder{DB: db, Now: clock.Now, Transport: transport}, t, clock}
}

func (ledger *testLedger) must(err error) {
	ledger.t.Helper()
	if err != nil {
		ledger.t.Fatalf("%v", err)
	}
}

// tick records five minutes after the last one, and returns the first target's outcome.
func (ledger *testLedger) tick(targets ...recorder.Target) recorder.Outcome {
	ledger.t.Helper()
	ledger.clock.Advance(5 * time.Minute)
	outcomes, err := ledger.Record(context.Background(), targets...)
	if err != nil {
		ledger.t.Fatalf("record: %v", err)
	}
	for _, o := range outcomes {
		if o.Err != nil {
			ledger.t.Fatalf("record %s: %v", o.Target, o.Err)
		}
	}
	return outcomes[0]
}

// usage reports on all history, whatever its timestamps.
func (ledger *testLedger) usage(targets ...string) *query.Report[query.UsageRow] {
	ledger.t.Helper()
	now := ledger.clock.Now()
	report, err := query.Usage(context.Background(), ledger.DB, query.Request{Now: now, Until: now.AddDate(20, 0, 0), Targets: targets})
	if err != nil {
		ledger.t.Fatalf("query: %v", err)
	}
	return report
}

// total returns the usage of all history. Unknown reads as zero.
func (ledger *testLedger) total(targets ...string) sim.Counters {
	ledger.t.Helper()
	if row := ledger.usage(targets...).Total; row != nil {
		return asCounters(row.PromptTokens, row.CachedTokens, row.GenerationTokens, row.Requests)
	}
	return sim.Counters{}
}

func (ledger *testLedger) hasEvent(target string, kind store.EventKind) bool {
	ledger.t.Helper()
	report, err := query.Events(context.Background(), ledger.DB, query.Request{Now: ledger.clock.Now(), Targets: []string{target}})
	if err != nil {
		ledger.t.Fatalf("query: %v", err)
	}
	return slices.ContainsFunc(report.Rows, func(row query.EventRow) bool { return row.Kind == kind })
}

// opening returns the sum of the opening balances.
func (ledger *testLedger) opening(targets ...string) (sum sim.Counters) {
	ledger.t.Helper()
	for _, o := range ledger.usage(targets...).Opening {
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
