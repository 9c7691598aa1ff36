package prometheus

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/engine"
)

// scrape is the samples of one replica that share a time.
type scrape struct {
	replica replicaID
	atMs    int64
	// stepEndMs is the end of the step that it belongs to.
	stepEndMs int64
	// samples are sorted by engine.CompareSeries. Unless mayRepeat is set, no two are equal by it.
	samples   []engine.Sample
	mayRepeat bool
}

// steps divides time at the multiples of a length, and ends at a time that need not be one.
type steps struct{ lengthMs, untilMs int64 }

// end returns the end of the step that holds a time. A step includes its end.
func (s steps) end(timeMs int64) int64 {
	return min((timeMs+s.lengthMs-1)/s.lengthMs*s.lengthMs, s.untilMs)
}

// start returns the start of the step that holds a time.
func (s steps) start(timeMs int64) int64 { return (timeMs - 1) / s.lengthMs * s.lengthMs }

// neededScrapes returns those of a replica's scrapes in one chunk that give the
// same totals as all of them, oldest first. Between two of them no counter fell,
// no start time changed, and no series came or went. They include the last of
// each step, and the first and last of the chunk.
func neededScrapes(replica replicaID, all []series, steps steps) []scrape {
	timesMs := scrapeTimes(all)
	needed := make([]bool, len(timesMs))
	needed[0] = true
	for i, timeMs := range timesMs {
		if i == len(timesMs)-1 || steps.end(timeMs) < timesMs[i+1] {
			needed[i] = true
		}
	}
	for _, s := range all {
		s.markChanges(timesMs, needed)
	}

	var scrapes []scrape
	for i, timeMs := range timesMs {
		if needed[i] {
			scrapes = append(scrapes, scrape{replica: replica, atMs: timeMs, stepEndMs: steps.end(timeMs)})
		}
	}
	fillScrapes(scrapes, all)
	return scrapes
}

// scrapeTimes returns the times at which any of an engine's series has a sample, in order.
func scrapeTimes(all []series) []int64 {
	var timesMs, lastAdded []int64
	for _, s := range all {
		// Nearly always, all the series have the same times.
		if !s.meaning.IsProcessWide() && !slices.Equal(s.timesMs, lastAdded) {
			timesMs = append(timesMs, s.timesMs...)
			lastAdded = s.timesMs
		}
	}
	slices.Sort(timesMs)
	return slices.Compact(timesMs)
}

// markChanges marks the scrapes on both sides of each fall of a counter, each
// change of a start time, and each time that the series comes or goes.
func (s series) markChanges(timesMs []int64, needed []bool) {
	if s.meaning.IsGauge() {
		return
	}
	isTime := s.meaning.IsTime()
	markAround := func(scrape int) {
		if scrape > 0 && scrape < len(needed) {
			needed[scrape-1] = true
			needed[scrape] = true
		}
	}
	// next is the scrape after that of the last sample, which had previousValue.
	next := 0
	var previousValue float64
	for i, value := range s.values {
		at, found := find(timesMs, next, s.timesMs[i])
		switch {
		case !found:
			continue
		case at > next:
			markAround(next)
			markAround(at)
		case value < previousValue, isTime && value != previousValue:
			markAround(at)
		}
		next = at + 1
		previousValue = value
	}
	markAround(next)
}

// find returns the place of a time among those from a place on, where it usually is the first.
func find(timesMs []int64, from int, timeMs int64) (int, bool) {
	if from < len(timesMs) && timesMs[from] == timeMs {
		return from, true
	}
	offset, found := slices.BinarySearch(timesMs[from:], timeMs)
	return from + offset, found
}

// fillScrapes gives each scrape the samples at its time.
func fillScrapes(scrapes []scrape, all []series) {
	slices.SortFunc(all, func(a, b series) int { return engine.CompareSeries(a.meaning, b.meaning) })
	var sampleCount int
	var mayRepeat bool
	for i, s := range all {
		sampleCount += len(s.values)
		mayRepeat = mayRepeat || i > 0 && engine.CompareSeries(all[i-1].meaning, s.meaning) == 0
	}
	// The second bound is the lower one where series have different times.
	capacity := min(len(all), sampleCount/len(scrapes)+1)
	for i := range scrapes {
		scrapes[i].samples = make([]engine.Sample, 0, capacity)
		scrapes[i].mayRepeat = mayRepeat
	}
	for _, s := range all {
		next := 0
		for i, timeMs := range s.timesMs {
			for next < len(scrapes) && scrapes[next].atMs < timeMs {
				next++
			}
			if next < len(scrapes) && scrapes[next].atMs == timeMs {
				scrapes[next].samples = append(scrapes[next].samples, engine.Sample{Series: s.meaning, Value: s.values[i]})
			}
		}
	}
}
