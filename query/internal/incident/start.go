package incident

import (
	"cmp"
	"math"
	"slices"
)

// A stretch begins at a raised value, which dates an incident poorly: few
// requests vary so much that some look ordinary in an incident and some look
// slow before it, and a queue takes time to build. The figure that shows the
// cause varies less and changes at once, so the start is taken from that.

// workload is the part of an interval's sample that shows a cause. One is kept
// for every interval, so it is small.
type workload struct {
	startMs                                       int64
	lengthMs, requests, perTokenMs                float32
	uncachedTokens, cachedTokens, generatedTokens float32
	untimedRequests, untimedPromptTokens          float32
}

func newWorkload(s *sample, startMs int64) workload {
	return workload{
		startMs: startMs, lengthMs: float32(s.lengthMs), requests: float32(s.requests), perTokenMs: float32(s.perToken().value()),
		uncachedTokens: float32(s.uncachedTokens), cachedTokens: float32(s.cachedTokens), generatedTokens: float32(s.generatedTokens),
		untimedRequests: float32(s.untimedRequests), untimedPromptTokens: float32(s.untimedPromptTokens),
	}
}

func (w *workload) sample() *sample {
	return &sample{
		lengthMs: float64(w.lengthMs), requests: float64(w.requests), itl: mean{float64(w.perTokenMs), 1},
		uncachedTokens: float64(w.uncachedTokens), cachedTokens: float64(w.cachedTokens), generatedTokens: float64(w.generatedTokens),
		untimedRequests: float64(w.untimedRequests), untimedPromptTokens: float64(w.untimedPromptTokens),
	}
}

// startOfCause returns the reading that best parts the intervals that look usual from
// those that show the cause. Where none does so better than the episode's start, it returns that.
func (t *timeline) startOfCause(e episode, found *evidence, cause Cause) int64 {
	first, _ := slices.BinarySearchFunc(t.workloads, e.fromMs, func(w workload, ms int64) int { return cmp.Compare(w.startMs, ms) })
	startMs := e.fromMs
	var gain, bestGain float64
	// Looking back no further than a pause keeps the incident clear of the one before.
	for i := first - 1; i >= 0 && t.workloads[i].startMs >= e.fromMs-mergeWithinMs; i-- {
		gain += found.likeness(cause, t.workloads[i].sample())
		if gain > bestGain {
			bestGain = gain
			startMs = t.workloads[i].startMs
		}
	}
	// From the sample that confirmed it on, it was an incident whatever its cause.
	latestMs := slices.MinFunc(e.stretches, func(a, b *stretch) int { return cmp.Compare(a.confirmedFromMs, b.confirmedFromMs) }).confirmedFromMs
	gain = 0
	for i := first + 1; i < len(t.workloads) && t.workloads[i].startMs <= latestMs; i++ {
		gain -= found.likeness(cause, t.workloads[i-1].sample())
		if gain > bestGain {
			bestGain = gain
			startMs = t.workloads[i].startMs
		}
	}
	return startMs
}

// likeness is from -0.5, for a sample in which the cause's figure is as usual,
// to 0.5, for one in which it is as in the incident. It is 0 for one that says nothing.
func (e *evidence) likeness(cause Cause, s *sample) float64 {
	position := math.NaN()
	switch cause {
	case MoreTraffic:
		position = e.traffic.position(s)
	case LongerPrompts:
		position = e.promptSize.logPosition(s)
	case CacheMisses:
		position = e.cachedShare.position(s)
	case SlowerServer:
		position = e.perTokenMs.logPosition(s)
	case Unknown:
	}
	if math.IsNaN(position) {
		return 0
	}
	return min(max(position, 0), 1) - 0.5
}

// position places a sample's figure on a scale on which the usual is 0 and the incident's is 1.
func (c comparison) position(s *sample) float64 { return (c.figure(s) - c.usual) / (c.now - c.usual) }

// logPosition is position for a figure that varies by factors.
func (c comparison) logPosition(s *sample) float64 {
	return math.Log(c.figure(s)/c.usual) / math.Log(c.factor())
}
