package incident

import (
	"slices"
	"time"
)

// slotMs is the length of the slots, the clock's half-hours, from which the usual is taken.
const slotMs = int64(30 * time.Minute / time.Millisecond)

const (
	slotsInADay       = 48
	valuesInAFullSlot = 5
)

// baseline knows a signal's values in the seven days before the current slot.
type baseline struct {
	// usual is the median of the slots' means, and busy their 90th percentile.
	// Unlike a mean, neither is moved much by an earlier incident.
	usual, busy float64

	// past has the slots that had values, oldest first.
	past    signalSlots
	means   sortedValues
	current signalSlot
	// pastValues adds up the counts in past, to valuesInAFullSlot for each.
	pastValues float64
}

type signalSlot struct {
	index int64
	mean
	highest float64
}

// signalSlots are only ever appended to, so a copy keeps its values.
type signalSlots []signalSlot

// isAboveSpikes reports whether a value is above the 90th percentile of the slots' highest single values.
func (slots signalSlots) isAboveSpikes(value float64) bool {
	lower := 0
	for i := range slots {
		if slots[i].highest < value {
			lower++
		}
	}
	return lower > (len(slots)-1)*90/100
}

// isKnown reports whether there is enough history to say what is usual.
// That takes two full slots, or more with few requests, whose times differ by factors.
func (b *baseline) isKnown() bool { return b.pastValues >= 2*valuesInAFullSlot }

func (b *baseline) spansADay() bool {
	return len(b.past) > 0 && b.current.index-b.past[0].index >= slotsInADay
}

// add takes a sample's value. It counts towards the usual from the next slot on.
func (b *baseline) add(slot int64, m mean) {
	if slot != b.current.index {
		b.startSlot(slot)
	}
	b.current.add(m)
	b.current.highest = max(b.current.highest, m.value())
}

func (b *baseline) startSlot(index int64) {
	if b.current.count > 0 {
		b.past = append(b.past, b.current)
		b.pastValues += min(b.current.count, valuesInAFullSlot)
		b.means.insert(b.current.value())
	}
	b.current = signalSlot{index: index}
	for len(b.past) > 0 && b.past[0].index < index-History.Milliseconds()/slotMs {
		b.pastValues -= min(b.past[0].count, valuesInAFullSlot)
		b.means.remove(b.past[0].value())
		b.past = b.past[1:]
	}
	if b.isKnown() {
		b.usual = b.means.percentile(50)
		b.busy = b.means.percentile(90)
	}
}

// sortedValues is kept in ascending order. Sorting a week anew for each slot would be most of a query's time.
type sortedValues []float64

func (s *sortedValues) insert(value float64) {
	at, _ := slices.BinarySearch(*s, value)
	*s = slices.Insert(*s, at, value)
}

func (s *sortedValues) remove(value float64) {
	at, _ := slices.BinarySearch(*s, value)
	*s = slices.Delete(*s, at, at+1)
}

// percentile returns one of the values, of which there is one at least. It rounds the rank down.
func (s sortedValues) percentile(percent int) float64 { return s[(len(s)-1)*percent/100] }
