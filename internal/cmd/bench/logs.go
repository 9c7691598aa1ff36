package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"

	"github.com/tokrec/tokrec/internal/sim"
)

// loggedRequest is what llama-server writes for one request with -lv 4. It takes
// the task's number, and has 220 prompt tokens, 200 of them cached, and 10 generated.
const loggedRequest = `srv  params_from_: Chat format: peg-native
slot get_availabl: id  1 | task -1 | selected slot by LCP similarity, sim_best = 0.909 (> 0.100 thold), f_keep = 0.873
slot launch_slot_: id  1 | task -1 | sampler chain: logits -> ?penalties -> ?dry -> ?top-n-sigma -> top-k -> ?typical -> top-p -> min-p -> ?xtc -> temp-ext -> dist
slot launch_slot_: id  1 | task -1 | sampler params:
	repeat_last_n = 64, repeat_penalty = 1.000, frequency_penalty = 0.000, presence_penalty = 0.000
	dry_multiplier = 0.000, dry_base = 1.750, dry_allowed_length = 2, dry_penalty_last_n = 4096
	top_k = 40, top_p = 0.950, min_p = 0.050, xtc_probability = 0.000, xtc_threshold = 0.100, typical_p = 1.000, top_n_sigma = -1.000, temp = 0.800
	mirostat = 0, mirostat_lr = 0.100, mirostat_ent = 5.000, adaptive_target = -1.000, adaptive_decay = 0.900
slot launch_slot_: id  1 | task %[1]d | processing task, is_child = 0
slot update_slots: id  1 | task %[1]d | new prompt, n_ctx_slot = 4096, n_keep = 0, task.n_tokens = 220
slot update_slots: id  1 | task %[1]d | cached n_tokens = 200, memory_seq_rm [200, end)
slot init_sampler: id  1 | task %[1]d | init sampler, took 0.03 ms, tokens: text = 220, total = 220
slot print_timing: id  1 | task %[1]d | ` + `
prompt eval time =      23.00 ms /    20 tokens (    1.15 ms per token,   869.57 tokens per second)
       eval time =     165.60 ms /    10 tokens (   16.56 ms per token,    60.39 tokens per second)
      total time =     188.60 ms /    30 tokens
slot      release: id  1 | task %[1]d | stop processing: n_tokens = 229, truncated = 0
srv  update_slots: all slots are idle
srv  log_server_r: done request: POST /v1/chat/completions 127.0.0.1 200
`

const logStart = "srv          main: server is listening on http://127.0.0.1:8080\n"

// appendRequests makes a log longer by about so many bytes, and returns the number of requests.
func appendRequests(path string, size int) (requests int64, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return 0, err
	}
	out := bufio.NewWriterSize(file, 1<<20)
	for written := 0; written < size && err == nil; {
		requests++
		var length int
		length, err = fmt.Fprintf(out, loggedRequest, requests)
		written += length
	}
	return requests, errors.Join(err, out.Flush(), file.Close())
}

func (b *bench) logs() ([]row, error) {
	const model = "model"
	server, err := sim.Listen(sim.New(sim.Config{Engine: sim.LlamaCpp, Model: model}))
	if err != nil {
		return nil, err
	}
	defer server.Stop()
	logPath := b.path("llama.log")
	defer os.Remove(logPath)
	if err := os.WriteFile(logPath, []byte(logStart), 0o600); err != nil {
		return nil, err
	}
	db := b.path("log.db")
	args := []string{"record", "--quiet", "--strict", "--timeout", "10m", "llama=" + server.URL}
	tickWithLog := func(db string) *job { return b.tokrec(db, append([]string{args[0], "--log", logPath}, args[1:]...)...) }

	// What a log held before its first tick is not read, so that tick comes first. Each run starts from its ledger.
	if err := b.race(1, tickWithLog(b.path("log-start.db"))); err != nil {
		return nil, err
	}
	requests, err := appendRequests(logPath, b.scaled(1e9))
	if err != nil {
		return nil, err
	}
	truth := totals{model: {Prompt: 220 * requests, Cached: 200 * requests, Generation: 10 * requests, Requests: requests}}
	server.Serve(sim.Request{Prompt: truth[model].Prompt, Cached: truth[model].Cached, Generation: truth[model].Generation})
	read := tickWithLog(db)
	read.prepare = func() error { return copyFile(b.path("log-start.db"), db) }
	read.check = func([]byte) error { return b.checkLedger(db, truth) }
	grep := &job{args: []string{"grep", "-c", "stop processing", logPath}, check: printed(fmt.Sprint(requests))}
	if err := b.raceSlow(grep, read); err != nil {
		return nil, err
	}

	idle := tickWithLog(db)
	withoutLog := b.tokrec(b.path("no-log.db"), args...)
	if err := b.raceClose(idle, withoutLog); err != nil {
		return nil, err
	}
	return []row{
		{work: "a tick that reads 1 GB of llama.cpp's log", own: wall(read), rivals: []rival{{"`grep -c 'stop processing'`", wall(grep)}}, maxRatio: 10},
		{work: "that tick: memory", own: memory(read), maxOwn: 32},
		{work: "a tick that finds no new line in that log: CPU", own: cpu(idle), rivals: []rival{{"with no log", cpu(withoutLog)}}, maxRatio: 1.1},
	}, b.checkLedger(db, truth)
}
