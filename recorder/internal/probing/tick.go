package probing

import (
	"context"
	"slices"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/probe"
	"github.com/tokrec/tokrec/store"
)

// A tick's probe is small, so that it costs the server next to nothing.
const (
	tickProbeWords = 16
	// TickProbeTokens is the most that it generates.
	TickProbeTokens  = 16
	tickProbeTimeout = 30 * time.Second
)

// LeaseForTick takes the lease for a tick's probe. Replicas take turns, in the
// order of their addresses. It returns nil if no server is up and awake.
func LeaseForTick(s Snapshot) *Lease {
	ready := slices.DeleteFunc(slices.Clone(s.Servers), func(server Server) bool { return !server.canServe("") })
	if s.Result.State != store.Up || len(ready) == 0 {
		return nil
	}
	isAfterLast := func(server Server) bool { return server.Answer.Address > s.History.ProbedAddress }
	next := ready[max(0, slices.IndexFunc(ready, isAfterLast))]
	if s.HasReplicas {
		s.History.ProbedAddress = next.Answer.Address
	}
	return s.lease(next, "", tickProbeTimeout)
}

// SendTickProbe sends a tick's probe and keeps it. It returns nil if the model
// has fallen asleep, or if ctx ended, since that says nothing of the server.
func (l *Lease) SendTickProbe(ctx context.Context) *store.Probe {
	probeCtx, cancel := context.WithTimeout(ctx, tickProbeTimeout)
	defer cancel()
	// The model may have fallen asleep while the tick waited for another target.
	if !l.isReady(probeCtx, l.model) {
		return nil
	}
	request := probe.Request{
		Model: l.model, Prompt: probe.RandomWords(tickProbeWords), Fresh: true, MaxTokens: TickProbeTokens,
	}
	sent, _ := l.Send(probeCtx, request, store.FromTick, tickProbeTimeout)
	if ctx.Err() != nil {
		return nil
	}
	l.Keep(sent)
	return &sent
}
