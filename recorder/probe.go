package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/probe"
	"github.com/tokrec/tokrec/recorder/internal/probing"
	"github.com/tokrec/tokrec/store"
)

// ProbeOptions describe a series of probes.
type ProbeOptions struct {
	// Warmup runs come first, and are neither stored nor billed.
	Runs, Warmup int
	MaxTokens    int
	// Prompt is sent every time; if it is empty, PromptWords fresh random words are.
	Prompt      string
	PromptWords int
	// Model is by default the server's first.
	Model       string
	Completions bool
	NoStream    bool
	Temperature float64
	// Timeout bounds each run; 0 means two minutes.
	Timeout time.Duration
	// Label is the probes' source; empty means "manual".
	Label string
	// NoStore leaves the ledger alone, so that a recorder sees these requests as usage.
	NoStore bool

	// OnText, if set, gets each piece of a reply, and makes each run look at the load.
	OnText func(string)
	// OnRun, if set, gets each run as it ends.
	OnRun func(ProbeRun)
	// OnProblem, if set, gets each problem of the readings between the runs, once.
	OnProblem func(problem.Problem)
}

// ProbeRun is one timed request.
type ProbeRun struct {
	store.Probe
	Target string
	// Replica is the address that was probed, if the target has replicas.
	Replica string
	Warmup  bool
	// ServerMessage is what the server said of a failure. It is not stored, as it may quote the prompt.
	ServerMessage string
	// AtFirstToken is set with ProbeOptions.OnText.
	AtFirstToken *Load
}

// Load is how busy a server is. Each figure may be store.Unknown.
type Load = probing.Load

// Probe times real completions, one after another, and returns the runs after
// the warm-ups. A failed run has an Error; it is no error of Probe's. Of a
// target's replicas, the first that can serve the model gets all the probes.
func (r Recorder) Probe(ctx context.Context, target Target, o ProbeOptions) (runs []ProbeRun, err error) {
	if o.Label == store.FromTick || o.Label == store.FromServer {
		return nil, fmt.Errorf("the label %s is the name of another source; choose a different one", o.Label)
	}
	reader, err := r.newSessionReader(target)
	if err != nil {
		return nil, err
	}
	defer reader.run.close()
	reader.noStore = o.NoStore
	reader.onProblem = o.OnProblem
	session := probing.NewSession(reader.read, o.Model)
	if !o.NoStore {
		defer func() { err = errors.Join(err, session.End(ctx)) }()
	}

	o.Timeout = cmp.Or(o.Timeout, 2*time.Minute)
	for i := range o.Warmup + o.Runs {
		lease, err := session.Next(ctx, o.Timeout)
		if err != nil {
			return runs, err
		}
		run := sendManualProbe(ctx, lease, session.Model(), o)
		if ctx.Err() != nil {
			return runs, ctx.Err()
		}
		run.Warmup = i < o.Warmup
		if !run.Warmup {
			runs = append(runs, run)
			lease.Keep(run.Probe)
		}
		if o.OnRun != nil {
			o.OnRun(run)
		}
	}
	return runs, nil
}

func sendManualProbe(ctx context.Context, lease *probing.Lease, model string, o ProbeOptions) ProbeRun {
	request := probe.Request{
		Model: model, Prompt: o.Prompt, MaxTokens: o.MaxTokens, Temperature: o.Temperature, NoStream: o.NoStream,
	}
	if o.Prompt == "" {
		request.Prompt = probe.RandomWords(o.PromptWords)
		request.Fresh = true
	}
	if o.Completions {
		request.API = probe.Completions
	}

	// The load is read in the background, so that it does not delay the reply's next chunk.
	var load *Load
	var loadReader sync.WaitGroup
	if o.OnText != nil {
		startReadingLoad := sync.OnceFunc(func() {
			loadReader.Go(func() { load = new(lease.CurrentLoad(ctx, model)) })
		})
		request.OnText = func(text string) {
			startReadingLoad()
			o.OnText(text)
		}
	}
	sent, serverMessage := lease.Send(ctx, request, cmp.Or(o.Label, store.FromManual), o.Timeout)
	loadReader.Wait()
	return ProbeRun{Probe: sent, Target: lease.Target, Replica: lease.Replica, ServerMessage: serverMessage, AtFirstToken: load}
}
