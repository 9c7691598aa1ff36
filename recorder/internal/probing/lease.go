package probing

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/book"
	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/probe"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// leaseGrace makes a lease outlast the wait for the lock with which it is settled.
const leaseGrace = 2 * time.Minute

// Lease holds back the usage of one process while it is probed, and collects
// what the probes cost. It must be settled; one that is not lapses, and its
// probes then count as usage.
type Lease struct {
	// Target is the name of the probed target.
	Target string
	// Replica is the address of the probed replica, or empty if the target has none.
	Replica string

	id          book.LeaseID
	client      *fetch.Client
	server      probe.Server
	hints       observed.Hints
	readTimeout time.Duration
	// model is the ledger's name for the probed model, or empty if the server gave no reading.
	model string
	// lastModel is the first model of the target's last reading, if it has had one.
	lastModel string
	// load is that of the reading.
	load observed.Model

	cost   probe.Cost
	probes []store.Probe
}

// lease takes a lease on the process that serves a model, for probes that take timeout at most.
func (s Snapshot) lease(server Server, model string, timeout time.Duration) *Lease {
	answer := server.Answer
	source := sourceFor(answer, model)
	l := &Lease{
		Target: s.History.Target.Name, client: server.Client, hints: answer.Hints, readTimeout: s.ReadTimeout,
		server: probe.NewServer(server.Client, source.Reading, answer.Router, s.Now),
		load:   observed.Model{Running: store.Unknown, Waiting: store.Unknown, KVCacheBasisPoints: store.Unknown},
	}
	// A server that gave no reading is most likely the engine that it was, which may load a model for any request.
	if last := s.History.Target.Engine; source.Reading == nil && engine.QuirksOf(last).LoadsOnRequest() {
		l.server.Engine = last
	}
	if s.HasReplicas {
		l.Replica = answer.Address
	}
	if models := s.History.Target.Models; len(models) > 0 {
		l.lastModel = models[0]
	}
	if models := s.storedModels(answer.Address, source.Name); source.Reading != nil && len(models) > 0 {
		index := max(0, slices.Index(models, model))
		l.model = models[index]
		l.load = source.Reading.Models[index]
	}

	// Behind a merged body, any of the processes may get the probe.
	leased := source.Name
	if !answer.Router && len(answer.Sources) > 1 {
		leased = ""
	}
	now := s.Now()
	during := timerange.Range{FromMs: now.UnixMilli(), UntilMs: now.Add(timeout + leaseGrace).UnixMilli()}
	l.id = book.LeaseID(rand.Uint64())
	s.History.Lease(answer.Address, leased, l.id, during)
	return l
}

// isReady asks the leased server whether it would serve a model without loading or waking it.
func (l *Lease) isReady(ctx context.Context, model string) bool {
	ctx, cancel := context.WithTimeout(ctx, l.readTimeout)
	defer cancel()
	return l.client.IsReady(ctx, l.server.Engine, model, l.server.Router)
}

// Send runs one probe and adds its cost to the lease. source is what the probe
// is stored under. serverMessage is what the server said of a failure.
func (l *Lease) Send(ctx context.Context, request probe.Request, source string, timeout time.Duration) (_ store.Probe, serverMessage string) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	sentMs := l.server.Now().UnixMilli()
	result := probe.Run(ctx, l.server, request)
	l.cost.Add(result.Cost)

	sent := store.Probe{
		AtMs: sentMs, Source: source,
		// The probes of a server that gave no reading go into the rows of its other probes.
		Model:  cmp.Or(l.model, request.Model, l.lastModel, l.Target),
		TTFTUs: scaled(result.TTFTMs, 1000), TPOTUs: scaled(result.TPOTMs, 1000),
		EndToEndUs: scaled(result.E2EMs, 1000), MaxGapUs: scaled(result.MaxGapMs, 1000),
		PromptTokens: orUnknown(result.PromptTokens), GenerationTokens: orUnknown(result.GenerationTokens),
		PrefillTokensPerHour: scaled(result.PrefillTokensPerSecond, 3600),
		DecodeTokensPerHour:  scaled(result.DecodeTokensPerSecond, 3600),
		Running:              l.load.Running, Waiting: l.load.Waiting, KVCacheBasisPoints: l.load.KVCacheBasisPoints,
	}
	if result.Err != nil {
		sent.Error = result.Err.Error()
	}
	if result.Err != nil && l.Replica != "" {
		sent.Error += " (replica " + l.Replica + ")"
	}
	if serverError, ok := errors.AsType[*probe.ServerError](result.Err); ok {
		serverMessage = serverError.Message
	}
	return sent, serverMessage
}

// scaled converts a figure to the whole number that is stored. One that is missing or out of range is unknown.
func scaled(value *float64, scale float64) int64 {
	const limit = 1 << 53
	if value != nil && *value >= 0 && *value*scale < limit {
		return int64(math.Round(*value * scale))
	}
	return store.Unknown
}

func orUnknown(count *int64) int64 {
	if count == nil {
		return store.Unknown
	}
	return *count
}

// Stall runs the requests of a stall, and adds their cost to the lease.
func (l *Lease) Stall(ctx context.Context, o probe.StallOptions) (probe.StallResult, error) {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	result, err := probe.Stall(ctx, l.server, o)
	l.cost.Add(result.Cost)
	return result, err
}

// Keep has a probe stored when the lease is settled.
func (l *Lease) Keep(sent store.Probe) { l.probes = append(l.probes, sent) }

// Settle ends the lease, and hands its cost and its kept probes to a freshly loaded history.
func (l *Lease) Settle(history *stitch.History) {
	cost := store.Interval{Model: l.model}
	if history.UsageIsLogged() {
		usage := l.cost.Usage
		cost.Add(store.UncachedTokens, usage.PromptTokens-usage.CachedTokens)
		cost.Add(store.CachedTokens, usage.CachedTokens)
		cost.Add(store.GenerationTokens, usage.GenerationTokens)
		cost.Add(store.Requests, usage.Requests)
	} else {
		cost.Add(store.UncachedTokens, l.cost.ComputedTokens)
		cost.Add(store.CachedTokens, l.cost.CachedTokens)
		cost.Add(store.GenerationTokens, l.cost.GenerationTokens)
		cost.Add(store.Requests, l.cost.Requests)
	}
	cost.Add(store.FinishedLength, l.cost.FinishedLength)
	cost.Add(store.PrefillMs, l.cost.PrefillMs)
	cost.Add(store.DecodeMs, l.cost.DecodeMs)
	history.Book().Settle(l.id, cost)
	history.Batch.Probes = append(history.Batch.Probes, l.probes...)
}

// Load is how busy a server is. Each figure may be store.Unknown.
type Load struct {
	Running, Waiting, KVCacheBasisPoints int64
	BusySlots, Slots                     int64
}

// CurrentLoad asks the leased server how busy it is now. Nothing of the answer is stored.
func (l *Lease) CurrentLoad(ctx context.Context, model string) Load {
	ctx, cancel := context.WithTimeout(ctx, l.readTimeout)
	defer cancel()
	load := Load{store.Unknown, store.Unknown, store.Unknown, store.Unknown, store.Unknown}
	var slotReader sync.WaitGroup
	slotReader.Go(func() {
		if busy, total, ok := probe.Slots(ctx, l.server, model); ok {
			load.BusySlots = int64(busy)
			load.Slots = int64(total)
		}
	})
	if reading := sourceFor(l.client.Observe(ctx, l.hints), model).Reading; reading != nil {
		gauges := reading.Models[max(0, modelIndex(reading, model))]
		load.Running = gauges.Running
		load.Waiting = gauges.Waiting
		load.KVCacheBasisPoints = gauges.KVCacheBasisPoints
	}
	slotReader.Wait()
	return load
}
