package recorder_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/testutil/llamatest"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// replaceFile puts another file at a path, as editors and `mv` do.
func replaceFile(t *testing.T, path, text string) {
	t.Helper()
	appendTo(t, path+".new", text)
	if err := os.Rename(path+".new", path); err != nil {
		t.Fatal(err)
	}
}

// holdLines keeps the server's lines from the log, until the function returned is called.
func (l *loggedSim) holdLines() (flush func()) {
	var held string
	write := l.write
	l.write = func(text string) { held += text }
	return func() {
		write(held)
		held = ""
	}
}

func (l *loggedSim) expectServed(requests int64) {
	l.t.Helper()
	for range 3 {
		l.tick(l.target)
	}
	if got := l.total(); got != logged(requests) {
		l.t.Errorf("got %+v, want %+v", got, logged(requests))
	}
}

func TestLateLinesAreCredited(t *testing.T) {
	for _, ticksPerFlush := range []int{2, 3, 5, 99} {
		for name, end := range map[string]func(*loggedSim){
			"running": func(*loggedSim) {},
			"stopped": func(l *loggedSim) { l.server.Stop() },
			"restarted a tick before its lines": func(l *loggedSim) {
				l.server.Restart()
				l.write(listeningLine)
				l.tick(l.target)
			},
		} {
			t.Run(fmt.Sprint(name, ticksPerFlush), func(t *testing.T) {
				l := newLoggedSim(t)
				replaceFile(t, l.target.Log, "")
				flush := l.holdLines()
				l.write(listeningLine) // even the first line is late
				l.ticks("")
				for tick := 1; tick <= 14; tick++ {
					l.serve(1)
					if tick%ticksPerFlush == 0 {
						flush()
					}
					l.tick(l.target)
				}
				end(l)
				flush()
				l.expectServed(14)
			})
		}
	}
}

func TestLinesThatAreReadAgainAreNoUsage(t *testing.T) {
	lastLines := func(text string, count int) string {
		lines := strings.SplitAfter(text, "\n")
		return strings.Join(lines[len(lines)-count-1:], "")
	}
	for name, rewrite := range map[string]func(rotated, current string) string{
		"joined":  func(rotated, current string) string { return rotated + current },
		"edited":  func(_, current string) string { return strings.ReplaceAll(current, "(x)", "(edited)") },
		"trimmed": func(_, current string) string { return lastLines(current, 10) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLoggedSim(t)
			l.ticks("")
			l.serve(4)
			l.ticks("")
			rotated := readText(t, l.target.Log)
			replaceFile(t, l.target.Log, "")
			l.serve(4)
			l.ticks("")
			l.serve(1)
			replaceFile(t, l.target.Log, rewrite(rotated, readText(t, l.target.Log)))
			l.ticks("")
			l.serve(1)
			l.expectServed(10)
			if l.hasEvent("attic", store.Lost) {
				t.Error("lines are said to be lost")
			}
		})
	}
}

func TestOldLinesAtTheEndOfALogGiveWayToTheCounters(t *testing.T) {
	for _, start := range []string{"", listeningLine} {
		l := newLoggedSim(t)
		l.ticks("")
		l.serve(4)
		l.ticks("", "")
		l.write(start + launchLine(1) + finishLines(1) + launchLine(2) + finishLines(2))
		l.serve(1)
		l.ticks("shows old requests")
		l.serve(1)
		l.ticks("", "", "")
		l.expect(logged(5).Plus(counted(1)), 0)
	}
}

func TestAdviceNamesWhyLinesAreMissing(t *testing.T) {
	compress := func(l *loggedSim) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write([]byte(readText(t, l.target.Log)))
		_ = w.Close()
		appendTo(t, l.target.Log+".1.gz", packed.String())
	}
	for name, c := range map[string]struct {
		disturb func(*loggedSim)
		advice  string
	}{
		"create and compress": {func(l *loggedSim) {
			compress(l)
			replaceFile(t, l.target.Log, "")
			l.holdLines()
		}, "does not write to; rotate with `copytruncate`"},
		"create, and xz or olddir": {func(l *loggedSim) {
			replaceFile(t, l.target.Log, "")
			l.holdLines()
		}, "does not write to; rotate with `copytruncate`"},
		"copytruncate, and xz or olddir": {func(l *loggedSim) {
			l.serve(1)
			_ = os.Truncate(l.target.Log, 0)
		}, "`delaycompress`, without `olddir`"},
		"journald": {func(l *loggedSim) {
			l.serveUnlogged(1)
			l.write("Suppressed 5 messages from llama.service\n")
		}, "LogRateLimitIntervalSec"},
	} {
		l := newLoggedSim(t)
		l.ticks("")
		l.serve(1)
		l.ticks("")
		c.disturb(l)
		var said string
		for range 4 {
			l.serve(1)
			for _, p := range l.tick(l.target).Announced {
				said += p.Detail + "\n"
			}
		}
		if said == "" || strings.Count(said, c.advice) != strings.Count(said, "\n") {
			t.Errorf("%s: each warning should say %q:\n%s", name, c.advice, said)
		}
	}
}

func TestCachedTokensThatEmbeddingsHideAreUnknown(t *testing.T) {
	l := newLoggedSim(t)
	l.ticks("", "")
	l.write(launchLine(1) + "slot release: id  0 | task 1 | stop processing: n_tokens = 82, truncated = 0\n")
	l.ticks("", "")
	if total := l.usage().Total; *total.PromptTokens != 82 || total.CachedTokens != nil {
		t.Errorf("got %+v", total)
	}
}

func TestLostLinesAreInNoSpeed(t *testing.T) {
	l := newLoggedSim(t)
	l.ticks("")
	for range 2 {
		l.serve(1)
		l.serveUnlogged(3)
		l.tick(l.target)
	}
	l.serve(1)
	l.tick(l.target)
	l.expect(logged(3).Plus(counted(6)), 300)
	if got := l.decodeSpeed(); got < 55 || got > 56 {
		t.Errorf("%.1f tokens a second, want 10 in 180 ms", got)
	}
}

func (ledger *testLedger) decodeSpeed() float64 {
	ledger.t.Helper()
	report, err := query.Throughput(context.Background(), ledger.DB, query.Request{Now: ledger.clock.Now()})
	if err != nil || report.Total.DecodeTokensPerSecond == nil {
		ledger.t.Fatalf("no speed: %v", err)
	}
	return *report.Total.DecodeTokensPerSecond
}

// optionalMetrics returns a switch that makes the server answer as one started without --metrics.
func (l *loggedSim) optionalMetrics() *atomic.Bool {
	var lacksMetrics atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metrics" && lacksMetrics.Load() {
			w.WriteHeader(http.StatusNotImplemented)
			return
		}
		l.server.ServeHTTP(w, r)
	}))
	l.t.Cleanup(server.Close)
	l.Transport = nil
	l.target.Address = server.URL
	return &lacksMetrics
}

func TestOldLinesAreKnownByTheirTasksWithoutCounters(t *testing.T) {
	l := newLoggedSim(t)
	l.optionalMetrics().Store(true)
	l.ticks("")
	l.serve(2)
	l.ticks("", "")
	finish := l.launch()
	l.write(launchLine(1) + finishLines(1) + launchLine(2) + finishLines(2))
	finish()
	l.ticks("repeats the numbers of earlier tasks")
	l.expectServed(3)

	// The numbers begin again with a process, even one whose first line is not in the log.
	for _, start := range []string{listeningLine, "Suppressed 300 messages from llama.service\n"} {
		l.write(start)
		l.lastID = 0
		l.serve(1)
		l.expectServed(l.total().Requests + 1)
	}
}

func TestALogThatIsWrittenAgainWholeCountsOnce(t *testing.T) {
	for _, lacksMetrics := range []bool{false, true} {
		l := newLoggedSim(t)
		l.optionalMetrics().Store(lacksMetrics)
		l.ticks("")
		l.serve(3)
		l.ticks("", "")
		l.serve(1)
		l.write(strings.Repeat(readText(t, l.target.Log), 2)) // as `docker logs -f >>FILE` does at each start
		l.serve(1)
		l.ticks("", "", "")
		l.expect(logged(5), 0)
		if restarts := l.usage().Total.Restarts; restarts != 0 {
			t.Errorf("%d restarts", restarts)
		}
	}
}

func TestALogThatTwoTargetsReadIsCountedOnce(t *testing.T) {
	for _, lacksMetrics := range []bool{false, true} {
		l := newLoggedSim(t)
		l.optionalMetrics().Store(lacksMetrics)
		twin := recorder.Target{Name: "twin", Address: l.target.Address, Log: l.target.Log}
		l.optionalMetrics().Store(lacksMetrics) // the first target gets another address
		tickBoth := func() {
			l.tick(l.target)
			l.tick(twin)
		}
		tickBoth()
		for range 3 {
			l.serve(1)
			tickBoth()
		}
		if got := l.lastingProblems("twin"); !slices.Equal(got, []problem.Kind{problem.CountedElsewhere}) {
			t.Errorf("the second target has the problems %q", got)
		}
		if _, err := l.ImportLog(t.Context(), twin, nil); err == nil || !strings.Contains(err.Error(), "count twice") {
			t.Errorf("the second target's import gave %v", err)
		}
		l.server.Restart()
		l.write(listeningLine)
		l.serve(1)
		tickBoth()
		l.expect(logged(4), 0)

		// The second goes on once the first is overdue. Only counters can give what was served until then.
		l.serve(1)
		l.tick(twin)
		l.clock.Advance(2 * time.Hour)
		for range 3 {
			l.serve(1)
			l.tick(twin)
		}
		if lacksMetrics {
			l.expect(logged(7), 0)
		} else {
			l.expect(logged(7).Plus(counted(1)), 50)
		}
	}
}

func TestALogAcrossRestartsWithAndWithoutMetrics(t *testing.T) {
	l := newLoggedSim(t)
	lacksMetrics := l.optionalMetrics()
	l.ticks("")
	for range 4 {
		l.serve(1)
		lacksMetrics.Store(!lacksMetrics.Load())
		l.server.Restart()
		l.write(listeningLine)
		for range 2 {
			l.serve(1)
			l.ticks("")
		}
	}
	l.expectServed(12)
	if usage := l.usageUntilNow(); len(usage.Rows) != 1 || usage.Total.Restarts != 4 || *usage.Total.Coverage != 1 {
		t.Errorf("got %+v", usage.Rows)
	}
}

func TestLlamaLogThatRotationLeavesBehind(t *testing.T) {
	t.Parallel()
	l := startLoggedLlama(t, llamatest.Options{})
	replaceFile(t, l.server.Log, "") // as `create` leaves it, once the old file is compressed or moved
	var said string
	for range 4 {
		l.chat("", 40, 4)
		for _, p := range l.tick(l.target).Announced {
			said += p.Detail
		}
	}
	if got := l.total(); !strings.Contains(said, "copytruncate") || strings.Contains(said, "--log-file") || got.Generation != l.served.Generation {
		t.Errorf("the ledger has %+v of %+v, and the ticks said: %s", got, l.served, said)
	}
}
