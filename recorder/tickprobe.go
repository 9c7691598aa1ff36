package recorder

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

// claimForTick returns nil for a target that is not to be probed now.
func (r Recorder) claimForTick(v *visit) *claim {
	reading, _ := v.readingOf("")
	if !v.Probe || v.Saved != nil || v.outcome.State != store.Up || reading == nil || reading.Dormant {
		return nil
	}
	return r.claim(v, "", tickProbeTimeout)
}

// sendTickProbes runs with the readings stored and the lock released, so that
// a slow probe endangers no reading and delays no other tick.
func (r Recorder) sendTickProbes(ctx context.Context, claims []*claim) error {
	if len(claims) == 0 {
		return nil
	}
	each(claims, func(c *claim) {
		if c.visit.outcome.Err == nil {
			c.sendTickProbe(ctx)
		}
	})
	return r.DB.Edit(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		for _, c := range claims {
			// The target may have been renamed or forgotten meanwhile.
			if c.visit.outcome.Err != nil || !tx.Has(c.visit.Name) {
				continue
			}
			h, err := loadHistory(tx, c.visit.Name)
			if err != nil {
				return err
			}
			c.settle(h)
			if err := h.Save(tx); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *claim) sendTickProbe(tickCtx context.Context) {
	ctx, cancel := context.WithTimeout(tickCtx, tickProbeTimeout)
	defer cancel()
	// The model may have dozed off while the tick waited for another target.
	if _, routed := c.visit.readingOf(""); c.server.Engine == engine.LlamaCpp && !c.visit.client.IsAwake(ctx, routed) {
		return
	}
	request := probe.Request{
		Model: c.model, Prompt: probe.RandomWords(tickProbeWords), Fresh: true, MaxTokens: tickProbeTokens,
	}
	if sent, _ := c.send(ctx, request, store.FromTick, tickProbeTimeout); tickCtx.Err() == nil {
		c.probes, c.visit.outcome.Probe = []store.Probe{sent}, &sent
	}
}
