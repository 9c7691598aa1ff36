package main

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/tokrec/tokrec/internal/sim"
)

// The limits of one answer. These bodies reach both, with counters that are all followed.
const (
	limitModels = 1000
	limitSeries = 100_000
)

// seriesLimit measures ticks on servers whose answers are as large as tokrec takes.
func (b *bench) seriesLimit() ([]row, error) {
	const servers = 8
	const enginesPerModel = limitSeries / limitModels / 2
	models := b.scaled(limitModels)
	var tokensPerSeries atomic.Int64
	handler := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/metrics" {
			http.NotFound(w, request)
			return
		}
		out := bufio.NewWriter(w)
		defer out.Flush()
		for _, name := range []string{"prompt_tokens_total", "generation_tokens_total"} {
			for i := range models * enginesPerModel {
				fmt.Fprintf(out, "vllm:%s{engine=\"%d\",model_name=\"model%d\"} %d\n", name, i/models, i%models, tokensPerSeries.Load())
			}
		}
	})
	args := []string{"record", "--quiet", "--strict", "--timeout", "2m"}
	for range servers {
		server := httptest.NewServer(handler)
		defer server.Close()
		args = append(args, server.URL)
	}

	// The first tick has no earlier counters to load, and is not measured.
	db := b.path("series.db")
	if err := b.race(1, b.tokrec(db, args...)); err != nil {
		return nil, err
	}
	tick := b.tokrec(db, args...)
	tick.prepare = func() error {
		tokensPerSeries.Add(1)
		return nil
	}
	if err := b.raceSlow(tick); err != nil {
		return nil, err
	}
	truth := totals{}
	for i := range models {
		tokens := tokensPerSeries.Load() * enginesPerModel * servers
		truth[fmt.Sprint("model", i)] = sim.Counters{Prompt: tokens, Generation: tokens}
	}
	return []row{{work: "eight servers of 100,000 series each in one tick: memory", own: memory(tick), maxOwn: 384}}, b.checkLedger(db, truth)
}
