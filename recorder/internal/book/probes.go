package book

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

// Probes keeps tokrec's own probes out of usage.
//
// A probe's cost is known only when it ends, but a tick may read its tokens
// before that. So a prober takes a lease, and while there is one, rows are
// deferred instead of being stored.
type Probes struct {
	Leases   []Lease          `json:"leases,omitempty"`
	Deferred []store.Interval `json:"deferred,omitempty"`
	// Unapplied is what probes added to the counters and no row has shown yet.
	Unapplied []ProbeUsage `json:"unapplied,omitempty"`
}

// ProbeTarget says where and when a probe was sent.
type ProbeTarget struct {
	// Source is empty for any source of the address.
	Address string `json:"address,omitempty"`
	Source  string `json:"source,omitempty"`
	// SentClockMs is the clock's time, not a timestamp.
	SentClockMs int64 `json:"sent_clock_ms,omitempty"`
	// AfterReading says that the process had just been read, so that the probe is known to have gone to it.
	AfterReading bool `json:"after_reading,omitempty"`
}

// Lease is a probe in flight.
type Lease struct {
	ID LeaseID `json:"id,string"`
	ProbeTarget
	UntilClockMs int64 `json:"until_clock_ms"`
}

// ProbeUsage is the cost of probes that have ended.
type ProbeUsage struct {
	ProbeTarget
	store.Interval
}

// LeaseID names a lease.
type LeaseID uint64

// Lease defers the rows until [Book.Settle], or until the lease lapses.
func (b Book) Lease(lease Lease) { b.Leases = append(b.Leases, lease) }

// Settle ends a lease, and takes the probe's cost out of the rows that show it.
// If the lease has ended because its process has, the cost is in no row.
func (b Book) Settle(id LeaseID, cost store.Interval) {
	at := slices.IndexFunc(b.Leases, func(l Lease) bool { return l.ID == id })
	if at < 0 {
		return
	}
	b.addUnapplied(ProbeUsage{b.Leases[at].ProbeTarget, cost})
	b.Leases = slices.Delete(b.Leases, at, at+1)
	b.releaseRows()
}

func (b Book) addUnapplied(added ProbeUsage) {
	at := slices.IndexFunc(b.Unapplied, func(u ProbeUsage) bool {
		return u.Model == added.Model && u.Address == added.Address && u.Source == added.Source && u.AfterReading == added.AfterReading
	})
	if at < 0 {
		b.Unapplied = append(b.Unapplied, added)
		return
	}
	intervals.Add(&b.Unapplied[at].Interval, &added.Interval)
	b.Unapplied[at].SentClockMs = added.SentClockMs
}

// DropLapsedLeases forgets the probes whose process was killed, and reports whether there were any.
func (b Book) DropLapsedLeases(clockMs int64) bool {
	const clockStepMs = 5 * 60 * 1000
	leases := len(b.Leases)
	b.Leases = slices.DeleteFunc(b.Leases, func(l Lease) bool {
		return clockMs > l.UntilClockMs || clockMs < l.SentClockMs-clockStepMs
	})
	return len(b.Leases) < leases
}

// DropProbes forgets the probes that no later reading will show.
func (b Book) DropProbes(isLost func(ProbeTarget) bool) {
	b.Leases = slices.DeleteFunc(b.Leases, func(l Lease) bool { return isLost(l.ProbeTarget) })
	b.DropProbeUsage(isLost)
}

// DropProbeUsage is [Book.DropProbes] for those that have ended.
func (b Book) DropProbeUsage(isLost func(ProbeTarget) bool) {
	// The deferred rows are the last in which those probes can be.
	b.subtractProbeUsage(b.Deferred)
	b.Unapplied = slices.DeleteFunc(b.Unapplied, func(u ProbeUsage) bool { return isLost(u.ProbeTarget) })
}

// subtractProbeUsage moves what probes cost from the rows' usage into their fields for probes.
func (b Book) subtractProbeUsage(rows []store.Interval) {
	if len(b.Unapplied) == 0 {
		return
	}
	subtract := func(owed, row *store.Interval) {
		if requestlog.IsFromRecords(row) {
			subtractFromLoggedRow(owed, row)
		} else {
			subtractFromRow(owed, row, b.Servers.PromptIncludesCached())
		}
	}
	for u := range b.Unapplied {
		owed := &b.Unapplied[u].Interval
		for i := range rows {
			if rows[i].Model == owed.Model {
				subtract(owed, &rows[i])
			}
		}
		// A probe may know its model by an alias, which no row carries, and a log may not know it at all.
		for i := range rows {
			if rows[i].Model != owed.Model && (!b.Servers.Serves(owed.Model) || rows[i].Model == requestlog.Several) {
				subtract(owed, &rows[i])
			}
		}
	}
	// Work time is an estimate on most engines, so what is left of it is dropped with the rest.
	b.Unapplied = slices.DeleteFunc(b.Unapplied, func(u ProbeUsage) bool { return intervals.Tokens(&u.Interval)+u.Values[store.Requests] == 0 })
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

	if servedNoUser := tookAny && intervals.Tokens(row) == 0; servedNoUser {
		for _, work := range []store.Field{store.PrefillMs, store.DecodeMs} {
			owed.Values[work] = row.Values[work]
			take(work, work)
		}
	}
	intervals.CapAtTokens(row)
}

// subtractFromLoggedRow is subtractFromRow for a row made of request records,
// which also has the probes' latencies and how they ended.
func subtractFromLoggedRow(owed, row *store.Interval) {
	if row.Values[store.Requests] == 0 {
		return // the probes' records are yet to come
	}
	// Of a request that broke off, a log may give only the sum of prompt and output, as estimated prompt.
	if excess := owed.Values[store.GenerationTokens] - row.Values[store.GenerationTokens]; excess > 0 {
		asPrompt := min(excess, row.Values[store.EstimatedTokens])
		owed.Add(store.GenerationTokens, -asPrompt)
		owed.Add(store.UncachedTokens, asPrompt)
	}
	before := *row
	subtractFromRow(owed, row, true)
	var taken store.Interval
	for f := store.UncachedTokens; f <= store.DecodeMs; f++ {
		taken.Add(f, before.Values[f]-row.Values[f])
	}
	requestlog.RemoveProbeLatencies(row, &taken)
	intervals.Set(row, store.Failed, min(row.Values[store.Failed], row.Values[store.Requests]))
	intervals.Set(row, store.Aborted, min(row.Values[store.Aborted], row.Values[store.Requests]-row.Values[store.Failed]))
}
