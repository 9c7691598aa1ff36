// Package incident finds the times in which a model was slow, hung or failing,
// and says why. The [Detector] is given a target's intervals and probes, and reads nothing itself.
//
// Each interval becomes a sample. Each signal, such as the mean time to the
// first token, is followed through the samples by a tracker, which compares it
// with the seven days before. Stretches of several signals that overlap are one
// incident, whose cause comes from comparing its traffic with the usual. Its start
// is then moved to where the figure that shows the cause changed.
package incident

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/hung"
	"github.com/tokrec/tokrec/store"
)

// History is how much time before an incident defines what is usual.
const History = 7 * 24 * time.Hour

// Kind says what went wrong.
type Kind string

// The kinds.
const (
	Slow    Kind = "slow"
	Hung    Kind = "hung"
	Failing Kind = "failing"
)

// Cause says why.
type Cause string

// The causes.
const (
	MoreTraffic   Cause = "more_traffic"
	LongerPrompts Cause = "longer_prompts"
	CacheMisses   Cause = "cache_misses"
	SlowerServer  Cause = "slower_server"
	Unknown       Cause = "unknown"
)

// Incident is a time in which one model was slow, hung or failing.
type Incident struct {
	// Target is set by [InScope].
	Target, Model   string
	FromMs, UntilMs int64
	Kind            Kind
	// Source and Metric name what showed it, as the latency report does. Both may be empty.
	Source, Metric string
	// ValueMs and UsualMs are the metric's mean in the incident and before it, or nil if no time was measured.
	ValueMs, UsualMs *float64
	Cause            Cause
	// Detail gives the evidence for the cause.
	Detail string
	// ProbeError is the last failed probe's, in an incident of failing probes.
	ProbeError string
}

// Length is rounded to minutes, which leaves out the seconds by which ticks miss theirs.
func (i *Incident) Length() time.Duration {
	return (time.Duration(i.UntilMs-i.FromMs) * time.Millisecond).Round(time.Minute)
}

// Detector finds the incidents of one target.
type Detector struct {
	hung hung.Detector
	// probes has each model's tick probes that are in no sample yet, in order.
	// Other probes differ in size, and so have no usual time.
	probes map[string][]*store.Probe
	// current follows the model of the last interval.
	current *timeline
	// timelines has the latest timeline of each model.
	timelines map[string]*timeline
	found     []Incident
}

// NewDetector returns a detector for the target that these probes were sent to.
func NewDetector(probes []store.Probe) *Detector {
	d := &Detector{probes: map[string][]*store.Probe{}, timelines: map[string]*timeline{}}
	for i := range probes {
		if probe := &probes[i]; probe.Source == store.FromTick {
			d.probes[probe.Model] = append(d.probes[probe.Model], probe)
		}
	}
	for _, ofModel := range d.probes {
		slices.SortStableFunc(ofModel, func(a, b *store.Probe) int { return cmp.Compare(a.AtMs, b.AtMs) })
	}
	return d
}

// Add takes the next interval of a scan in which each comes singly.
func (d *Detector) Add(interval *store.Interval) {
	d.hung.Add(interval)
	if d.current == nil || d.current.model != interval.Model {
		d.current = d.timelineOf(interval.Model)
	}
	if interval.StartMs < d.current.endMs {
		// The scan gave the model's live history before its imported one, which is older.
		d.found = append(d.found, d.current.finish()...)
		delete(d.timelines, interval.Model)
		d.current = d.timelineOf(interval.Model)
	}
	d.current.addInterval(interval)
}

func (d *Detector) timelineOf(model string) *timeline {
	if d.timelines[model] == nil {
		d.timelines[model] = newTimeline(model, d.probes[model])
		delete(d.probes, model)
	}
	return d.timelines[model]
}

// Incidents ends the search and returns what it found, by time and then by model.
func (d *Detector) Incidents() []Incident {
	for model := range d.probes {
		d.timelineOf(model) // a model that was probed but never read
	}
	found := d.found
	for _, t := range d.timelines {
		found = append(found, t.finish()...)
	}
	for _, stall := range d.hung.Hangs() {
		found = withHang(found, stall)
	}
	slices.SortFunc(found, func(a, b Incident) int {
		return cmp.Or(cmp.Compare(a.FromMs, b.FromMs), cmp.Compare(a.Model, b.Model), cmp.Compare(a.Kind, b.Kind))
	})
	return found
}

// withHang adds a hang to the incidents. It replaces those that it explains:
// a hung server also fails its probes and builds up a queue.
func withHang(incidents []Incident, stall store.Stall) []Incident {
	hang := Incident{
		Model: stall.Model, FromMs: stall.FromMs, UntilMs: stall.UntilMs, Kind: Hung, Cause: Unknown, Detail: hung.Describe(stall),
	}
	var others []Incident
	for _, other := range incidents {
		isWithin := other.FromMs >= hang.FromMs-mergeWithinMs && other.UntilMs <= hang.UntilMs+mergeWithinMs
		switch {
		case other.Model != hang.Model || other.Kind == Hung || !isWithin:
			others = append(others, other)
		case other.Kind == Failing:
			hang.Detail = fmt.Sprintf("%s; %s", hang.Detail, firstClause(other.Detail))
		}
	}
	return append(others, hang)
}
