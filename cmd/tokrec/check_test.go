package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/llamatest"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

const tickGap = 5 * time.Minute

// recordUpToNow runs ticks whose timestamps are five minutes apart and end at the present, and calls before ahead of each.
func (s *sandbox) recordUpToNow(ticks int, before func(tick int), targets ...recorder.Target) {
	s.t.Helper()
	start := time.Now().Add(-time.Duration(ticks-1) * tickGap)
	for tick := range ticks {
		before(tick)
		now := func() time.Time { return start.Add(time.Duration(tick) * tickGap) }
		if _, err := (recorder.Recorder{DB: store.DB{Path: s.db, Scratch: true}, Now: now}).Record(s.t.Context(), targets...); err != nil {
			s.t.Fatal(err)
		}
	}
}

// findingsIn returns "CHECK TARGET" for each finding in a command's JSON.
func findingsIn(t testing.TB, output string) (findings []string) {
	t.Helper()
	var parsed struct {
		Findings []struct{ Check, Target string }
	}
	if err := json.Unmarshal([]byte(output), &parsed); err != nil {
		t.Fatalf("%v in %s", err, output)
	}
	for _, f := range parsed.Findings {
		findings = append(findings, strings.TrimSpace(f.Check+" "+f.Target))
	}
	return findings
}

func (s *sandbox) wantFindings(flags string, want ...string) {
	s.t.Helper()
	got := s.try(strings.Fields("check --format json " + flags)...)
	wantStatus := min(len(want), 1) * 3
	if got.status != wantStatus || !strings.Contains(got.stdout, fmt.Sprintf(`"ok": %t`, want == nil)) {
		s.t.Fatalf("check %s: want %q, got %+v", flags, want, got)
	}
	if diff := cmp.Diff(want, findingsIn(s.t, got.stdout)); diff != "" {
		s.t.Errorf("check %s (-want +got):\n%s%s", flags, diff, got.stdout)
	}
}

// troubledLab records half an hour of four servers: busy is slow but works, stuck
// is hung, gone stopped after its first reading, and refusing fails every probe.
func troubledLab(t *testing.T) *sandbox {
	s := newSandbox(t)
	servers := map[string]*sim.Listener{}
	var targets []recorder.Target
	for _, name := range []string{"busy", "gone", "refusing", "stuck"} {
		listener, err := sim.Listen(sim.New(sim.Config{Engine: sim.VLLM, Model: name + `"model`, Now: time.Now}))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(listener.Stop)
		servers[name] = listener
		target := recorder.Target{Name: name, Address: listener.URL}
		if name == "refusing" {
			target.Address = refuseCompletions(t, listener.Server)
			target.Probe = true
		}
		targets = append(targets, target)
	}
	servers["busy"].SetLoad(8, 12, 0.9)
	servers["stuck"].SetLoad(2, 31, 0.9)
	s.recordUpToNow(7, func(tick int) {
		if tick > 0 {
			servers["gone"].Stop()
			servers["busy"].Serve(sim.Request{Prompt: 900_000, Generation: 100_000, Prefill: 6 * time.Second, Decode: time.Second})
		}
	}, targets...)
	return s
}

// refuseCompletions returns an address that shows a server's metrics and fails its completions.
func refuseCompletions(t *testing.T, server http.Handler) string {
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			http.Error(w, "engine is dead", http.StatusInternalServerError)
			return
		}
		server.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	return front.URL
}

func TestCheckAndStatusFindTheSame(t *testing.T) {
	t.Parallel()
	s := troubledLab(t)
	want := []string{"unread gone", "probes refusing", "hung stuck"}
	s.wantFindings("", want...)
	if diff := cmp.Diff(want, findingsIn(t, s.run("status", "--format", "json"))); diff != "" {
		t.Errorf("status (-want +got):\n%s", diff)
	}
	wantMatches(t, s.try("check").stdout, `^hung: stuck: 2 running and 31 waiting, with no progress for 30 minutes`)
	wantMatches(t, s.run("status"), `^Failing checks: unread \(gone\), hung \(stuck\), probes \(refusing\)\.$`, `^stuck +hung `, `^stuck: 2 running`)
	wantMatches(t, s.run("status", "--format", "line"), `\A3/4 up, [\d,]+ tokens today; failing: unread \(gone\), hung \(stuck\), probes \(refusing\)\n\z`)

	s.wantFindings("--ignore hung,probes", "unread gone")
	s.wantFindings("--target s* --target busy", "hung stuck")
	s.wantFindings("--model gone*", "unread gone")
	s.run("db", "retire", "gone", "refusing", "stuck")
	s.wantFindings("")
}

func TestCheckHoldsFiguresToLimits(t *testing.T) {
	t.Parallel()
	s := troubledLab(t)
	s.write("lab.toml", "price = [{target = 'busy', prompt = 1, generation = 11}]\n"+
		"owner = [{name = 'robotics', target = 'busy', share = 0.25}, {name = 'vision', target = 'busy', share = 0.75}]")
	s.wantFindings("--target busy --ttft-p95 2s --waiting 11", "ttft busy", "waiting busy")
	s.wantFindings("--target busy --ttft-p95 10s --waiting 12")
	s.wantFindings("--target busy --since 1h --max-tokens 5999999", "tokens")
	s.wantFindings("--target busy --since 1h --max-tokens 6000000")
	s.wantFindings("--target busy --max-tokens 4000000")    // in the last 15 minutes
	s.wantFindings("--target busy --max-cost 1000", "cost") // with no price
	s.wantFindings("--config lab.toml --since 1h --owner robotics --max-cost 2.99", "cost")
	s.wantFindings("--config lab.toml --since 1h --owner robotics --max-cost 3")
	for _, filter := range []string{"--target", "--model", "--owner"} {
		if got := s.try("check", "--config", "lab.toml", filter, "typo"); got.status != 2 {
			t.Errorf("%s typo: %+v", filter, got)
		}
	}
}

func TestPromtoolAcceptsTheStatus(t *testing.T) {
	t.Parallel()
	output := troubledLab(t).run("status", "--format", "prometheus")
	wantMatches(t, output,
		`^tokrec_generation_tokens_total{target="busy",model="busy\\"model"} 600000$`,
		`^tokrec_target_state{target="gone",state="down"} 1$`,
		`^tokrec_check_failed{check="recorder"} 0$`,
		`^tokrec_check_failed{check="hung",target="busy"} 0$`,
		`^tokrec_check_failed{check="hung",target="stuck"} 1$`)

	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("promtool is not installed")
	}
	promtool := exec.Command("promtool", "check", "metrics")
	promtool.Stdin = strings.NewReader(output)
	if complaints, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("%v: %s\n%s", err, complaints, output)
	}
}

// llama.cpp counts a reply's tokens only at its end, so until then its token counters stand still.
func TestALongReplyOfARealLlamaServerIsNotHung(t *testing.T) {
	t.Parallel()
	server := llamatest.Start(t, llamatest.Options{Slow: true})
	s := newSandbox(t)
	request := `{"prompt": "A", "n_predict": 100000, "ignore_eos": true, "stream": true}`
	response, err := server.HTTP.Post(server.URL+"/completion", "application/json", strings.NewReader(request))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if !bufio.NewScanner(response.Body).Scan() {
		t.Fatal("the reply is empty")
	}
	s.recordUpToNow(5, func(int) {
		steps := server.Metric("n_decode_total")
		llamatest.WaitUntil(t, "the reply goes on", func() bool { return server.Metric("n_decode_total") > steps })
	}, recorder.Target{Name: "llama", Address: server.Address})

	if running := server.Metric("requests_processing"); running != 1 || s.usage().Generation != 0 {
		t.Fatalf("the reply should still be running and uncounted: %v running, %+v", running, s.usage())
	}
	s.wantFindings("")
}

func TestCheckFindsAHangInAHistoryThatOnlyImportsFeed(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	var lines strings.Builder
	for minutesAgo := 30; minutesAgo >= 0; minutesAgo -= 5 {
		fmt.Fprintf(&lines, `{"ts": %d, "model": "stuck", "generation_tokens_total": 7, "num_requests_running": 2}`+"\n", time.Now().Unix()-int64(60*minutesAgo))
	}
	s.run("import", s.write("lines.jsonl", lines.String()))
	s.wantFindings("", "hung stuck")
	wantMatches(t, s.run("status"), `^Importing: the newest reading was`)
}
