package stitch

import (
	"math"

	"github.com/tokrec/tokrec/store"
)

// Logged is the requests that a log has shown since the last reading.
type Logged struct {
	Requests int64
	// Whole says that this is the first look, so the log may begin before the last reading.
	Whole bool
	// Silent says that the log has not grown. If tokens were generated, it is not this server's.
	Silent bool
}

// Missed reports whether the log cannot have seen the requests that generated some tokens.
func (l *Logged) Missed(generationTokens int64) bool { return l.Silent && generationTokens > 0 }

// usageIsLogged reports whether this tick's usage comes from a log instead of the counters.
func (t *tick) usageIsLogged() bool { return false }

// logCompleteUntilMs returns the time after which the log may still add to the rows.
func (t *tick) logCompleteUntilMs() int64 { return math.MaxInt64 }

// applyLog adds the log's requests to the tick's first part.
func (h *History) applyLog(t *tick) {
	if t.Logged == nil || !t.hasReading {
		return
	}
	first := &t.parts[0]
	switch verdict := t.result.Sources[0].Verdict; {
	case t.Logged.Missed(first.Values[store.GenerationTokens]):
	case verdict == Opened || verdict == Switched:
		first.Add(store.Requests, 0)
	case verdict != Continued || !t.Logged.Whole:
		first.Add(store.Requests, t.Logged.Requests)
	}
}

// WithoutProbes returns how many of the requests in a log were users'.
func (h *History) WithoutProbes(requests int64) int64 {
	for i := range h.Unapplied {
		paid := min(h.Unapplied[i].Values[store.Requests], requests)
		h.Unapplied[i].Values[store.Requests] -= paid
		requests -= paid
	}
	return requests
}
