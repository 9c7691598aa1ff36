package recorder_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// Record a server three times, across a restart, and then ask what it served.
func Example() {
	var generated atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "vllm:generation_tokens_total{model_name=\"qwen\"} %d\n", generated.Load())
	}))
	defer server.Close()
	folder, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(folder)

	ctx := context.Background()
	db := store.DB{Path: filepath.Join(folder, "tokrec.db")}
	for _, counter := range []int64{1000, 1500, 200} {
		generated.Store(counter)
		_, err := recorder.Recorder{DB: db}.Record(ctx, recorder.Target{Name: "brain", Address: server.URL})
		check(err)
	}

	report, err := query.Usage(ctx, db, query.Request{})
	check(err)
	for _, row := range report.Rows {
		fmt.Printf("%s, %s: %d tokens, %d restart\n", row.Target, row.Model, *row.GenerationTokens, row.Restarts)
	}
	// Output: brain, qwen: 700 tokens, 1 restart
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
