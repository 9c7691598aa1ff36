package main

import (
	"encoding/json"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/testutil/llamatest"
)

func TestLlamaSwapToASlowModelShowsInRuns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chat.gguf")
	llamatest.WriteModel(t, path, false)
	llama := llamatest.Start(t, llamatest.Options{Args: []string{"-m", path, "--alias", "chat"}}) // the last -m wins
	s := newSandbox(t)
	serveAndRecord := func() {
		for i := range 3 {
			llama.Chat(strconv.Itoa(i)+strings.Repeat("a", 60), 64)
		}
		s.run("record", "brain")
	}
	s.run("record", "brain="+llama.Address)
	serveAndRecord()
	llama.Stop()
	llamatest.WriteModel(t, path, true)
	llama.Restart()
	serveAndRecord()

	var report struct {
		Rows []struct {
			Model, Version string
			ModelFile      string  `json:"model_file"`
			Generated      int64   `json:"generation_tokens"`
			DecodeSpeed    float64 `json:"decode_tokens_per_second"`
		}
	}
	out := s.run("query", "runs", "--format=json")
	if err := json.Unmarshal([]byte(out), &report); err != nil || len(report.Rows) != 2 {
		t.Fatalf("want two runs, got %v in %s", err, out)
	}
	for i, run := range report.Rows {
		if run.Model != "chat" || run.Version == "" || !strings.HasPrefix(run.ModelFile, "chat.gguf") || run.Generated != 3*64 {
			t.Errorf("run %d is %+v", i, run)
		}
	}
	if quick, slow := report.Rows[0].DecodeSpeed, report.Rows[1].DecodeSpeed; slow >= quick {
		t.Errorf("decode speed went from %.0f to %.0f tokens a second, want it to fall", quick, slow)
	}
	wantMatches(t, s.run("query", "runs"), `chat\.gguf.* -\d+%`)
}
