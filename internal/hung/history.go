package hung

import "github.com/tokrec/tokrec/store"

// workFields are the fields of an interval that show progress if they are above 0.
var workFields = func() store.FieldSet {
	fields := store.Fields(store.Restarts)
	for f := range store.CountFields().All() {
		if IsWork(f) {
			fields |= store.Fields(f)
		}
		if ofProbes, ok := f.OfProbes(); ok && IsWork(f) {
			fields |= store.Fields(ofProbes)
		}
	}
	return fields
}()

// Fields returns the fields that a [Detector] reads.
func Fields() store.FieldSet {
	return workFields | store.Fields(store.Running, store.Waiting, store.KVCacheBasisPoints)
}

// Detector finds the hangs in one target's history. The zero value is ready for use.
type Detector struct {
	// last is the stall that the last interval belongs to, however short. It is zero if there is none.
	last  store.Stall
	found []store.Stall
}

// Add takes the next interval, in the order of a [store.Scan] with Singly set.
func (d *Detector) Add(interval *store.Interval) {
	values := &interval.Values
	var now store.Stall
	// With no token counter, no progress could be seen however well the server works.
	if values[store.Running]+values[store.Waiting] > 0 && interval.Known.Has(store.GenerationTokens) {
		now = store.Stall{
			Sign: store.NoProgress, Model: interval.Model, FromMs: interval.EndMs, UntilMs: interval.EndMs, Work: d.last.Work,
			Running: values[store.Running], Waiting: values[store.Waiting], KVCacheBasisPoints: values[store.KVCacheBasisPoints],
		}
		for f := range (interval.Known & workFields).All() {
			now.Work += values[f]
		}
		if d.last.UntilMs == interval.StartMs && d.last.Model == interval.Model {
			now = Extend(d.last, now)
		}
	}
	if now.FromMs != d.last.FromMs || now.Model != d.last.Model {
		d.keep(d.last)
	}
	d.last = now
}

// AddEvent takes an event, in any order.
func (d *Detector) AddEvent(e *store.Event) {
	if e.Kind == store.EventKind(store.Timeout) && e.Detail == SilentDetail {
		d.keep(store.Stall{Sign: store.Silent, Model: e.Model, FromMs: e.FromMs, UntilMs: e.UntilMs})
	}
}

// Hangs ends the search and returns what it found.
func (d *Detector) Hangs() []store.Stall {
	d.keep(d.last)
	d.last = store.Stall{}
	return d.found
}

func (d *Detector) keep(s store.Stall) {
	if isLongEnough(s) {
		d.found = append(d.found, s)
	}
}
