package sim

import (
	"math"
	"math/rand/v2"
	"time"
)

// Traffic is a seeded workload: an office's day, quieter at weekends, with
// bursts. It is not safe for concurrent use.
type Traffic struct {
	// Overload is the share of the server's capacity that a batch job of long,
	// uncached prompts asks for, beside the usual traffic. From about 0.9 on,
	// requests queue and are preempted. Change it between calls of Advance.
	Overload float64

	peakPerMinute          float64
	zone                   *time.Location
	rng                    *rand.Rand
	day                    int
	halfHour               int64
	dayFactor, burstFactor float64
}

// NewTraffic returns a workload with about peakPerMinute requests a minute on a
// weekday afternoon in zone.
func NewTraffic(peakPerMinute float64, zone *time.Location, seed uint64) *Traffic {
	return &Traffic{peakPerMinute: peakPerMinute, zone: zone, rng: newRand(seed), halfHour: math.MinInt64}
}

// Advance has server serve the requests of [from, to), and leaves its gauges at
// the load at the end. It moves no clock.
func (t *Traffic) Advance(server *Server, from, to time.Time) {
	server.mu.Lock()
	defer server.mu.Unlock()
	for from.Before(to) {
		length := min(to.Sub(from), 5*time.Minute)
		t.serveStretch(server, t.demand(from.Add(length/2)), length)
		from = from.Add(length)
	}
}

// demand returns the rate of requests at a time, as a share of the peak.
func (t *Traffic) demand(at time.Time) float64 {
	local := at.In(t.zone)
	if day := local.YearDay(); day != t.day {
		t.day = day
		t.dayFactor = logNormal(t.rng, 0.15)
		if local.Weekday() == time.Saturday || local.Weekday() == time.Sunday {
			t.dayFactor *= 0.35
		}
	}
	if halfHour := at.Unix() / 1800; halfHour != t.halfHour {
		t.halfHour = halfHour
		t.burstFactor = 0.9 * logNormal(t.rng, 0.15)
		if t.rng.Float64() < 0.08 {
			t.burstFactor *= 2
		}
	}
	return dailyCurve(float64(local.Hour())+float64(local.Minute())/60) * t.dayFactor * t.burstFactor
}

func dailyCurve(hour float64) float64 { return 0.03 + math.Exp(-(hour-14)*(hour-14)/16) }

func (t *Traffic) serveStretch(server *Server, demand float64, length time.Duration) {
	const capacityInPeaks, requestSeconds = 3, 12
	p := server.process
	utilisation := (demand/capacityInPeaks + t.Overload) * logNormal(t.rng, 0.08)
	perMinute := t.peakPerMinute * (demand + t.Overload)
	excess := max(0, utilisation-0.9)
	p.running = int(poisson(t.rng, perMinute/60*requestSeconds*(1+4*min(t.Overload, 1))))
	p.waiting = int(poisson(t.rng, 100*excess))
	p.kvCache = min(0.99, 0.02*t.rng.Float64()+0.9*utilisation)
	if server.config.Engine.isLlama() && p.running > llamaSlots {
		p.waiting += p.running - llamaSlots
		p.running = llamaSlots
	}
	batchShare := t.Overload / (demand + t.Overload)
	requests := poisson(t.rng, perMinute*length.Minutes())
	if requests == 0 {
		p.running, p.waiting = 0, 0 // requests with no tokens would be a hang
	}
	for range requests {
		r := t.request(server, t.rng.Float64() < batchShare)
		if excess > 0 && t.rng.Float64() < excess/3 {
			r.Preemptions = 1
		}
		server.serve(&r)
	}
}

func (t *Traffic) request(server *Server, batch bool) Request {
	const maxTokens, cacheBlockTokens = 1024, 16
	r := Request{
		Prompt:     min(20+int64(900*logNormal(t.rng, 0.9)), contextTokens/4),
		Generation: 1 + int64(240*logNormal(t.rng, 0.8)),
		Streamed:   !batch && t.rng.Float64() < 0.8,
	}
	if batch {
		r.Prompt *= 3
	} else if share := 1.6*t.rng.Float64() - 0.6; share > 0 {
		r.Cached = int64(share*float64(r.Prompt)) / cacheBlockTokens * cacheBlockTokens
	}
	if r.Generation >= maxTokens {
		r.Generation = maxTokens
		r.Finish = FinishLength
	} else if t.rng.Float64() < 0.01 {
		r.Finish = FinishAbort
	}
	delays := server.delays(r.Prompt-r.Cached, logNormal(t.rng, 0.2))
	r.Queue = time.Duration(float64(delays.Queue+time.Millisecond) * (0.4 + 1.2*t.rng.Float64()))
	r.Prefill = delays.Prefill
	r.Decode = delays.PerToken * time.Duration(r.Generation-1)
	return r
}
