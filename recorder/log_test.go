package recorder_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/journaltest"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// usageUntilNow reports on the time up to the last tick.
func (ledger *testLedger) usageUntilNow() *query.Report[query.UsageRow] {
	ledger.t.Helper()
	return ledger.usageUntil(ledger.clock.Now())
}

func (ledger *testLedger) usageUntil(until time.Time) *query.Report[query.UsageRow] {
	ledger.t.Helper()
	report, err := query.Usage(context.Background(), ledger.DB, query.Request{Now: ledger.clock.Now(), Until: until})
	if err != nil {
		ledger.t.Fatalf("query: %v", err)
	}
	return report
}

// trafficSamples returns the number of samples of each latency that request records give.
func (ledger *testLedger) trafficSamples() map[string]int64 {
	ledger.t.Helper()
	report, err := query.Latency(context.Background(), ledger.DB, query.Request{Now: ledger.clock.Now(), Until: ledger.clock.Now()})
	if err != nil {
		ledger.t.Fatalf("query: %v", err)
	}
	samples := map[string]int64{"prefill": 0, "tpot": 0, "e2e": 0}
	for _, row := range report.Rows {
		if row.Source == store.FromServer {
			samples[row.Metric] += row.Count
		}
	}
	return samples
}

// loggedSim is a simulated llama.cpp whose counters omit cache hits, with the log that it would write.
type loggedSim struct {
	*testLedger
	t      *testing.T
	server *sim.Server
	target recorder.Target
	// write gets the server's lines.
	write  func(text string)
	lastID int
}

const listeningLine = "srv  main: server is listening on http://127.0.0.1:8080\n"

func newLoggedSim(t *testing.T) *loggedSim {
	network := sim.Network{}
	l := &loggedSim{testLedger: newTestLedger(t, t.TempDir(), network), t: t}
	l.server = sim.New(sim.Config{Engine: sim.LlamaCppOld, Model: "tiny", Now: l.clock.Now})
	network["llama:80"] = l.server
	l.target = recorder.Target{Name: "attic", Address: "llama:80", Log: filepath.Join(t.TempDir(), "llama.log")}
	path := l.target.Log
	l.write = func(text string) { appendTo(t, path, text) }
	l.write(listeningLine)
	return l
}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := f.WriteString(text); err != nil {
		t.Fatal(err)
	}
}

// A request of these tests has 100 prompt tokens, 60 of them cached, and 10 generated.
func launchLine(id int) string {
	return fmt.Sprintf("slot launch: id  0 | task %d | processing task\n", id)
}

func finishLines(id int) string {
	return fmt.Sprintf("slot print_timing: id  0 | task %d | \n"+
		"prompt eval time =  40.00 ms /  40 tokens (x)\n       eval time = 180.00 ms /  10 tokens (x)\n"+
		"slot release: id  0 | task %[1]d | stop processing: n_tokens = 109, truncated = 0\n", id)
}

// logged is the usage of requests that the log shows, and counted of those that only the counters do.
func logged(n int64) sim.Counters {
	return sim.Counters{Prompt: 100 * n, Cached: 60 * n, Generation: 10 * n, Requests: n}
}

func counted(n int64) sim.Counters { return sim.Counters{Prompt: 40 * n, Generation: 10 * n} }

func (l *loggedSim) serve(requests int) {
	for range requests {
		l.lastID++
		l.serveUnlogged(1)
		l.write(launchLine(l.lastID) + finishLines(l.lastID))
	}
}

func (l *loggedSim) serveUnlogged(requests int) {
	for range requests {
		l.server.Serve(sim.Request{Prompt: 100, Cached: 60, Generation: 10})
	}
}

// launch begins a request, whose prompt the counters show at once. The function returned ends it.
func (l *loggedSim) launch() (finish func()) {
	l.lastID++
	id := l.lastID
	l.server.Serve(sim.Request{Prompt: 100, Cached: 60})
	l.server.SetLoad(1, 0, 0)
	l.write(launchLine(id))
	return func() {
		l.server.Serve(sim.Request{Generation: 10})
		l.server.SetLoad(0, 0, 0)
		l.write(finishLines(id))
	}
}

// expectTicks makes a tick for each text. It expects one new warning that contains the text, or none for "".
func expectTicks(t *testing.T, ledger *testLedger, target recorder.Target, warnings ...string) {
	t.Helper()
	for i, want := range warnings {
		got := ledger.tick(target).Announced
		if want == "" && len(got) != 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0].Text(), want)) {
			t.Fatalf("tick %d warned of %+v, want %q", i+1, got, want)
		}
	}
}

func (l *loggedSim) ticks(warnings ...string) {
	l.t.Helper()
	expectTicks(l.t, l.testLedger, l.target, warnings...)
}

func (l *loggedSim) expect(want sim.Counters, estimated int64) {
	l.t.Helper()
	if got := l.total(); got != want || l.usage().Total.EstimatedTokens != estimated {
		l.t.Fatalf("got %+v with %d estimated, want %+v with %d", got, l.usage().Total.EstimatedTokens, want, estimated)
	}
}

func (ledger *testLedger) lastingProblems(name string) (kinds []problem.Kind) {
	ledger.t.Helper()
	err := ledger.DB.View(context.Background(), func(tx *store.Tx) error {
		target, err := tx.Target(name)
		if err != nil {
			return err
		}
		for _, stored := range target.Problems {
			if stored.UntilMs == 0 {
				kinds = append(kinds, stored.Kind)
			}
		}
		return nil
	})
	if err != nil {
		ledger.t.Fatalf("view: %v", err)
	}
	return kinds
}

func (l *loggedSim) expectProblems(want ...problem.Kind) {
	l.t.Helper()
	if got := l.lastingProblems("attic"); !slices.Equal(got, want) {
		l.t.Fatalf("the problems are %q, want %q", got, want)
	}
}

func (l *loggedSim) lastIntervalHasRequests() bool {
	now := l.clock.Now()
	report, err := query.Usage(context.Background(), l.DB, query.Request{Now: now, Since: now.Add(-time.Minute), Until: now})
	if err != nil {
		l.t.Fatal(err)
	}
	return report.Total.Requests != nil
}

func TestWhatALogHeldBeforeItsFirstTickIsNoUsage(t *testing.T) {
	l := newLoggedSim(t)
	l.serve(3)
	l.ticks("")
	l.serve(2)
	finish := l.launch()
	l.ticks("", "")
	l.expect(logged(2), 0)
	finish()
	l.ticks("", "")
	l.expect(logged(3), 0)
	l.expectProblems()
}

func TestALogIsReadWhileItsServerIsNot(t *testing.T) {
	for name, interrupt := range map[string]func(*sim.Server){
		"down":    (*sim.Server).Stop,
		"loading": func(s *sim.Server) { s.SetLoading(true) },
		"asleep":  func(s *sim.Server) { s.SetAsleep(true) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLoggedSim(t)
			l.ticks("")
			l.serve(2)
			interrupt(l.server)
			l.ticks("", "")
			l.expect(logged(2), 0)
			if total := l.usageUntilNow().Total; !total.Final || *total.Coverage != 1 {
				t.Errorf("final is %v, and the coverage %v", total.Final, *total.Coverage)
			}
			if name == "asleep" {
				l.server.SetAsleep(false)
			} else {
				l.server.Restart()
				l.write(listeningLine)
			}
			for range 3 {
				l.serve(1)
				l.ticks("")
			}
			l.expect(logged(5), 0)
		})
	}
}

func TestALogThatIsCreatedAfterTheFirstTick(t *testing.T) {
	l := newLoggedSim(t)
	if err := os.Remove(l.target.Log); err != nil {
		t.Fatal(err)
	}
	l.ticks("no such file")
	l.serveUnlogged(1)
	l.ticks("")
	l.expectProblems(problem.LogNotUnderstood)
	l.server.Restart()
	l.write(listeningLine)
	l.serve(2)
	l.ticks("", "", "")
	l.expect(counted(1).Plus(logged(2)), 0)
	l.expectProblems()
}

func TestLostLinesAreBookedOnce(t *testing.T) {
	l := newLoggedSim(t)
	l.ticks("")
	l.serve(1)
	l.serveUnlogged(2)
	l.ticks("")
	l.expect(logged(1), 0)
	l.ticks("100 tokens that the counters showed are missing", "", "")
	l.serve(1)
	l.ticks("", "")
	l.expect(logged(2).Plus(counted(2)), 100)
	if !l.hasEvent("attic", store.Lost) {
		t.Error("no event tells of the loss")
	}
	l.expectProblems()
}

func TestLinesThatAreLateAtTicksInARowAreNoLoss(t *testing.T) {
	l := newLoggedSim(t)
	l.ticks("")
	for id := 1; id <= 3; id++ {
		l.serveUnlogged(1)
		l.write(launchLine(id))
		l.ticks("")
		l.write(finishLines(id))
	}
	l.ticks("", "")
	l.expect(logged(3), 0)
}

func TestARequestWhoseFirstLinesAreLostCountsOnce(t *testing.T) {
	l := newLoggedSim(t)
	l.ticks("")
	finish := l.launch()
	if err := os.Truncate(l.target.Log, 0); err != nil {
		t.Fatal(err)
	}
	l.ticks("", "")
	finish()
	l.ticks("", "")
	l.expect(logged(1), 0)
}

func TestALogThatShowsNoRequestsGivesWayToTheCounters(t *testing.T) {
	l := newLoggedSim(t)
	l.ticks("")
	for _, warning := range []string{"", "shows no request", ""} {
		l.serveUnlogged(1)
		l.write("slot reworded: by a new build\n")
		l.ticks(warning)
		if l.lastIntervalHasRequests() {
			t.Error("requests are known")
		}
	}
	l.expect(counted(3), 150)
	l.expectProblems(problem.LogNotUnderstood)
	l.serve(2)
	l.ticks("", "", "")
	l.expect(counted(3).Plus(logged(2)), 150)
	l.expectProblems()
}

func TestRequestsWithNoTimingsTakeTheirTokensFromTheCounters(t *testing.T) {
	l := newLoggedSim(t)
	l.ticks("")
	l.serveUnlogged(1)
	l.write(launchLine(1) + strings.ReplaceAll(finishLines(1), "eval time", "work"))
	l.ticks("not understood", "", "")
	l.expect(counted(1).Plus(sim.Counters{Requests: 1}), 50)
}

func TestALogThatCannotBeRead(t *testing.T) {
	for failures, want := range map[int]sim.Counters{1: logged(3), 3: counted(4).Plus(logged(1))} {
		l := newLoggedSim(t)
		l.ticks("")
		folder := filepath.Dir(l.target.Log)
		for failure := range failures {
			l.serve(1)
			if err := os.Rename(folder, folder+".away"); err != nil {
				t.Fatal(err)
			}
			if failure == 1 { // one failure may pass, and is not announced
				l.ticks("no such folder")
			} else {
				l.ticks("")
			}
			if isFinal := l.usageUntilNow().Total.Final; isFinal != (failure > 0) {
				t.Errorf("after %d failures, final is %v", failure+1, isFinal)
			}
			if err := os.Rename(folder+".away", folder); err != nil {
				t.Fatal(err)
			}
		}
		for range 2 {
			l.serve(1)
			l.ticks("")
		}
		l.ticks("", "")
		if got := l.total(); got != want {
			t.Errorf("after %d failures: got %+v, want %+v", failures, got, want)
		}
		l.expectProblems()
	}
}

func TestALogThatIsMovedAwayAndBackIsNotReadAgain(t *testing.T) {
	l := newLoggedSim(t)
	l.ticks("")
	l.serve(2)
	l.ticks("")
	away := filepath.Join(t.TempDir(), "away")
	if err := os.Rename(l.target.Log, away); err != nil {
		t.Fatal(err)
	}
	l.ticks("", "no such file", "")
	if err := os.Rename(away, l.target.Log); err != nil {
		t.Fatal(err)
	}
	l.server.Restart()
	l.ticks("", "")
	l.expect(logged(2), 0)
}

func TestARestartOnAnotherPortLeavesNothingOutThatTheLogHas(t *testing.T) {
	l := newLoggedSim(t)
	l.ticks("")
	l.server.Restart()
	l.write(listeningLine)
	l.serve(1)
	l.Transport.(sim.Network)["llama:81"] = l.server
	l.target.Address = "llama:81"
	l.ticks("", "")
	l.expect(logged(1), 0)
}

func TestALogWithAnotherServersRequests(t *testing.T) {
	l := newLoggedSim(t)
	l.ticks("")
	for _, warning := range []string{"", "", "may be too high", ""} {
		l.serve(1)
		l.write(launchLine(l.lastID+1) + finishLines(l.lastID+1) + launchLine(l.lastID+2) + finishLines(l.lastID+2))
		l.lastID += 2
		l.ticks(warning)
	}
	l.expectProblems(problem.LogNotUnderstood)
}

func TestAProbeJustBeforeALogIsAdded(t *testing.T) {
	l := newLoggedSim(t)
	l.tick(recorder.Target{Name: "attic", Address: l.target.Address, Probe: true})
	l.ticks("")
	l.serve(1)
	l.ticks("", "")
	l.expect(logged(1), 0)
}

// setFormat1Cursor stores the state that the released binary left after two requests and the launch of a third,
// with the counters of some more.
func (l *loggedSim) setFormat1Cursor(prompt, generation int) {
	const cursor = `{"offset":608,"last_request":562,"hash":"61e3f4c2128427a00282af1c"}`
	err := l.DB.Edit(l.t.Context(), func(tx *store.Tx) error {
		target, err := tx.Target("attic")
		if err != nil {
			return err
		}
		target.Recorder = fmt.Appendf(nil, `{"server":{"engine":"llama.cpp","models":["tiny"],"state":"up","read_ms":%d,"attempt_ms":%[1]d,`+
			`"read_clock_ms":%[1]d,"counters":[{"field":1,"value":%d},{"field":3,"value":%d}]},"log":{"path":%q,"cursor":%s,"in_step":true}}`,
			target.Live.LastReadingMs, prompt, generation, l.target.Log, cursor)
		return tx.Save(target, store.Batch{})
	})
	if err != nil {
		l.t.Fatal(err)
	}
}

func TestUpgradeAfterALastRunWithNoLogCountsNothingTwice(t *testing.T) {
	l := newLoggedSim(t)
	l.serve(2)
	l.launch()()
	l.serve(1)
	l.tick(recorder.Target{Name: "attic", Address: l.target.Address})
	l.setFormat1Cursor(160, 40)
	l.ticks("", "")
	l.serve(1)
	l.ticks("", "")
	l.expect(logged(1), 0)
}

func TestUpgradeFromALogOfRequestsOnly(t *testing.T) {
	l := newLoggedSim(t)
	l.serve(2)
	finish := l.launch()
	l.tick(recorder.Target{Name: "attic", Address: l.target.Address})
	l.setFormat1Cursor(120, 20)
	finish()
	l.serve(1)
	l.ticks("")
	l.serve(1)
	l.ticks("", "")
	// The open request's 40 computed tokens were in the reading before the upgrade.
	l.expect(logged(3).Plus(sim.Counters{Prompt: -40}), 0)
}

func TestAFileThatIsNoLog(t *testing.T) {
	l := newLoggedSim(t)
	l.target.Log = filepath.Join(t.TempDir(), "access.log")
	appendTo(t, l.target.Log, "127.0.0.1 - POST /v1/chat/completions 200\n")
	l.ticks("is not this kind of server's")
	l.serve(2)
	l.ticks("")
	l.expect(counted(2), 0)
}

func TestAddingAndRemovingALogLosesAndDoublesNothing(t *testing.T) {
	l := newLoggedSim(t)
	withoutLog := l.target
	withoutLog.Log = ""
	if o := l.tick(withoutLog); len(o.Problems) != 1 || o.Announced != nil || !strings.Contains(o.Problems[0].Text(), "--log") {
		t.Errorf("with no log it warned of %+v", o.Problems)
	}
	l.expectProblems(problem.NeedsLog)
	l.serve(2)
	finish := l.launch()
	l.ticks("")
	finish()
	l.serve(1)
	l.ticks("", "")
	want := counted(2).Plus(logged(2))
	l.expect(want, 0)
	l.expectProblems()
	if notes := strings.Join(l.usage().Notes, "\n"); !strings.Contains(notes, "with no log") || strings.Contains(notes, "-lv 4") {
		t.Errorf("the notes should tell of the time with no log, and not ask for one:\n%s", notes)
	}

	// A `record` typed between the ticks goes on with their log.
	l.serve(1)
	finish = l.launch()
	expectTicks(t, l.testLedger, withoutLog, "")
	want = want.Plus(logged(1))
	l.expect(want, 0)

	l.clock.Advance(time.Hour)
	finish()
	l.serve(1)
	expectTicks(t, l.testLedger, withoutLog, "no longer give its log", "")
	l.expect(want.Plus(counted(2)), 40)
	l.expectProblems(problem.NeedsLog)
}

func TestALogThatOutlastsTheTimeoutGoesOnAtTheNextTick(t *testing.T) {
	l := newLoggedSim(t)
	l.target.Timeout = 50 * time.Millisecond
	l.Transport = patientTransport{l.Transport}
	l.ticks("")
	info, err := os.Stat(l.target.Log)
	if err == nil {
		err = os.Truncate(l.target.Log, info.Size()+1<<29) // a hole, which takes no disk
	}
	if err != nil {
		t.Fatal(err)
	}
	l.serve(2)
	l.ticks("could not be read to its end")
	if l.usageUntilNow().Total.Final {
		t.Error("rows are final past the cursor")
	}
	l.target.Timeout = time.Minute
	l.ticks("", "", "")
	l.expect(logged(2), 220)
	if !l.usageUntilNow().Total.Final {
		t.Error("rows are not final")
	}
}

// patientTransport ignores the timeout, so that a slow machine cannot fail a reading.
type patientTransport struct{ http.RoundTripper }

func (p patientTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return p.RoundTripper.RoundTrip(r.WithContext(context.Background()))
}

func TestUsageFromTheJournal(t *testing.T) {
	journal := journaltest.New(t)
	l := newLoggedSim(t)
	l.target.Log = "journal:llama"
	l.write = func(text string) {
		journal.Append("_SYSTEMD_UNIT=llama.service", strings.Split(strings.TrimSuffix(text, "\n"), "\n")...)
	}
	l.serve(1)
	l.ticks("")
	l.serve(2)
	l.ticks("", "")
	l.expect(logged(2), 0)
}
