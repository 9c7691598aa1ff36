package probe

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
)

func TestOnlyALoadedModelIsProbed(t *testing.T) {
	for engine, test := range map[string]struct{ path, list, first string }{
		"ollama":     {"/api/ps", `{"models":[{"name":"a:latest"}]}`, "a:latest"},
		"llama-swap": {"/running", `{"running":[{"model":"b","state":"starting"},{"model":"a","state":"ready"}]}`, "a"},
	} {
		var sent atomic.Int64
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == test.path {
				fmt.Fprint(w, test.list)
				return
			}
			sent.Add(1)
			fmt.Fprint(w, word+ending(1))
		})
		s.Engine = engine
		runErr := Run(t.Context(), s, Request{Model: "b"}).Err
		_, stallErr := Stall(t.Context(), s, StallOptions{Model: "b"})
		if !errors.Is(runErr, ErrNotLoaded) || !errors.Is(stallErr, ErrNotLoaded) || sent.Load() != 0 {
			t.Errorf("%s: %d requests for a model that is not loaded: %v; %v", engine, sent.Load(), runErr, stallErr)
		}
		if first, err := FirstModel(t.Context(), s); first != test.first {
			t.Errorf("%s: the first model is %q, %v", engine, first, err)
		}
		if err := Run(t.Context(), s, Request{Model: "a"}).Err; err != nil {
			t.Errorf("%s: %v", engine, err)
		}
	}
}

func TestWaitHealthyWithNoHealthEndpoint(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/models" {
			fmt.Fprint(w, `{"object":"list","data":null}`)
		} else {
			http.NotFound(w, r)
		}
	})
	if err := WaitHealthy(t.Context(), s); err != nil {
		t.Error(err)
	}
}

func TestOutputOfABrokenStreamCostsWhereItIsCounted(t *testing.T) {
	const stream = `data: {"choices":[{"delta":{"content":"a"}}],"timings":{"cache_n":4,"prompt_n":6,"predicted_n":3}}` + "\n\n" +
		`data: {"error":{"message":"no room"}}` + "\n\n"
	for omitsWork, want := range map[bool]int64{true: 0, false: 3} {
		s := scripted(step{1, stream})
		s.CountersOmitWork = omitsWork
		cost := Run(t.Context(), s, Request{}).Cost
		if cost.ComputedTokens != 6 || cost.GenerationTokens != want || cost.Usage != (Usage{1, 10, 4, 3}) {
			t.Errorf("where the counters' omitting work is %t, the cost is %+v", omitsWork, cost)
		}
	}
}

func TestANewerLlamaCppCountsAnEmbedding(t *testing.T) {
	s := replay(t, "b9222-embeddings")
	s.CountersOmitWork = false
	if cost := Run(t.Context(), s, Request{API: Embeddings}).Cost; cost.ComputedTokens != 101 {
		t.Errorf("the cost is %+v", cost)
	}
}

func TestALongKeyIsTakenOutBeforeAMessageIsShortened(t *testing.T) {
	key := strings.Repeat("sk0123456789", 14)
	refusing := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, `{"error":"Incorrect key: `+r.Header.Get("Authorization")+`"}`, http.StatusUnauthorized)
	})
	address, err := endpoint.Parse(refusing.BaseURL)
	if err != nil {
		t.Fatal(err)
	}
	client, err := fetch.NewClient(address, key, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	err = Run(t.Context(), NewServer(client, nil, false, time.Now), Request{}).Err
	if refusal, ok := errors.AsType[*ServerError](err); !ok || refusal.Message != "Incorrect key: Bearer [key]" {
		t.Errorf("got %#v", err)
	}
}
