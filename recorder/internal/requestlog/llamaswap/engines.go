package llamaswap

import (
	"context"
	"strings"
	"time"
)

// upstream is the kind of server behind a model, which decides how its rows are read.
type upstream string

const (
	llamaCpp upstream = "llama.cpp"
	// vLLM stands for any server whose input includes the cached tokens.
	vLLM upstream = "vllm"
)

// maxModels bounds the models whose upstream is remembered.
const maxModels = 1000

// upstreams are by model. They are remembered, since a model may be unloaded by the time of a tick.
type upstreams map[string]upstream

func (u upstreams) set(model string, kind upstream) {
	if len(u) < maxModels || u[model] != "" {
		u[model] = kind
	}
}

// learnFromCommands looks at the command lines of the running models, which may
// hold keys and are not kept. A failure leaves the rows to speak for themselves.
func (u upstreams) learnFromCommands(ctx context.Context, s Server) {
	var list struct{ Running []struct{ Model, Cmd string } }
	_ = s.get(ctx, "/running", &list)
	for _, process := range list.Running {
		switch {
		case strings.Contains(process.Cmd, "llama-server") || strings.Contains(process.Cmd, "llama.cpp"):
			u.set(process.Model, llamaCpp)
		case strings.Contains(process.Cmd, "vllm") || strings.Contains(process.Cmd, "sglang"):
			u.set(process.Model, vLLM)
		}
	}
}

// learnFromRows looks for rows that only one kind of server can have caused.
func (u upstreams) learnFromRows(rows []row) {
	const roundingSlack = 2 * time.Millisecond
	for _, r := range rows {
		switch took := time.Duration(r.DurationMs) * time.Millisecond; {
		case r.Tokens.InputPerSecond <= 0 || r.Tokens.Cached <= 0:
		case r.Tokens.Cached > r.Tokens.Input:
			u.set(r.Model, llamaCpp)
		case timeFor(r.Tokens.Input, r.Tokens.InputPerSecond) > took+roundingSlack: // so not all of the input was computed
			u.set(r.Model, vLLM)
		}
	}
}
