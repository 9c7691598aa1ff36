package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/store"
)

const notLoaded = "the model is not loaded"

// recordRouter stitches each model that a router has, or once had, in a process of its own.
func (h *History) recordRouter(o legacyObservation) (own Result, models []RoutedResult) {
	for _, listed := range o.Models {
		// A model that has never been loaded needs no state: the router's own stands for it.
		if listed.State != store.Down && h.Process(listed.Model) == &h.Server {
			s := &h.Server
			h.Routed = append(h.Routed, Process{Routed: listed.Model, Timeline: Timeline{
				AttemptMs: s.GoneMs, State: store.Down, FirstGoneMs: s.FirstGoneMs, GoneMs: s.GoneMs, VacantMs: s.VacantMs,
			}})
		}
	}
	bridged := false
	for i := range h.Routed {
		p := &h.Routed[i]
		attempt := legacyScrape{State: store.Down, Detail: notLoaded}
		if at := slices.IndexFunc(o.Models, func(m RoutedAttempt) bool { return m.Model == p.Routed }); at >= 0 && o.Models[at].State != store.Down {
			attempt = o.Models[at].legacyScrape
		}
		attempt.AtMs, attempt.ClockMs = o.AtMs, o.ClockMs
		result := h.step(p, attempt)
		if attempt.State == store.Down {
			p.VacantMs = o.AtMs
		}
		bridged = bridged || result.Verdict == Continued
		models = append(models, RoutedResult{p.Routed, result})
	}

	// To the state kept for the address itself, a router is a server that is down:
	// whatever is found there next, or is loaded next, starts from zero.
	server := &h.Server
	own = Result{State: store.Up}
	h.Batch.Events = append(h.Batch.Events, server.endRun()...)
	h.add(server.endProbing())
	server.note(o.AtMs, store.Down)
	if !bridged {
		h.Batch.Events = append(h.Batch.Events, server.holesBefore(o.AtMs)...)
	}
	server.Holes, server.VacantMs, h.IsRouter = nil, o.AtMs, true
	return own, models
}

// followServer passes what happened at the address on to the models behind it.
func (h *History) followServer(atMs int64, state store.State) {
	replaced := state == store.Up
	if replaced {
		h.IsRouter, state = false, store.Down
	}
	for i := range h.Routed {
		p := &h.Routed[i]
		if len(p.Leases) == 0 {
			h.add(p.release())
		}
		h.Batch.Events = append(h.Batch.Events, p.endRun()...)
		// While the router is silent, its own holes stand for a model that was not loaded.
		if replaced || p.VacantMs != p.AttemptMs {
			p.note(atMs, state)
		} else if isGone(state) {
			p.GoneMs = atMs
		}
		if replaced {
			p.VacantMs = atMs
		}
	}
}

// Process returns the process that serves a model.
func (h *History) Process(model string) *Process {
	for i := range h.Routed {
		if h.Routed[i].Routed == model {
			return &h.Routed[i]
		}
	}
	return &h.Server
}
