package recorder

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/probe"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// claim is the right to probe a process that has just been read, without the
// probe's tokens being billed (rule 11). It must be settled.
type claim struct {
	visit  *visit
	ticket stitch.LeaseID
	server probe.Server
	// model is the ledger's name for the model, or empty if the server gave no reading.
	model string
	// load is that of the reading, and cachedKnown says that it counts cached tokens.
	load        stitch.Model
	cachedKnown bool

	cost   probe.Cost
	probes []store.Probe
}

// readingOf returns the visit's reading of a model, or of its first one if model is empty.
func (v *visit) readingOf(model string) (reading *stitch.Reading, routed string) {
	for _, m := range v.answer.Sources {
		if !v.answer.Router {
			return m.Reading, ""
		}
		if m.Reading != nil && (model == "" || model == m.Name) {
			return m.Reading, m.Name
		}
	}
	return nil, ""
}

// claim leases the process that serves a model, for a probe that takes timeout at most.
func (r Recorder) claim(v *visit, model string, timeout time.Duration) *claim {
	// The lease also outlasts the wait for the lock with which it is settled.
	const grace = 2 * time.Minute
	reading, routed := v.readingOf(model)
	c := &claim{
		visit:  v,
		server: probe.Server{BaseURL: v.address.BaseURL(), HTTP: v.client.HTTP, Router: routed != "", Now: r.now},
		load:   stitch.Model{Running: store.Unknown, Waiting: store.Unknown, KVCacheBasisPoints: store.Unknown},
	}
	if models := v.history.Process(routed).Models; reading != nil && v.outcome.State == store.Up {
		at := max(0, slices.Index(models, model))
		c.server.Engine, c.model, c.load = reading.Engine, models[at], reading.Models[at]
		c.cachedKnown = slices.ContainsFunc(reading.Counters, func(c stitch.Counter) bool { return c.Field == store.CachedTokens })
	}
	now := r.now()
	c.ticket = v.history.Lease(v.answer.Address, routed, rand.Uint64(), stitch.TimeRange{FromMs: now.UnixMilli(), UntilMs: now.Add(timeout + grace).UnixMilli()})
	return c
}

// send runs one probe and notes its cost.
func (c *claim) send(ctx context.Context, request probe.Request, source string, timeout time.Duration) (store.Probe, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	sentMs := c.server.Now().UnixMilli()
	result := probe.Run(ctx, c.server, request)
	c.cost.Add(result.Cost)
	// Only the llama.cpp builds that count cached tokens count an embedding's prompt.
	if result.API == probe.Embeddings && c.server.Engine == engine.LlamaCpp && c.cachedKnown && result.PromptTokens != nil {
		c.cost.ComputedTokens += *result.PromptTokens
	}

	scaled := func(value *float64, scale float64) int64 {
		if value == nil || !(*value >= 0 && *value*scale < 1<<53) {
			return store.Unknown
		}
		return int64(math.Round(*value * scale))
	}
	count := func(value *int64) int64 {
		if value == nil {
			return store.Unknown
		}
		return *value
	}
	p := store.Probe{
		AtMs: sentMs, Source: source, Model: cmp.Or(c.model, c.lastKnownModel(request.Model)),
		TTFTUs: scaled(result.TTFTMs, 1000), TPOTUs: scaled(result.TPOTMs, 1000),
		EndToEndUs: scaled(result.E2EMs, 1000), MaxGapUs: scaled(result.MaxGapMs, 1000),
		PromptTokens: count(result.PromptTokens), GenerationTokens: count(result.GenerationTokens),
		PrefillTokensPerHour: scaled(result.PrefillTokensPerSecond, 3600),
		DecodeTokensPerHour:  scaled(result.DecodeTokensPerSecond, 3600),
		Running:              c.load.Running, Waiting: c.load.Waiting, KVCacheBasisPoints: c.load.KVCacheBasisPoints,
	}
	if result.Err != nil {
		p.Error = result.Err.Error()
	}
	return p, result.Err
}

// lastKnownModel keeps the probes of a server that gave no reading in the rows of its other probes.
func (c *claim) lastKnownModel(asked string) string {
	if models := c.visit.history.Target.Models; len(models) > 0 && asked == "" {
		return models[0]
	}
	return cmp.Or(asked, c.visit.Name)
}

// settle hands the claim's cost and probes to a freshly loaded history.
func (c *claim) settle(h *stitch.History) {
	cost := store.Interval{Model: c.model}
	cost.Add(store.UncachedTokens, c.cost.ComputedTokens)
	cost.Add(store.CachedTokens, c.cost.CachedTokens)
	cost.Add(store.GenerationTokens, c.cost.GenerationTokens)
	cost.Add(store.Requests, c.cost.Requests)
	cost.Add(store.FinishedLength, c.cost.FinishedLength)
	cost.Add(store.PrefillMs, c.cost.PrefillMs)
	cost.Add(store.DecodeMs, c.cost.DecodeMs)
	h.Settle(c.ticket, cost)
	h.Batch.Probes = append(h.Batch.Probes, c.probes...)
}
