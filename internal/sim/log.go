package sim

import (
	"fmt"
	"io"
	"time"
)

// SetLog has a llama.cpp write its log to w, as the real one does with -lv 4.
func (s *Server) SetLog(w io.Writer) {
	s.locked(func() {
		s.log = w
		s.logStart()
	})
}

func (s *Server) logStart() {
	if s.log != nil {
		fmt.Fprintf(s.log, "srv    load_model: loading model '%s'\nmain: server is listening on http://127.0.0.1:8080\n", s.process.software.ModelFile)
	}
}

const requestLines = `slot launch_slot_: id  0 | task %[1]d | processing task, is_child = 0
slot update_slots: id  0 | task %[1]d | new prompt, n_ctx_slot = %[2]d, n_keep = 0, task.n_tokens = %[3]d
slot update_slots: id  0 | task %[1]d | cached n_tokens = %[4]d, memory_seq_rm [%[4]d, end)
slot print_timing: id  0 | task %[1]d | prompt eval time = %.2[5]f ms / %[6]d tokens (0.00 ms per token, 0.00 tokens per second)
slot print_timing: id  0 | task %[1]d |        eval time = %.2[7]f ms / %[8]d tokens (0.00 ms per token, 0.00 tokens per second)
slot      release: id  0 | task %[1]d | stop processing: n_tokens = %[9]d, truncated = 0
`

// logRequest writes the lines of a request that has ended.
func (s *Server) logRequest(r *Request) {
	if s.log == nil {
		return
	}
	const millisecond = float64(time.Millisecond)
	s.process.loggedTasks++
	fmt.Fprintf(s.log, requestLines, s.process.loggedTasks, contextTokens, r.Prompt, r.Cached,
		float64(r.Prefill)/millisecond, r.Prompt-r.Cached, float64(r.Decode)/millisecond, r.Generation, r.Prompt+r.Generation-1)
}
