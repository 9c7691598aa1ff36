package returns

import (
	"slices"
	"time"
)

const (
	// A moment is recent while it is within this many readings or this long ago, whichever lasts longer.
	recentReadings = 32
	recentTime     = 3 * time.Hour
	// A return counts more than leastTokens, and passes the earlier reading by at most one in landingRatio of what it counts.
	leastTokens  = 1000
	landingRatio = 10
	// suspectReturns is how many recent returns make a source suspect. A crash loop can make a few by chance.
	suspectReturns = 6
	// fallsKept bounds the state of a source that falls at every other reading.
	fallsKept = 32
)

// tokens are a process's counters, or a difference of them.
type tokens struct {
	Prompt     int64 `json:"prompt,omitempty"`
	Generation int64 `json:"generation,omitempty"`
}

func (t tokens) total() int64 { return t.Prompt + t.Generation }

func (t tokens) isAtOrAbove(other tokens) bool {
	return t.Prompt >= other.Prompt && t.Generation >= other.Generation
}

// isSlightlyBelow reports whether a counter fell, but none by over 1%. Counting takes that for a stale answer.
func (t tokens) isSlightlyBelow(other tokens) bool {
	floor := tokens{other.Prompt - other.Prompt/100, other.Generation - other.Generation/100}
	return !t.isAtOrAbove(other) && t.isAtOrAbove(floor)
}

// moment is a reading's time and its number among the source's readings.
type moment struct {
	AtMs   int64 `json:"at_ms"`
	Number int64 `json:"number"`
}

func (m moment) isRecentAt(now moment) bool {
	return now.Number-m.Number < recentReadings || now.AtMs-m.AtMs <= recentTime.Milliseconds()
}

// fall is a step at which a counter fell.
type fall struct {
	moment
	Before tokens `json:"before"`
	After  tokens `json:"after"`
	// DoubtFromMs is the start of the step before the fall, which may have been the jump to the higher process.
	DoubtFromMs int64 `json:"doubt_from_ms"`
}

// isReachedBy reports whether a step that counts so many tokens lands just above either side of the fall.
func (f fall) isReachedBy(shown tokens, counted int64) bool {
	landsOn := func(earlier tokens) bool {
		return shown.isAtOrAbove(earlier) && shown.total()-earlier.total() <= counted/landingRatio
	}
	return landsOn(f.Before) || landsOn(f.After)
}

// pastReturn is a step that went back to a fall.
type pastReturn struct {
	moment
	// DoubtFromMs is that of the fall.
	DoubtFromMs int64 `json:"doubt_from_ms"`
}

// detector follows one source.
type detector struct {
	Last       moment `json:"last"`
	LastTokens tokens `json:"last_tokens"`
	// LastStepFromMs is the time of the reading before the last.
	LastStepFromMs int64 `json:"last_step_from_ms"`
	// Falls and Returns are the latest recent ones, oldest first.
	Falls     []fall       `json:"falls,omitempty"`
	Returns   []pastReturn `json:"returns,omitempty"`
	IsSuspect bool         `json:"suspect,omitempty"`
}

func newDetector(atMs int64, shown tokens) *detector {
	return &detector{Last: moment{AtMs: atMs}, LastTokens: shown, LastStepFromMs: atMs}
}

// observe takes the next reading.
func (d *detector) observe(atMs int64, shown tokens) Finding {
	now := moment{AtMs: atMs, Number: d.Last.Number + 1}
	d.Falls = slices.DeleteFunc(d.Falls, func(f fall) bool { return !f.isRecentAt(now) })
	d.Returns = slices.DeleteFunc(d.Returns, func(r pastReturn) bool { return !r.isRecentAt(now) })
	d.IsSuspect = d.IsSuspect && len(d.Returns) > 0
	if shown.isSlightlyBelow(d.LastTokens) {
		d.Last = now
		return Finding{IsSuspect: d.IsSuspect}
	}

	fell := !shown.isAtOrAbove(d.LastTokens)
	counted := shown.total()
	if !fell {
		counted -= d.LastTokens.total()
	}
	finding := Finding{IsSuspect: d.IsSuspect}
	reached := slices.IndexFunc(d.Falls, func(f fall) bool { return f.isReachedBy(shown, counted) })
	if reached >= 0 && counted > leastTokens {
		finding = d.addReturn(pastReturn{now, d.Falls[reached].DoubtFromMs})
	}
	if fell {
		d.Falls = appendKeeping(d.Falls, fall{now, d.LastTokens, shown, d.LastStepFromMs}, fallsKept)
	}
	d.LastStepFromMs = d.Last.AtMs
	d.Last = now
	d.LastTokens = shown
	return finding
}

func (d *detector) addReturn(r pastReturn) Finding {
	d.Returns = appendKeeping(d.Returns, r, suspectReturns)
	switch {
	case d.IsSuspect:
		previous := d.Returns[len(d.Returns)-2]
		return Finding{IsSuspect: true, DoubtFromMs: previous.AtMs}
	case len(d.Returns) < suspectReturns:
		return Finding{}
	}
	d.IsSuspect = true
	finding := Finding{IsSuspect: true, IsFirst: true, DoubtFromMs: r.DoubtFromMs}
	for _, earlier := range d.Returns {
		finding.DoubtFromMs = min(finding.DoubtFromMs, earlier.DoubtFromMs)
	}
	return finding
}

// appendKeeping appends an item, and keeps only the last so many.
func appendKeeping[T any](list []T, item T, kept int) []T {
	list = append(list, item)
	return list[max(0, len(list)-kept):]
}
