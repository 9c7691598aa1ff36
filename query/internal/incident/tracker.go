package incident

import (
	"math"
	"slices"
	"time"
)

const (
	// slowFactor is how many times its usual value a signal must be, twice and on average, in an incident.
	slowFactor = 3
	// raisedFactor is how many times its usual value a signal must be for a stretch to begin or go on.
	raisedFactor = 2
	// rareFactor is by how much a stretch must also exceed the busy times of the
	// week before, so that what happens every day is no incident.
	rareFactor = 1.5
	// neededScore is the score at which a few odd requests no longer explain a stretch.
	neededScore = 5
	// mostScoreOfASample makes the needed score take three samples. One huge request can raise
	// a mean, and the requests of a short burst wait for each other, so their number proves little.
	mostScoreOfASample = 1.7
	// recoveredAfter is how many ordinary values in a row end a stretch.
	recoveredAfter = 3
	// mergeWithinMs is the longest pause within an incident.
	mergeWithinMs = int64(30 * time.Minute / time.Millisecond)
)

// stretch is a time in which one signal was raised.
type stretch struct {
	signal          *signal
	fromMs, untilMs int64
	// usual, busy and past are the baseline's at the start.
	usual, busy float64
	past        signalSlots
	// knowsAWholeDay is false while the baseline may not have seen a daily peak.
	knowsAWholeDay bool
	// value is the signal, and during all else, over the raised samples.
	value  mean
	during sample
	// slowValues counts the values above slowFactor times the usual.
	slowValues int
	// extremesInARow counts the latest values that were above slowFactor times the past spikes.
	extremesInARow int
	// score is a cumulative sum of how far the samples lie above the raised level, or below it.
	score float64
	// confirmed is set once the stretch is an incident.
	confirmed bool
	// confirmedFromMs is the start of the sample that made it one.
	confirmedFromMs int64
}

// tracker follows one signal of one model.
type tracker struct {
	signal   *signal
	baseline baseline
	// open is the stretch that the next value may extend, or nil.
	open *stretch
	// ordinaryValues counts the values since the open stretch's last raised one.
	ordinaryValues int
	found          []*stretch
}

func (t *tracker) add(s *sample, startMs, endMs int64) {
	m := t.signal.measure(s)
	if m.count == 0 {
		return
	}
	if !t.signal.ignoresUsual {
		t.baseline.add(startMs/slotMs, m)
	}
	if t.open != nil && startMs-t.open.untilMs > mergeWithinMs {
		t.closeStretch()
	}
	switch {
	case t.isRaised(m.value()):
		if t.open == nil {
			t.open = &stretch{
				signal: t.signal, fromMs: startMs,
				usual: t.baseline.usual, busy: t.baseline.busy, past: t.baseline.past, knowsAWholeDay: t.baseline.spansADay(),
			}
		}
		t.open.extend(s, m, startMs, endMs)
		t.ordinaryValues = 0
	case t.open != nil:
		t.open.addToScore(m)
		t.open.extremesInARow = 0
		t.ordinaryValues++
		isRefuted := !t.open.confirmed && t.open.score <= 0
		if isRefuted || t.ordinaryValues == recoveredAfter {
			t.closeStretch()
		}
	}
}

func (t *tracker) isRaised(value float64) bool {
	switch {
	case t.signal.ignoresUsual:
		return value >= t.signal.floor
	case value < t.signal.floor/2:
		return false
	case t.open != nil && !t.open.isTheNewUsual():
		return value > raisedFactor*t.open.usual
	}
	return t.baseline.isKnown() && value > raisedFactor*t.baseline.usual
}

// isSettled reports whether no stretch is recent enough to join one that begins at a time.
func (t *tracker) isSettled(atMs int64) bool {
	isRecent := func(s *stretch) bool { return s != nil && atMs-s.untilMs <= mergeWithinMs }
	return !isRecent(t.open) && !slices.ContainsFunc(t.found, isRecent)
}

func (t *tracker) closeStretch() {
	if t.open != nil && t.open.confirmed {
		t.found = append(t.found, t.open)
	}
	t.open = nil
}

// isTheNewUsual reports whether a stretch has filled half of the seven days. Until
// then it is held against the usual at its start, however little history gave that.
func (s *stretch) isTheNewUsual() bool { return s.untilMs-s.fromMs > History.Milliseconds()/2 }

func (s *stretch) extend(next *sample, m mean, startMs, endMs int64) {
	s.untilMs = endMs
	s.value.add(m)
	s.during.add(next)
	s.addToScore(m)
	isSlow := m.value() > slowFactor*s.usual
	if isSlow {
		s.slowValues++
	}
	if s.signal.ignoresUsual || isSlow && m.value() > s.signal.floor && s.past.isAboveSpikes(m.value()/slowFactor) {
		s.extremesInARow++
	} else {
		s.extremesInARow = 0
	}
	if !s.confirmed && s.isIncident() {
		s.confirmed = true
		s.confirmedFromMs = startMs
	}
}

// addToScore weighs a sample by the root of its requests, as the error of a mean falls.
func (s *stretch) addToScore(m mean) {
	if s.signal.ignoresUsual {
		return
	}
	raised := max(raisedFactor*s.usual, s.signal.floor/2)
	requests := m.count * s.signal.weight
	s.score += min(math.Sqrt(requests)*math.Log(m.value()/raised), mostScoreOfASample)
}

func (s *stretch) isIncident() bool {
	isExtreme := s.extremesInARow >= s.signal.extremesNeeded
	if s.signal.ignoresUsual {
		return isExtreme
	}
	isSlow := s.slowValues >= 2 && s.value.value() > max(slowFactor*s.usual, s.signal.floor)
	isBeyondChance := isExtreme || s.score >= neededScore
	if !s.knowsAWholeDay {
		isBeyondChance = s.extremesInARow > s.signal.extremesNeeded
	}
	return isSlow && isBeyondChance && s.value.value() > rareFactor*s.busy
}
