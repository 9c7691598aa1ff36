package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/testutil/llamatest"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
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

// llama.cpp counts a reply's tokens at its end. The ticks here are stamped five minutes apart, all within one reply.
func TestLlamaLongReplyIsNotHung(t *testing.T) {
	llama := llamatest.Start(t, llamatest.Options{Slow: true, Args: []string{"--parallel", "1", "--ctx-size", "8192"}})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	body := `{"prompt": "abc", "n_predict": 8000, "ignore_eos": true, "stream": true}`
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, llama.URL+"/completion", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	reply, err := llama.HTTP.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	go func(stream io.Reader) { _, _ = io.Copy(io.Discard, stream) }(reply.Body)

	db := store.DB{Path: filepath.Join(t.TempDir(), "tokrec.db"), Scratch: true}
	now := time.Now()
	r := recorder.Recorder{DB: db, Now: func() time.Time { return now }}
	for range 5 {
		steps := llama.Metric("n_decode_total")
		llamatest.WaitUntil(t, "the reply goes on", func() bool { return llama.Metric("n_decode_total") > steps })
		now = now.Add(5 * time.Minute)
		if _, err := r.Record(ctx, recorder.Target{Name: "brain", Address: llama.Address}); err != nil {
			t.Fatal(err)
		}
	}

	load, err := query.Load(ctx, db, query.Request{Now: now})
	if err != nil || *load.Total.RunningMean != 1 || llama.Metric("tokens_predicted_total") != 0 {
		t.Fatalf("the reply did not last through the ticks: %+v, %v", load, err)
	}
	incidents, err := query.Incidents(ctx, db, query.Request{Now: now})
	if err != nil || len(incidents.Rows) > 0 {
		t.Errorf("got %+v, %v", incidents, err)
	}
}
