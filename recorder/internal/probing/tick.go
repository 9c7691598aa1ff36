package probing

import (
	"context"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/probe"
	"github.com/tokrec/tokrec/store"
)

// A tick's probe is small, so that it costs the server next to nothing.
const (
	tickProbeWords   = 16
	tickProbeTokens  = 16
	tickProbeTimeout = 30 * time.Second
)

// LeaseForTick takes the lease for a tick's probe. It returns nil if no server is up and awake.
func LeaseForTick(s Snapshot) *Lease {
	server := s.Servers[0]
	if s.Result.State != store.Up || !isReady(server, "") {
		return nil
	}
	return s.lease(server, "", tickProbeTimeout)
}

// isReady reports whether a server has just shown that it can serve a model without waking.
func isReady(server Server, model string) bool {
	reading := sourceFor(server.Answer, model).Reading
	return reading != nil && !reading.Dormant
}

// SendTickProbe sends a tick's probe and keeps it. It returns nil if the model
// has fallen asleep, or if ctx ended, since that says nothing of the server.
func (l *Lease) SendTickProbe(ctx context.Context) *store.Probe {
	probeCtx, cancel := context.WithTimeout(ctx, tickProbeTimeout)
	defer cancel()
	// The model may have fallen asleep while the tick waited for another target.
	if l.server.Engine == engine.LlamaCpp && !l.client.IsAwake(probeCtx, l.routedModel) {
		return nil
	}
	request := probe.Request{
		Model: l.model, Prompt: probe.RandomWords(tickProbeWords), Fresh: true, MaxTokens: tickProbeTokens,
	}
	sent, _ := l.Send(probeCtx, request, store.FromTick, tickProbeTimeout)
	if ctx.Err() != nil {
		return nil
	}
	l.Keep(sent)
	return &sent
}
