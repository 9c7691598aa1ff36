// Package returns notices counters that look like those of several processes
// answering in turn, as behind a load balancer.
//
// A restarted process begins again from zero. A balancer instead keeps coming
// back to just above where each replica was last seen. Such a step is a
// return. Returns are no proof, since a crash loop can make them too, so they
// only refuse an input or raise a flag, and never change a figure.
package returns

import (
	"maps"
	"time"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/counters"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Watch follows those of a target's sources that have no identity. The zero
// value is ready for use, and it is stored as JSON between readings.
type Watch struct {
	// Sources are keyed by address and name.
	Sources map[string]*detector `json:"sources,omitempty"`
}

// Finding is what a reading says of its source.
type Finding struct {
	// IsSuspect holds from a source's sixth recent return until it has no recent one.
	IsSuspect bool
	// IsFirst marks the reading that made it suspect.
	IsFirst bool
	// DoubtFromMs is set for a return of a suspect source. The steps from then up
	// to this reading may be between two processes, and no earlier finding covers them.
	DoubtFromMs int64
}

// Observe takes the next reading of a source at an address.
func (w *Watch) Observe(atMs int64, address string, source *observed.Source) Finding {
	reading := source.Reading
	if reading == nil || reading.Identity.Known() || len(reading.Counters) == 0 {
		return Finding{}
	}
	var shown tokens
	shown.Prompt, shown.Generation = counters.TokensOf(reading.Counters)
	key := address + source.Name
	// After `db rewind`, what a detector remembers lies in the future.
	if d := w.Sources[key]; d != nil && d.Last.AtMs <= atMs {
		return d.observe(atMs, shown)
	}
	if w.Sources == nil {
		w.Sources = map[string]*detector{}
	}
	const keptFor = 7 * 24 * time.Hour
	maps.DeleteFunc(w.Sources, func(_ string, d *detector) bool { return atMs-d.Last.AtMs > keptFor.Milliseconds() })
	w.Sources[key] = newDetector(atMs, shown)
	return Finding{}
}

// Description says, for a message, what a suspect source's counters do.
const Description = "keep returning to earlier values, as if several processes answered in turn"

// Event returns the event that flags a time whose steps were counted, though they may be between two processes.
func Event(source string, during timerange.Range) store.Event {
	return store.Event{
		Kind: store.Unusual, FromMs: during.FromMs, UntilMs: during.UntilMs, Source: source, Detail: "the counters " + Description,
		PromptTokens: store.Unknown, CachedTokens: store.Unknown, GenerationTokens: store.Unknown, Requests: store.Unknown,
	}
}
