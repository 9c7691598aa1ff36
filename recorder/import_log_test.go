package recorder_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/journaltest"
	"github.com/tokrec/tokrec/internal/testutil/llamatest"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
)

// expectImport imports a target's log twice, and expects some requests from the first run and none from the second.
func expectImport(t *testing.T, ledger *testLedger, target recorder.Target, requests int64) {
	t.Helper()
	for _, want := range []int64{requests, 0} {
		if got, err := ledger.ImportLog(t.Context(), target, nil); err != nil || got.Requests != want {
			t.Fatalf("imported %+v, want %d requests: %v", got, want, err)
		}
	}
}

// expectDays expects the requests of each of the last days before the ledger's clock.
func expectDays(t *testing.T, ledger *testLedger, requests ...int64) {
	t.Helper()
	today := ledger.clock.Now().Truncate(24 * time.Hour)
	for i, want := range requests {
		since := today.AddDate(0, 0, i-len(requests))
		report, err := query.Usage(t.Context(), ledger.DB, query.Request{Now: ledger.clock.Now(), Since: since, Until: since.AddDate(0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		total := report.Total
		if got := asCounters(total.PromptTokens, total.CachedTokens, total.GenerationTokens, total.Requests); got != logged(want) || total.EstimatedTokens != 0 {
			t.Errorf("day %d has %+v with %d estimated, want %+v", i+1, got, total.EstimatedTokens, logged(want))
		}
	}
}

// lateOn returns a minute before the end of one of the last days.
func lateOn(ledger *testLedger, daysAgo int) time.Time {
	return ledger.clock.Now().Truncate(24*time.Hour).AddDate(0, 0, 1-daysAgo).Add(-time.Minute)
}

func (l *loggedSim) acceptAll() error {
	_, err := l.Accept(l.t.Context(), recorder.Repair{Target: "attic", Since: time.UnixMilli(1), Until: l.clock.Now()})
	return err
}

func TestImportOfALogWithNoTimes(t *testing.T) {
	l := newLoggedSim(t)
	l.serve(3)
	finish := l.launch()
	l.ticks("")
	finish()
	l.serve(2)
	l.ticks("")
	if err := l.acceptAll(); err == nil || !strings.Contains(err.Error(), "tokrec import --log-of attic") {
		t.Errorf("accepting the opening balance gave %v", err)
	}
	if err := os.Rename(l.target.Log, l.target.Log+".1"); err != nil {
		t.Fatal(err)
	}
	l.serve(1)
	expectImport(t, l.testLedger, l.target, 3)
	l.ticks("", "")
	if err := l.acceptAll(); err != nil || len(l.usage().Opening) > 0 || len(l.usage().Rows) != 1 {
		t.Errorf("got %+v, %v", l.usage(), err)
	}
	l.expect(logged(7), 330)
}

func TestWhatALogLacksStaysAnOpeningBalance(t *testing.T) {
	for _, requests := range []int{0, 3} {
		l := newLoggedSim(t)
		l.serveUnlogged(2)
		l.serve(requests)
		l.ticks("", "")
		expectImport(t, l.testLedger, l.target, int64(requests))
		if opening := l.usage().Opening; len(opening) != 1 || *opening[0].PromptTokens != 80 || *opening[0].GenerationTokens != 20 {
			t.Fatalf("the opening balance is %+v", opening)
		}
		if err := l.acceptAll(); err != nil {
			t.Fatal(err)
		}
		l.expect(logged(int64(requests)).Plus(counted(2)), 110*int64(requests)+100)
	}
}

func TestImportOfALogThatWasAddedLater(t *testing.T) {
	for name, wrap := range map[string]func(line string, at time.Time) string{
		"no times":   func(line string, _ time.Time) string { return line },
		"Kubernetes": func(line string, at time.Time) string { return at.Format(time.RFC3339Nano) + " stderr F " + line },
		"Docker": func(line string, at time.Time) string {
			return fmt.Sprintf(`{"log":%q,"time":%q}`+"\n", line, at.Format(time.RFC3339Nano))
		},
	} {
		l := newLoggedSim(t)
		var at time.Time
		write := l.write
		l.write = func(text string) {
			for line := range strings.Lines(text) {
				write(wrap(line, at))
			}
		}
		for daysAgo := 2; daysAgo > 0; daysAgo-- {
			at = lateOn(l.testLedger, daysAgo)
			l.serve(daysAgo)
		}
		withoutLog := recorder.Target{Name: "attic", Address: l.target.Address}
		l.tick(withoutLog)
		if _, err := l.ImportLog(t.Context(), withoutLog, nil); !errors.Is(err, recorder.ErrNoLog) {
			t.Errorf("with no log: %v", err)
		}
		at = l.clock.Now().Add(time.Second)
		l.serve(4)
		l.ticks("")
		if name == "no times" {
			if _, err := l.ImportLog(t.Context(), l.target, nil); err == nil || !strings.Contains(err.Error(), "db accept") || l.acceptAll() != nil {
				t.Errorf("with no times: %v", err)
			}
			continue
		}
		expectImport(t, l.testLedger, l.target, 3)
		expectDays(t, l.testLedger, 2, 1)
		l.expect(logged(3).Plus(counted(4)), 0)
	}
}

func ollamaReply(at time.Time) string {
	return "[GIN] " + at.Format("2006/01/02 - 15:04:05") + ` | 200 | 2.5s | 127.0.0.1 | POST     "/api/chat"` + "\n"
}

func TestImportOfAWeekOfOllama(t *testing.T) {
	for _, place := range []string{"journal", "file"} {
		t.Run(place, func(t *testing.T) {
			_, ledger, target := newOllama(t, "0.33.0")
			write := func(text string, _ time.Time) { appendTo(t, target.Log, text) }
			if place == "journal" {
				journal := journaltest.New(t)
				target.Log = "journal:ollama"
				write = func(text string, at time.Time) {
					journal.Time = at
					journal.Append("_SYSTEMD_UNIT=ollama.service", strings.Split(strings.TrimSuffix(text, "\n"), "\n")...)
				}
			}
			week := []int64{3, 1, 0, 7, 2, 5, 4}
			for day, requests := range week {
				at := lateOn(ledger, len(week)-day)
				var text string
				if day == 0 {
					text = strings.ReplaceAll(ollamaLoadLines("a:1", 1), "2026-11-01T08:00:01Z", at.Format(time.RFC3339))
				}
				for id := range int(requests) {
					if day%2 == 0 {
						text += launchLine(id) + finishLines(id) + ollamaReply(at)
					} else { // the reply can be logged first
						text += launchLine(id) + ollamaReply(at) + finishLines(id)
					}
				}
				write(text+"srv  update_slots: all slots are idle\n", at)
			}
			ledger.tick(target)
			write(launchLine(9)+finishLines(9)+ollamaReply(ledger.clock.Now()), ledger.clock.Now())
			ledger.tick(target)
			expectImport(t, ledger, target, 22)
			expectDays(t, ledger, week...)
			expectModels(t, ledger, map[string]sim.Counters{"a:1": logged(23)})
		})
	}
}

func TestImportWhileNoModelIsLoaded(t *testing.T) {
	_, ledger, target := newOllama(t, "0.33.0")
	at := lateOn(ledger, 1)
	request := launchLine(1) + finishLines(1)
	// The second request's reply is not logged yet, so it has no time.
	appendTo(t, target.Log, strings.ReplaceAll(ollamaLoadLines("a:1", 1), "2026-11-01T08:00:01Z", at.Format(time.RFC3339))+request+ollamaReply(at)+request)
	ledger.tick(target)
	expectImport(t, ledger, target, 2)
	for _, lines := range []string{"", request} {
		appendTo(t, target.Log, lines+ollamaAccessLine)
		ledger.tick(target)
		expectImport(t, ledger, target, 0)
	}
	expectDays(t, ledger, 1)
	expectModels(t, ledger, map[string]sim.Counters{"a:1": logged(3)})
}

func TestATimeThatAStartScriptLoggedDatesNoRequest(t *testing.T) {
	l := newLoggedSim(t)
	for daysAgo := 5; daysAgo > 3; daysAgo-- {
		l.write(lateOn(l.testLedger, daysAgo).Format(time.RFC3339) + " starting\n" + listeningLine)
		l.server.Restart()
		l.serve(2)
	}
	l.ticks("")
	expectImport(t, l.testLedger, l.target, 4)
	l.expect(logged(4), 440)
}

func TestTheFirstReadingAfterAnImportIsNoUpgrade(t *testing.T) {
	l := newLoggedSim(t)
	l.serve(100)
	l.ticks("")
	expectImport(t, l.testLedger, l.target, 100)
	write := l.write
	l.write = func(text string) { write(strings.ReplaceAll(text, "180.00 ms", "900.00 ms")) }
	l.serve(100)
	l.ticks("")
	overview, err := query.Overview(t.Context(), l.DB, query.Request{Now: l.clock.Now()})
	var screen strings.Builder
	if err == nil {
		err = overview.WriteScreen(&screen, query.Style{Width: 80})
	}
	if err != nil || strings.Contains(screen.String(), "slower") {
		t.Errorf("%v\n%s", err, screen.String())
	}
}

func TestAnInterruptedImportOfALogGoesOn(t *testing.T) {
	const requests = 4000
	l := newLoggedSim(t)
	var text strings.Builder
	for id := range requests {
		at := l.clock.Now().Add(time.Duration(id-requests) * time.Hour).Format(time.RFC3339)
		text.WriteString(at + " " + launchLine(id) + finishLines(id))
	}
	l.write(text.String())
	l.ticks("")
	ctx, cancel := context.WithCancel(t.Context())
	_, err := l.ImportLog(ctx, l.target, func(read int64) {
		if read >= 2000 {
			cancel()
		}
	})
	stored := l.total().Requests
	if !errors.Is(err, context.Canceled) || stored == 0 || stored == requests {
		t.Fatalf("%d requests are stored: %v", stored, err)
	}
	expectImport(t, l.testLedger, l.target, requests-stored)
	l.expect(logged(requests), 0)
}

func TestImportOfLlamaSwapsRecords(t *testing.T) {
	server := newJSONServer(t)
	server.bodies.Store("/running", `{"running":[]}`)
	ledger := newTestLedger(t, t.TempDir(), nil)
	target := recorder.Target{Name: "swap", Address: server.URL}
	var rows []string
	serve := func(at time.Time) {
		rows = append([]string{fmt.Sprintf(`{"id":%d,"timestamp":%q,"model":"alpha","resp_status_code":200,"tokens":`+
			`{"cache_tokens":60,"input_tokens":100,"output_tokens":10}}`, len(rows)+1, at.Format(time.RFC3339))}, rows...)
		server.bodies.Store("/api/metrics/activity", `{"total_pages":1,"data":[`+strings.Join(rows, ",")+`]}`)
	}
	serve(lateOn(ledger, 2))
	serve(lateOn(ledger, 1))
	serve(lateOn(ledger, 1))
	ledger.tick(target)
	serve(ledger.clock.Now())
	ledger.tick(target)
	expectImport(t, ledger, target, 3)
	expectDays(t, ledger, 1, 2)
	expectModels(t, ledger, map[string]sim.Counters{"alpha": logged(4)})
}

func TestLlamaLogFromBeforeTheFirstTick(t *testing.T) {
	t.Parallel()
	for _, noMetrics := range []bool{true, false} {
		server := llamatest.Start(t, llamatest.Options{NoMetrics: noMetrics})
		l := &loggedLlama{testLedger: newTestLedger(t, t.TempDir(), nil), t: t, server: server}
		l.target = recorder.Target{Address: server.Address, Log: server.Log}
		for turn := 1; turn <= 5; turn++ {
			l.chat("", 50*turn, 4)
		}
		l.waitForLog(0)
		l.quietTick()
		expectImport(t, l.testLedger, l.target, 5)
		l.chat("", 30, 4)
		l.waitForLog(0)
		l.quietTick()
		if usage := l.usage(); l.total() != l.served || len(usage.Rows) != 1 || len(usage.Opening) > 0 {
			t.Errorf("the ledger has %+v, the responses %+v", usage, l.served)
		}
	}
}

func TestALogIsImportedOnceForAServerUnderTwoNames(t *testing.T) {
	l := newLoggedSim(t)
	l.Transport.(sim.Network)["other:80"] = l.server
	twin := recorder.Target{Name: "twin", Address: "other:80", Log: l.target.Log}
	l.serve(2500) // a process is known again only once it has served many tokens
	l.tick(l.target)
	l.tick(twin)
	expectImport(t, l.testLedger, l.target, 2500)
	if _, err := l.ImportLog(t.Context(), twin, nil); err == nil || !strings.Contains(err.Error(), "count twice") {
		t.Errorf("the second import gave %v", err)
	}
	l.expect(logged(2500), 2500*110)
}
