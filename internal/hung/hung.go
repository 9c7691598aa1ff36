// Package hung holds the one rule for a hung server: requests have been running
// or waiting for ten minutes, with no token counted, no other sign of progress
// and no successful probe.
package hung

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/tokrec/tokrec/store"
)

// After is how long requests must make no progress for a server to be hung.
const After = 10 * time.Minute

// jitter lets two ticks that are nominally five minutes apart each add up to After.
const jitter = 15 * time.Second

// Stretch is a time in which a model was hung.
type Stretch struct {
	Model string
	// FromMs and UntilMs are the first and last reading that showed the requests.
	FromMs, UntilMs int64
	// Running and Waiting are those of the last reading.
	Running, Waiting int64
}

// String describes the stretch: "2 running and 31 waiting, with no progress for 25 minutes".
func (s Stretch) String() string {
	minutes := (time.Duration(s.UntilMs-s.FromMs) * time.Millisecond).Round(time.Minute) / time.Minute
	length := fmt.Sprintf("%d minutes", minutes)
	if minutes >= 120 {
		length = fmt.Sprintf("%d hours", (minutes+30)/60)
	}
	return fmt.Sprintf("%d running and %d waiting, with no progress for %s", s.Running, s.Waiting, length)
}

// IsLongEnough reports whether requests that have made no progress for so long are hung.
func IsLongEnough(stalledMs int64) bool { return stalledMs >= (After - jitter).Milliseconds() }

// HasRequests reports whether requests were running or waiting at an interval's end. It is
// false with no token counter, since no progress could be seen however well the server works.
func HasRequests(interval *store.Interval) bool {
	return interval.Value(store.Running)+interval.Value(store.Waiting) > 0 && interval.Known.Has(store.GenerationTokens)
}

// HasProgress reports whether an interval shows that the server works.
func HasProgress(interval *store.Interval) bool {
	for field := range (interval.Known & progressFields()).All() {
		if interval.Value(field) > 0 {
			return true
		}
	}
	return false
}

// Fields returns the fields that a [Detector] reads.
func Fields() store.FieldSet {
	return progressFields() | store.Fields(store.Running, store.Waiting)
}

// progressFields are those of which any rise shows that the server works.
func progressFields() store.FieldSet {
	fields := store.Fields(store.ProgressSteps, store.Restarts)
	for _, tokens := range [...]store.Field{store.UncachedTokens, store.CachedTokens, store.GenerationTokens} {
		ofProbes, _ := tokens.OfProbes()
		fields |= store.Fields(tokens, ofProbes)
	}
	return fields
}

// Detector finds the stretches in one target's intervals.
type Detector struct {
	// successesMs has each model's successful probes, in order.
	successesMs map[string][]int64
	// stalled is the run of readings with requests and no progress that the last
	// interval belongs to, however short. It is zero if there is none.
	stalled Stretch
	found   []Stretch
}

// NewDetector returns a detector for the target that these probes were sent to.
func NewDetector(probes []store.Probe) *Detector {
	d := &Detector{successesMs: map[string][]int64{}}
	for i := range probes {
		if probe := &probes[i]; probe.Error == "" {
			d.successesMs[probe.Model] = append(d.successesMs[probe.Model], probe.AtMs)
		}
	}
	for _, times := range d.successesMs {
		slices.Sort(times)
	}
	return d
}

// Add takes the next interval, in the order of a [store.Scan] with Singly set.
func (d *Detector) Add(interval *store.Interval) {
	hasRequests := HasRequests(interval)
	if !hasRequests || !d.continuesStall(interval) {
		d.endStall()
		if !hasRequests {
			return
		}
		d.stalled = Stretch{Model: interval.Model, FromMs: interval.EndMs}
	}
	d.stalled.UntilMs = interval.EndMs
	d.stalled.Running = interval.Value(store.Running)
	d.stalled.Waiting = interval.Value(store.Waiting)
}

// Stretches ends the search and returns what it found.
func (d *Detector) Stretches() []Stretch {
	d.endStall()
	return d.found
}

func (d *Detector) continuesStall(interval *store.Interval) bool {
	if HasProgress(interval) {
		return false
	}
	follows := d.stalled.UntilMs != 0 && d.stalled.UntilMs == interval.StartMs && d.stalled.Model == interval.Model
	return follows && !d.probeSucceeded(interval.Model, interval.StartMs, interval.EndMs)
}

// probeSucceeded reports whether a probe that was sent in [fromMs, untilMs) succeeded.
func (d *Detector) probeSucceeded(model string, fromMs, untilMs int64) bool {
	times := d.successesMs[model]
	next := sort.Search(len(times), func(i int) bool { return times[i] >= fromMs })
	return next < len(times) && times[next] < untilMs
}

func (d *Detector) endStall() {
	if IsLongEnough(d.stalled.UntilMs - d.stalled.FromMs) {
		d.found = append(d.found, d.stalled)
	}
	d.stalled = Stretch{}
}
