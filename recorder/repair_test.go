package recorder_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// acceptAll accepts all that a target has left out, and returns the prompt tokens.
func (ledger *testLedger) acceptAll(target string) (promptTokens int64, err error) {
	events, err := ledger.Accept(context.Background(), recorder.Repair{Target: target, Since: time.Unix(0, 0), Until: ledger.clock.Now().Add(time.Hour)})
	for _, e := range events {
		promptTokens += e.PromptTokens
	}
	return promptTokens, err
}

func (ledger *testLedger) closeMonth(month store.ClosedMonth) {
	ledger.must(ledger.DB.Edit(context.Background(), func(tx *store.Tx) error {
		ledger.must(recorder.MakeFinal(tx, time.UnixMilli(month.UntilMs)))
		return tx.CloseMonth(month)
	}))
}

func (s *scriptedTarget) wantAccepted(want int64) {
	s.t.Helper()
	before := s.total().Prompt
	got, err := s.acceptAll("brain")
	if s.must(err); got != want {
		s.t.Fatalf("%d prompt tokens were accepted, want %d", got, want)
	}
	s.wantPrompt(before + want)
}

func TestAcceptCountsAnOpeningBalanceOnce(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(promptA(9000), promptA(9100))
	s.wantAccepted(9000)
	s.wantAccepted(0)
}

func TestAProcessThatAnImportHasCountedIsNotCountedAgain(t *testing.T) {
	s := newScriptedTarget(t)
	s.importReadings(11)
	s.read(refused, promptA(10_101))
	s.wantPrompt(10_000)
	// The first line's opening balance, and what lies above the last line.
	events, err := s.Accept(t.Context(), recorder.Repair{Target: "brain", Since: time.Unix(0, 0), Until: s.clock.Now().Add(time.Hour), DryRun: true})
	if s.must(err); !strings.Contains(events[len(events)-1].Detail, "more tokens may have been counted before") {
		t.Errorf("nothing tells of the tokens that stay out: %+v", events)
	}
	s.wantAccepted(1 + 100)
}

func TestAProcessThatStartedAfterAnImportCountsInFull(t *testing.T) {
	s := newScriptedTarget(t)
	s.importReadings(11)
	s.read(refused, promptA(700))
	s.wantPrompt(10_700)
}

func TestTargetsThatSwapAddressesCountNothingAgain(t *testing.T) {
	for name, reading := range map[string]func(process string, tokens float64) string{
		"with a header":    llamaTokens,
		"with no identity": func(_ string, tokens float64) string { return promptA(tokens) },
	} {
		t.Run(name, func(t *testing.T) {
			servers := map[string]*cannedServer{"a:80": {reading("a", 0)}, "b:80": {reading("b", 0)}}
			ledger := newTestLedger(t, t.TempDir(), transportFunc(func(r *http.Request) (*http.Response, error) { return servers[r.URL.Host].RoundTrip(r) }))
			tick := func(first, second string, tokensA, tokensB float64) {
				servers["a:80"].metrics, servers["b:80"].metrics = reading("a", tokensA), reading("b", tokensB)
				ledger.tick(recorder.Target{Name: "one", Address: first}, recorder.Target{Name: "two", Address: second})
			}
			tick("a:80", "b:80", 0, 0)
			tick("a:80", "b:80", 1000, 50_000)
			tick("b:80", "a:80", 1010, 50_020)
			tick("b:80", "a:80", 1110, 50_220)
			if one, two := ledger.total("one").Prompt, ledger.total("two").Prompt; one != 1220 || two != 50_110 {
				t.Errorf("%d and %d prompt tokens, want 1220 and 50110", one, two)
			}
			for target, want := range map[string]int64{"one": 0, "two": 0} {
				if got, err := ledger.acceptAll(target); got != want || err != nil {
					t.Errorf("%s accepted %d, want %d; %v", target, got, want, err)
				}
			}
		})
	}
}

func TestServersThatChangePlacesBehindTheirAddressesCountNothingAgain(t *testing.T) {
	servers := map[string]*cannedServer{"a:80": {}, "b:80": {}}
	ledger := newTestLedger(t, t.TempDir(), transportFunc(func(r *http.Request) (*http.Response, error) { return servers[r.URL.Host].RoundTrip(r) }))
	tick := func(atA, atB string) {
		servers["a:80"].metrics, servers["b:80"].metrics = atA, atB
		ledger.tick(recorder.Target{Name: "one", Address: "a:80"}, recorder.Target{Name: "two", Address: "b:80"})
	}
	tick(llamaTokens("1", 0), llamaTokens("2", 0))
	tick(llamaTokens("1", 200_000), llamaTokens("2", 500_000))
	tick(llamaTokens("2", 500_020), llamaTokens("1", 200_010))
	tick(llamaTokens("2", 500_220), llamaTokens("1", 200_110))
	if one, two := ledger.total("one").Prompt, ledger.total("two").Prompt; one != 200_220 || two != 500_110 {
		t.Errorf("%d and %d prompt tokens, want 200220 and 500110", one, two)
	}
}

func TestALabelThatIsAddedOrChangedCountsNothingAgain(t *testing.T) {
	forEachIdentity(t, func(_ *testing.T, e movingServer) {
		e.readAt(brainAt("gpu:1"), 0, 5000)
		withoutLabel := e.bodyOf
		for i, team := range []string{"x", "y", "x"} {
			label := strings.NewReplacer(`_total{`, `_total{team="`+team+`",`, `_total `, `_total{team="`+team+`"} `)
			e.bodyOf = func(tokens float64) string { return label.Replace(withoutLabel(tokens)) }
			e.readAt(brainAt("gpu:1"), float64(5100+100*i))
		}
		e.wantPrompt(5300)
	})
}

func TestAcceptCountsEachOfSeveralProcessesOnce(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(startedAt(-60)+promptA(0), startedAt(-90)+promptA(7000), startedAt(-60)+promptA(10), startedAt(-90)+promptA(7005))
	s.wantPrompt(15)
	s.wantAccepted(7000)
	s.wantAccepted(0)
}

func TestVoidDismissesASwitch(t *testing.T) {
	s := newScriptedTarget(t)
	since := s.clock.Now()
	s.read(startedAt(-60)+promptA(0), startedAt(-90)+promptA(7000))
	_, err := s.Void(t.Context(), recorder.Repair{Target: "brain", Since: since, Until: since.Add(10*time.Minute + time.Millisecond)})
	s.must(err)
	s.wantAccepted(0)
}

func TestVoidTakesOutItsTimeAndNoOther(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(promptA(0))
	start := s.clock.Now()
	s.read(promptA(500), promptA(1500), promptA(3000))
	repair := recorder.Repair{Target: "brain", Since: start.Add(4 * time.Minute), Until: start.Add(11 * time.Minute), DryRun: true}
	for _, want := range []int64{3000, 1600} {
		events, err := s.Void(t.Context(), repair)
		if s.must(err); len(events) != 1 || events[0].PromptTokens != 100+1000+300 {
			t.Fatalf("events: %+v", events)
		}
		s.wantPrompt(want)
		repair.DryRun = false
	}
	if inside, before := s.window(repair.Since, repair.Until).Total, s.window(start, repair.Since).Total; *inside.PromptTokens != 0 || *before.PromptTokens != 400 {
		t.Errorf("%d prompt tokens in the voided time and %d before it, want 0 and 400", *inside.PromptTokens, *before.PromptTokens)
	}
	if events, err := s.Void(t.Context(), repair); len(events) != 0 || err != nil {
		t.Errorf("again: %+v, %v", events, err)
	}
	s.read(promptA(3001))
	s.wantPrompt(1601)
}

func TestARetiredTargetThatIsReadAgainLeavesItsFinalMonthAlone(t *testing.T) {
	s := newScriptedTarget(t)
	november, december := s.clock.Now(), s.clock.Now().AddDate(0, 1, 0)
	s.read(startedAt(-60)+promptA(100), startedAt(-60)+promptA(300))
	s.must(s.Retire(t.Context(), "brain"))
	s.clock.Advance(35 * 24 * time.Hour)
	before := *s.window(november, december).Total
	s.read(startedAt(-60) + promptA(90_300))
	if after := *s.window(november, december).Total; !before.Final || *after.PromptTokens != 200 || *after.Coverage != *before.Coverage {
		t.Errorf("November was %+v, and is %+v", before, after)
	}
	if late := s.window(december, time.Time{}).Total; *late.PromptTokens != 90_000 || late.EstimatedTokens != 90_000 {
		t.Errorf("December has %d prompt tokens, %d of them estimated", *late.PromptTokens, late.EstimatedTokens)
	}
}

func TestAServerThatWasOffDuringACloseIsOnTheNextBillOnce(t *testing.T) {
	s := newScriptedTarget(t)
	november, december := s.clock.Now(), s.clock.Now().AddDate(0, 1, 0)
	s.read(promptA(100), promptA(300), "")
	s.clock.Advance(31 * 24 * time.Hour)
	month := store.ClosedMonth{Name: "2026-11", SinceMs: november.UnixMilli(), UntilMs: december.UnixMilli(), Bill: []byte("{}")}
	s.closeMonth(month)
	s.read(promptA(1300), promptA(1301))
	s.wantPrompt(1201)
	if got := *s.window(december, time.Time{}).Total.PromptTokens; got != 1001 {
		t.Errorf("December has %d prompt tokens, want 1001", got)
	}
}

func TestTokensOfASleepingServerAreBookedWhenItWakes(t *testing.T) {
	asleep := false
	server := &cannedServer{}
	s := &scriptedTarget{testLedger: newTestLedger(t, t.TempDir(), transportFunc(func(r *http.Request) (*http.Response, error) {
		if r.URL.Path == "/props" && asleep {
			return okResponse(`{"is_sleeping":true}`), nil
		}
		return server.RoundTrip(r)
	}))}
	read := func(tokens float64) {
		server.metrics = llamaTokens("1", tokens)
		s.tick(recorder.Target{Name: "brain", Address: ":8000"})
	}
	read(100)
	since := s.clock.Now()
	asleep = true
	for range 20 {
		read(5100)
	}
	until := s.clock.Now()
	asleep = false
	read(5200)
	s.wantPrompt(5100)
	if sleep := s.window(since, until, query.None).Total; *sleep.PromptTokens != 0 || !sleep.Final {
		t.Errorf("its sleep has %d prompt tokens; final: %v", *sleep.PromptTokens, sleep.Final)
	}
}

func TestProbesOfARestartedServerThatGivesNoReadingAreNotUsage(t *testing.T) {
	r := newProbeRig(t, t.TempDir(), sim.Config{})
	r.clock.Advance(time.Minute)
	r.Restart()
	r.clock.Advance(time.Minute)
	r.FailNext(sim.Fault500)
	r.probe(1)
	r.tick(false)
	r.wantUsage(false, sim.Counters{})
	r.wantUsage(true, r.Counters())
}

func okResponse(body string) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}
}
