package stitch

import (
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/book"
	"github.com/tokrec/tokrec/recorder/internal/checkpoint"
)

// Lease defers the target's rows until [book.Book.Settle], or the end of the range.
// It is for a probe of a source that has just been tried.
func (h *History) Lease(address, name string, id book.LeaseID, during timerange.Range) {
	target := book.ProbeTarget{Address: address, Source: name, SentClockMs: during.FromMs}
	if s := h.FindSource(address, name); s != nil {
		target.AfterReading = s.Timeline.ReadMs == h.AttemptMs
	}
	h.Book().Lease(book.Lease{ID: id, ProbeTarget: target, UntilClockMs: during.UntilMs})
}

func (h *History) wasSentTo(p book.ProbeTarget, s *checkpoint.Source) bool {
	return p.Source == s.Name && (p.Address == s.Address || !h.HasReplicas)
}

// dropLostProbes forgets the probes that went to a source's last process, whose counters will never
// be read again. nextStartedMs is the start time of the process that has taken its place, or 0.
func (h *History) dropLostProbes(t *tick, s *checkpoint.Source, wasMoved bool, nextStartedMs int64) {
	if t.expectsLog && t.Logged.Gap == "" || s.Counters.HasSeveral() {
		return // a log outlives its process, and of several processes any may have served the probe
	}
	h.Book().DropProbes(func(p book.ProbeTarget) bool {
		const toleranceMs = 1000
		switch {
		case !h.wasSentTo(p, s):
			return false
		case s.Timeline.ReadMs == 0 && s.Timeline.GoneMs == 0, wasMoved:
			return true // its tokens are among those that are left out
		case nextStartedMs == 0:
			return p.AfterReading
		case p.AfterReading:
			return nextStartedMs > p.SentClockMs-toleranceMs
		}
		return nextStartedMs > p.SentClockMs+toleranceMs
	})
}
