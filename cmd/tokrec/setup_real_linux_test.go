package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/testutil/llamatest"
	"github.com/tokrec/tokrec/internal/testutil/program"
	"github.com/tokrec/tokrec/internal/testutil/vllmtest"
)

// listProcess puts a process that the test has started, and its descendants, on the sandbox's list. It returns their number.
func (s *sandbox) listProcess(id int) (count int) {
	s.link(fmt.Sprint("proc/", id), fmt.Sprint("/proc/", id))
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", id)) // the pattern is valid
	if len(lists) == 0 {
		s.t.Skip("this system does not list a process's children")
	}
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread may have ended
		for child := range strings.FieldsSeq(string(children)) {
			childID, _ := strconv.Atoi(child)
			count += s.listProcess(childID)
		}
	}
	return count + 1
}

func TestSetup_CountsWhatARealLlamaHasServedAlready(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	server := llamatest.Start(t, llamatest.Options{NoMetrics: true})
	agent := &clients{t: t, url: server.URL}
	var conversation string
	converse := func(turns int) {
		for turn := range turns {
			conversation += strings.Repeat(string(rune('A'+turn)), 40)
			if err := agent.chat(t.Context(), conversation, 5+turn, 0); err != nil {
				t.Fatal(err)
			}
		}
		llamatest.WaitUntil(t, "the log has every request", func() bool {
			log, _ := os.ReadFile(server.Log)
			return int64(strings.Count(string(log), "stop processing")) == agent.usage.Requests
		})
	}
	wantExact := func() {
		t.Helper()
		wantWords(t, s.run(), fmt.Sprintf("All time %s %s %.0f%% %d %d", plain.Int(agent.usage.Prompt), plain.Int(agent.cached),
			100*float64(agent.cached)/float64(agent.usage.Prompt), agent.usage.Generation, agent.usage.Requests))
	}
	converse(11)
	s.listProcess(server.Pid)
	wantWords(t, s.setUp(), "Log: "+server.Log, "Exact: ", "11 requests")
	wantExact()
	converse(2)
	s.run("record")
	s.setUp()
	wantExact()
}

// startOllama starts an Ollama that keeps to loopback, and returns its process id.
func startOllama(t *testing.T) int {
	cmd := exec.Command(program.Find(t, "ollama", "TOKREC_OLLAMA"), "serve")
	home := t.TempDir()
	host := fmt.Sprint("127.0.0.1:", llamatest.FreePort(t))
	cmd.Env = []string{"HOME=" + home, "OLLAMA_HOST=" + host, "OLLAMA_NO_CLOUD=1"}
	process, err := program.Start(cmd, filepath.Join(home, "ollama.log"), func() error {
		response, err := http.Get("http://" + host + "/api/version")
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Stop)
	return process.Pid
}

func TestSetup_FindsRealServers(t *testing.T) {
	for name, c := range map[string]struct {
		start       func(*testing.T) (processID int)
		hasChildren bool
		want        string
	}{
		"router": {func(t *testing.T) int {
			router := llamatest.Start(t, llamatest.Options{RouterModels: []string{"alpha", "beta"}})
			router.ChatModel("alpha", "AAAA", 3)
			return router.Pid
		}, true, "Exact: each request is counted from the log"},
		"socket": {func(t *testing.T) int { return llamatest.Start(t, llamatest.Options{Socket: true}).Pid }, false, "llama.cpp at unix:///"},
		"prefix": {func(t *testing.T) int {
			return llamatest.Start(t, llamatest.Options{Args: []string{"--api-prefix", "/llm"}}).Pid
		}, false, "/llm Serves tiny.gguf"},
		"vllm":   {func(t *testing.T) int { return vllmtest.Start(t).Pid }, true, "Serves stub. Exact from now on"},
		"ollama": {startOllama, false, "Cannot be counted yet: Ollama 0.24.0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			if listed := s.listProcess(c.start(t)); c.hasChildren && listed == 1 {
				t.Error("the server has no child to leave out")
			}
			out := s.setUp()
			t.Log(out)
			wantWords(t, out, c.want)
			if targets := gjson.Get(s.run("status", "--json"), "targets").Array(); len(targets) != 1 || strings.Contains(out, "left out") {
				t.Errorf("want one target, got %v", targets)
			}
		})
	}
}
