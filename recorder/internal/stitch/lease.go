package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/store"
)

// LeaseID is a prober's claim on the process that it has just read.
type LeaseID struct {
	id         uint64
	routed     string
	generation int
}

// Lease holds back the intervals of the process that serves a model, until
// [History.Settle] or the end of the stretch.
func (h *History) Lease(_, model string, id uint64, during TimeRange) LeaseID {
	p := &h.Server
	if h.IsRouter {
		p = h.Process(model)
	}
	p.Leases = append(p.Leases, Lease{id, during})
	return LeaseID{id, p.Routed, p.Generation}
}

// Settle ends a lease. The cost is owed only if the process is still the one that was probed.
func (h *History) Settle(ticket LeaseID, cost store.Interval) {
	p := h.Process(ticket.routed)
	if p.Generation != ticket.generation {
		return
	}
	p.Leases = slices.DeleteFunc(p.Leases, func(l Lease) bool { return l.ID == ticket.id })
	at := slices.IndexFunc(p.Debts, func(debt store.Interval) bool { return debt.Model == cost.Model })
	if at < 0 {
		at, p.Debts = len(p.Debts), append(p.Debts, store.Interval{Model: cost.Model})
	}
	for f, amount := range cost.Values {
		p.Debts[at].Values[f] += amount
	}
	if len(p.Leases) == 0 {
		h.add(p.release())
	}
}

// WithoutProbes returns how many of the requests in a log were users', and
// cancels the others' debt. It is for a log that outlived its last reading.
func (h *History) WithoutProbes(requests int64) int64 {
	for i := range h.Server.Debts {
		owed := &h.Server.Debts[i].Values[store.Requests]
		paid := min(*owed, requests)
		*owed, requests = *owed-paid, requests-paid
	}
	return requests
}
