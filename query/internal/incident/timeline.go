package incident

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/tokrec/tokrec/store"
)

// timeline follows one model through time.
type timeline struct {
	model string
	// endMs is the end of the last interval.
	endMs int64
	// probes are those that are in no sample yet, and failedProbes those that were and had failed.
	probes, failedProbes []*store.Probe
	trackers             []tracker
	// slots add the recent samples up by half-hour, in order.
	slots []slot
	// workloads has one for each recent interval, in order.
	workloads []workload
	// cachedShare is over the prompts so far whose cached part was known.
	cachedShare mean
	// next is reused for each sample.
	next      sample
	incidents []Incident
}

type slot struct {
	index int64
	sample
}

// finishedTimelines lend their memory to the next ones. Touching fresh memory was a fifth of a query's time.
var finishedTimelines = sync.Pool{New: func() any { return &timeline{} }}

func newTimeline(model string, probes []*store.Probe) *timeline {
	t := finishedTimelines.Get().(*timeline)
	*t = timeline{model: model, probes: probes, slots: t.slots[:0], workloads: t.workloads[:0]}
	all := signals()
	for i := range all {
		if all[i].source != store.FromTick || len(probes) > 0 {
			t.trackers = append(t.trackers, tracker{signal: &all[i]})
		}
	}
	return t
}

func (t *timeline) addInterval(interval *store.Interval) {
	t.addProbesBefore(interval.StartMs)
	t.next.set(interval)
	t.fillInCached(&t.next)
	for len(t.probes) > 0 && t.probes[0].AtMs < interval.EndMs {
		t.takeProbe()
	}
	t.addSample(interval.StartMs, interval.EndMs)
	t.workloads = append(t.workloads, newWorkload(&t.next, interval.StartMs))
	t.endMs = interval.EndMs
}

// fillInCached gives a sample whose cached tokens are unknown, as while a vLLM is
// short of KV space, the usual share. They would otherwise pass for cache misses.
func (t *timeline) fillInCached(s *sample) {
	if s.known.Has(store.CachedTokens) {
		t.cachedShare.add(mean{s.cachedTokens, s.promptTokens()})
	} else if t.cachedShare.count > 0 {
		s.cachedTokens = s.uncachedTokens * t.cachedShare.value()
		s.uncachedTokens -= s.cachedTokens
	}
}

// addProbesBefore makes a sample of each probe before a time that lies in no interval.
func (t *timeline) addProbesBefore(timeMs int64) {
	for len(t.probes) > 0 && t.probes[0].AtMs < timeMs {
		atMs := t.probes[0].AtMs
		t.next = sample{}
		t.takeProbe()
		t.addSample(atMs, atMs)
	}
}

// takeProbe moves the first probe into the next sample.
func (t *timeline) takeProbe() {
	probe := t.probes[0]
	t.probes = t.probes[1:]
	t.next.addProbe(probe)
	if probe.Error != "" {
		t.failedProbes = append(t.failedProbes, probe)
	}
}

func (t *timeline) addSample(startMs, endMs int64) {
	if len(t.slots) > keptSlots {
		t.dropPast(startMs)
	}
	for i := range t.trackers {
		t.trackers[i].add(&t.next, startMs, endMs)
	}
	index := startMs / slotMs
	if len(t.slots) == 0 || t.slots[len(t.slots)-1].index != index {
		t.slots = append(t.slots, slot{index: index})
	}
	t.slots[len(t.slots)-1].add(&t.next)
}

// keptSlots is two days more than the usual needs, so that the past is dropped only now and then.
const keptSlots = 9 * slotsInADay

// dropPast keeps memory flat. If no incident can reach up to a time, it describes
// those before it, and drops the samples that no later one needs.
func (t *timeline) dropPast(nowMs int64) {
	for i := range t.trackers {
		if !t.trackers[i].isSettled(nowMs) {
			return
		}
	}
	t.describeStretches()
	t.slots = slices.DeleteFunc(t.slots, func(s slot) bool { return s.index < (nowMs-History.Milliseconds())/slotMs })
	t.workloads = slices.DeleteFunc(t.workloads, func(w workload) bool { return w.startMs < nowMs-mergeWithinMs })
}

// finish returns the model's slow and failing incidents. The timeline must not be used again.
func (t *timeline) finish() []Incident {
	defer finishedTimelines.Put(t)
	t.addProbesBefore(math.MaxInt64)
	t.describeStretches()
	return t.incidents
}

// describeStretches turns all that the trackers have found into incidents.
func (t *timeline) describeStretches() {
	var stretches []*stretch
	for i := range t.trackers {
		t.trackers[i].closeStretch()
		stretches = append(stretches, t.trackers[i].found...)
		t.trackers[i].found = nil
	}
	for _, kind := range []Kind{Slow, Failing} {
		ofKind := slices.DeleteFunc(slices.Clone(stretches), func(s *stretch) bool { return s.signal.kind != kind })
		for _, group := range overlapping(ofKind) {
			t.incidents = append(t.incidents, t.describe(group))
		}
	}
}

// episode is stretches that overlap or nearly do.
type episode struct {
	fromMs, untilMs int64
	stretches       []*stretch
}

func overlapping(stretches []*stretch) (episodes []episode) {
	slices.SortStableFunc(stretches, func(a, b *stretch) int { return cmp.Compare(a.fromMs, b.fromMs) })
	for _, s := range stretches {
		if len(episodes) == 0 || s.fromMs-episodes[len(episodes)-1].untilMs > mergeWithinMs {
			episodes = append(episodes, episode{fromMs: s.fromMs})
		}
		last := &episodes[len(episodes)-1]
		last.untilMs = max(last.untilMs, s.untilMs)
		last.stretches = append(last.stretches, s)
	}
	return episodes
}

// leadingStretch returns the stretch that stands for an episode: that of the
// first signal which lasts for half of it, or else the longest.
func (t *timeline) leadingStretch(e episode) *stretch {
	for i := range t.trackers {
		for _, s := range e.stretches {
			if s.signal == t.trackers[i].signal && 2*(s.untilMs-s.fromMs) >= e.untilMs-e.fromMs {
				return s
			}
		}
	}
	return slices.MaxFunc(e.stretches, func(a, b *stretch) int { return cmp.Compare(a.untilMs-a.fromMs, b.untilMs-b.fromMs) })
}

func (t *timeline) describe(e episode) Incident {
	lead := t.leadingStretch(e)
	incident := Incident{
		Model: t.model, FromMs: e.fromMs, UntilMs: e.untilMs, Kind: lead.signal.kind, Source: lead.signal.source, Metric: lead.signal.metric,
	}
	if lead.signal.isTime {
		incident.ValueMs = new(lead.value.value())
		incident.UsualMs = new(lead.usual)
	}
	found := newEvidence(&lead.during, t.slotsBefore(e.fromMs), e)
	incident.Cause = found.cause()
	incident.Detail = found.detail(incident.Cause)
	if incident.Kind == Slow {
		incident.FromMs = t.startOfCause(e, found, incident.Cause)
	}
	if incident.Kind == Failing {
		incident.Detail = joinClauses(describeFailures(lead), incident.Detail)
		if incident.Source == store.FromTick {
			incident.ProbeError = t.lastProbeError(lead.untilMs)
		}
	}
	return incident
}

// slotsBefore returns the whole slots of the seven days before a time.
func (t *timeline) slotsBefore(timeMs int64) []slot {
	find := func(ms int64) int {
		at, _ := slices.BinarySearchFunc(t.slots, ms/slotMs, func(s slot, index int64) int { return cmp.Compare(s.index, index) })
		return at
	}
	return t.slots[find(timeMs-History.Milliseconds()):find(timeMs)]
}
