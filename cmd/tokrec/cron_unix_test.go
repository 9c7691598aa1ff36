//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tokrec/tokrec/internal/testutil/llamatest"
)

func TestCronInstallLeadsToTheLogOfARealLlamaServer(t *testing.T) {
	t.Parallel()
	server := llamatest.Start(t, llamatest.Options{Args: []string{"-lv", "4"}})
	s := newSandbox(t)
	// --force, because a test's binary lies in a temporary folder.
	withoutLog := s.try("cron", "install", "--force", server.Address)
	wantMatches(t, withoutLog.stderr, "warning: .*cached prompt tokens.*--log")

	withLog := s.try("cron", "install", "--force", server.Address, "--log", server.Log)
	if withLog.status != 0 || strings.Contains(withLog.stderr, "--log") {
		t.Fatalf("got %+v", withLog)
	}
	server.Chat(strings.Repeat("A", 200), 5)
	server.Chat(strings.Repeat("A", 200), 5) // from the cache, which the counters leave out

	const timeFields = 5
	line := readPage(t, filepath.Join(s.dir, "crontab"))
	command := strings.SplitN(line, " ", timeFields+1)[timeFields]
	llamatest.WaitUntil(t, "both requests are logged and counted", func() bool {
		tick := exec.Command("/bin/sh", "-c", command)
		tick.Env = []string{"HOME=" + s.dir}
		if output, err := tick.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return s.usage().Requests == 2
	})
	if got := s.usage(); got.Prompt < 400 || got.Generation != 10 {
		t.Errorf("got %+v, want both whole prompts and 10 generated tokens", got)
	}
}

func TestTheTrialTickTellsOfABalancer(t *testing.T) {
	t.Parallel()
	var answers atomic.Int64
	balancer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/metrics" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, "sglang:prompt_tokens_total{model_name=\"m\"} %d\n", 1000+answers.Add(1)%2)
	}))
	defer balancer.Close()
	installed := newSandbox(t).try("cron", "install", "--force", balancer.URL)
	wantMatches(t, installed.stderr, "warning: .*several processes answer at its address.*list the replicas with `urls`")
}
