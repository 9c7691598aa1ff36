package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

// probeAccount keeps tokrec's own probes out of usage.
//
// A probe's cost is known only when it ends, but a tick may read its tokens
// before that. So a prober takes a lease, and while there is one, rows are
// deferred instead of being stored.
type probeAccount struct {
	Leases   []probeLease     `json:"leases,omitempty"`
	Deferred []store.Interval `json:"deferred,omitempty"`
	// Unapplied is what probes added to the counters and no row has shown yet.
	Unapplied []probeUsage `json:"unapplied,omitempty"`
}

// probeTarget says where and when a probe was sent.
type probeTarget struct {
	// Source is empty for any source of the address.
	Address string `json:"address,omitempty"`
	Source  string `json:"source,omitempty"`
	// SentClockMs is the clock's time, not a timestamp.
	SentClockMs int64 `json:"sent_clock_ms,omitempty"`
	// AfterReading says that the process had just been read, so that the probe is known to have gone to it.
	AfterReading bool `json:"after_reading,omitempty"`
}

// probeLease is a probe in flight.
type probeLease struct {
	ID LeaseID `json:"id,string"`
	probeTarget
	UntilClockMs int64 `json:"until_clock_ms"`
}

// probeUsage is the cost of probes that have ended.
type probeUsage struct {
	probeTarget
	store.Interval
}

// LeaseID names a lease.
type LeaseID uint64

// Lease defers the target's rows until [History.Settle], or the end of the range.
// It is for a probe of a source that has just been tried.
func (h *History) Lease(address, name string, id uint64, during TimeRange) LeaseID {
	target := probeTarget{Address: address, Source: name, SentClockMs: during.FromMs}
	if at, found := h.findSource(address, name); found {
		target.AfterReading = h.Sources[at].ReadMs == h.AttemptMs
	}
	h.Leases = append(h.Leases, probeLease{LeaseID(id), target, during.UntilMs})
	return LeaseID(id)
}

// Settle ends a lease, and takes the probe's cost out of the rows that show it.
// If the lease has ended because its process has, the cost is in no row.
func (h *History) Settle(id LeaseID, cost store.Interval) {
	at := slices.IndexFunc(h.Leases, func(l probeLease) bool { return l.ID == id })
	if at < 0 {
		return
	}
	h.addUnapplied(probeUsage{h.Leases[at].probeTarget, cost})
	h.Leases = slices.Delete(h.Leases, at, at+1)
	h.releaseRows()
}

func (h *History) addUnapplied(added probeUsage) {
	at := slices.IndexFunc(h.Unapplied, func(u probeUsage) bool {
		return u.Model == added.Model && u.Address == added.Address && u.Source == added.Source && u.AfterReading == added.AfterReading
	})
	if at < 0 {
		h.Unapplied = append(h.Unapplied, added)
		return
	}
	addInterval(&h.Unapplied[at].Interval, &added.Interval)
	h.Unapplied[at].SentClockMs = added.SentClockMs
}

// dropLapsedLeases forgets the probes whose process was killed.
func (h *History) dropLapsedLeases(clockMs int64) {
	const clockStepMs = 5 * 60 * 1000
	h.Leases = slices.DeleteFunc(h.Leases, func(l probeLease) bool {
		return clockMs > l.UntilClockMs || clockMs < l.SentClockMs-clockStepMs
	})
}

// dropUsageOfLostProbes forgets the probes that went to a source's last process,
// whose counters will never be read again. nextStartedMs is the start time of
// the process that has taken its place, or 0.
func (h *History) dropUsageOfLostProbes(t *tick, s *source, nextStartedMs int64) {
	if t.expectsLog && t.Logged.Gap == "" || s.isShared(t.stampMs) {
		return // a log outlives its process, and of several processes any may have served the probe
	}
	isLost := func(p probeTarget) bool {
		const toleranceMs = 1000
		switch {
		case p.Address != s.Address && h.HasReplicas, p.Source != s.Name:
			return false
		case s.ReadMs == 0 && s.GoneMs == 0, s.Moves > 0:
			return true // its tokens are among those that are left out
		case nextStartedMs == 0:
			return p.AfterReading
		case p.AfterReading:
			return nextStartedMs > p.SentClockMs-toleranceMs
		}
		return nextStartedMs > p.SentClockMs+toleranceMs
	}
	h.Leases = slices.DeleteFunc(h.Leases, func(l probeLease) bool { return isLost(l.probeTarget) })
	// The deferred rows are the last in which those probes can be.
	h.subtractProbeUsage(h.Deferred)
	h.Unapplied = slices.DeleteFunc(h.Unapplied, func(u probeUsage) bool { return isLost(u.probeTarget) })
}

// subtractProbeUsage moves what probes cost from the rows' usage into their fields for probes.
func (h *History) subtractProbeUsage(rows []store.Interval) {
	if len(h.Unapplied) == 0 {
		return
	}
	subtract := func(owed, row *store.Interval) {
		if requestlog.IsFromRecords(row) {
			subtractFromLoggedRow(owed, row)
		} else {
			subtractFromRow(owed, row, h.promptIncludesCached())
		}
	}
	for u := range h.Unapplied {
		owed := &h.Unapplied[u].Interval
		for i := range rows {
			if rows[i].Model == owed.Model {
				subtract(owed, &rows[i])
			}
		}
		// A probe may know its model by an alias, which no row carries, and a log may not know it at all.
		for i := range rows {
			if rows[i].Model != owed.Model && (!h.hasModel(owed.Model) || rows[i].Model == requestlog.Several) {
				subtract(owed, &rows[i])
			}
		}
	}
	// Work time is an estimate on most engines, so what is left of it is dropped with the rest.
	h.Unapplied = slices.DeleteFunc(h.Unapplied, func(u probeUsage) bool { return tokens(&u.Interval)+u.Values[store.Requests] == 0 })
}

func (h *History) hasModel(model string) bool {
	return slices.ContainsFunc(h.Sources, func(s *source) bool { return (!s.Unlisted || s.Routed) && slices.Contains(s.Models, model) })
}

func (h *History) promptIncludesCached() bool {
	return slices.ContainsFunc(h.Sources, func(s *source) bool { return !s.Unlisted && s.PromptIncludesCached })
}

func subtractFromRow(owed, row *store.Interval, promptIncludesCached bool) {
	var tookAny bool
	take := func(owedField, rowField store.Field) {
		if taken := min(owed.Values[owedField], row.Values[rowField]); taken > 0 {
			ofProbes, _ := rowField.OfProbes()
			owed.Values[owedField] -= taken
			row.Values[rowField] -= taken
			row.Add(ofProbes, taken)
			tookAny = true
		}
	}
	if !row.Known.Has(store.CachedTokens) && !promptIncludesCached {
		owed.Values[store.CachedTokens] = 0 // such a server never counted them
	}
	if !row.Known.Has(store.Requests) {
		owed.Values[store.Requests] = 0
	}
	for f := store.UncachedTokens; f <= store.DecodeMs; f++ {
		take(f, f)
	}
	// A reply need not say how much of its prompt came from the cache.
	take(store.UncachedTokens, store.CachedTokens)
	take(store.CachedTokens, store.UncachedTokens)

	if servedNoUser := tookAny && tokens(row) == 0; servedNoUser {
		for _, work := range []store.Field{store.PrefillMs, store.DecodeMs} {
			owed.Values[work] = row.Values[work]
			take(work, work)
		}
	}
	capEstimated(row)
}

// subtractFromLoggedRow is subtractFromRow for a row made of request records,
// which also has the probes' latencies and how they ended.
func subtractFromLoggedRow(owed, row *store.Interval) {
	if row.Value(store.Requests) == 0 {
		return // the probes' records are yet to come
	}
	// Of a request that broke off, a log may give only the sum of prompt and output, as estimated prompt.
	if excess := owed.Value(store.GenerationTokens) - row.Value(store.GenerationTokens); excess > 0 {
		asPrompt := min(excess, row.Value(store.EstimatedTokens))
		owed.Add(store.GenerationTokens, -asPrompt)
		owed.Add(store.UncachedTokens, asPrompt)
	}
	before := *row
	subtractFromRow(owed, row, true)
	var taken store.Interval
	for f := store.UncachedTokens; f <= store.DecodeMs; f++ {
		taken.Add(f, before.Value(f)-row.Value(f))
	}
	requestlog.RemoveProbeLatencies(row, &taken)
	set(row, store.Failed, min(row.Value(store.Failed), row.Value(store.Requests)))
	set(row, store.Aborted, min(row.Value(store.Aborted), row.Value(store.Requests)-row.Value(store.Failed)))
}
