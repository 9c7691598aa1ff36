package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/probe"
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
	// OnWarning, if set, gets each trouble of the readings between the runs, once.
	OnWarning func(Warning)
}

// ProbeRun is one timed request.
type ProbeRun struct {
	store.Probe
	Target string
	Warmup bool
	// ServerMessage is what the server said of a failure. It is not stored, as it may quote the prompt.
	ServerMessage string
	// AtFirstToken is set with ProbeOptions.OnText.
	AtFirstToken *Load
}

// Load is how busy a server is. Each figure may be store.Unknown.
type Load struct {
	Running, Waiting, KVCacheBasisPoints int64
	BusySlots, Slots                     int64
}

// Probe times real completions, one after another, and returns the runs after
// the warm-ups. A failed run has an Error; it is no error of Probe's.
func (r Recorder) Probe(ctx context.Context, target Target, o ProbeOptions) (runs []ProbeRun, err error) {
	if o.Label == store.FromTick || o.Label == store.FromServer {
		return nil, fmt.Errorf("the label %s is the name of another source; choose a different one", o.Label)
	}
	s, err := r.newSession(target, o.Model, o.NoStore)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.end(ctx)) }()
	o.Timeout = cmp.Or(o.Timeout, 2*time.Minute)
	warned := map[string]bool{}
	for i := range o.Warmup + o.Runs {
		c, err := s.next(ctx, o.Timeout)
		for _, warning := range s.visit.outcome.Warnings {
			if !warned[warning.Text] && o.OnWarning != nil {
				o.OnWarning(warning)
			}
			warned[warning.Text] = true
		}
		if err != nil {
			return runs, err
		}
		run := c.sendManual(ctx, s.model, o)
		if ctx.Err() != nil {
			return runs, ctx.Err()
		}
		if run.Warmup = i < o.Warmup; !run.Warmup {
			runs, c.probes = append(runs, run), []store.Probe{run.Probe}
		}
		if o.OnRun != nil {
			o.OnRun(run)
		}
	}
	return runs, nil
}

func (c *claim) sendManual(ctx context.Context, model string, o ProbeOptions) ProbeRun {
	request := probe.Request{
		Model: model, Prompt: o.Prompt, MaxTokens: o.MaxTokens, Temperature: o.Temperature, NoStream: o.NoStream,
	}
	if o.Prompt == "" {
		request.Prompt, request.Fresh = probe.RandomWords(o.PromptWords), true
	}
	if o.Completions {
		request.API = probe.Completions
	}
	var load *Load
	var looking sync.WaitGroup
	if o.OnText != nil {
		look := sync.OnceFunc(func() { looking.Go(func() { load = c.lookAtLoad(ctx, model) }) })
		request.OnText = func(text string) {
			look()
			o.OnText(text)
		}
	}
	sent, err := c.send(ctx, request, cmp.Or(o.Label, store.FromManual), o.Timeout)
	looking.Wait()
	run := ProbeRun{Probe: sent, Target: c.visit.Name, AtFirstToken: load}
	if serverError, ok := errors.AsType[*probe.ServerError](err); ok {
		run.ServerMessage = c.visit.client.Redact(serverError.Message)
	}
	return run
}

func (c *claim) lookAtLoad(ctx context.Context, model string) *Load {
	ctx, cancel := context.WithTimeout(ctx, c.visit.timeout())
	defer cancel()
	load := &Load{store.Unknown, store.Unknown, store.Unknown, store.Unknown, store.Unknown}
	var slots sync.WaitGroup
	slots.Go(func() {
		if busy, total, ok := probe.Slots(ctx, c.server, model); ok {
			load.BusySlots, load.Slots = int64(busy), int64(total)
		}
	})
	now := visit{answer: c.visit.client.Observe(ctx, c.server.Router)}
	if reading, _ := now.readingOf(model); reading != nil {
		m := reading.Models[0]
		load.Running, load.Waiting, load.KVCacheBasisPoints = m.Running, m.Waiting, m.KVCacheBasisPoints
	}
	slots.Wait()
	return load
}
