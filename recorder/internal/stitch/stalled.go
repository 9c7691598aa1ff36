package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/internal/hung"
	"github.com/tokrec/tokrec/store"
)

// A target's rows add its replicas up, so one that works hides one that is hung.
// The code here therefore watches each source by itself.

// noteProgress begins, continues or ends the source's stall, from the intervals of its reading.
func (st *stepper) noteProgress() {
	var hasRequests, hasProgress bool
	for i := range st.out.Intervals {
		hasRequests = hasRequests || hung.HasRequests(&st.out.Intervals[i])
		hasProgress = hasProgress || hung.HasProgress(&st.out.Intervals[i])
	}
	switch {
	case !hasRequests:
		st.StalledFromMs = 0
	case hasProgress || st.out.Verdict != Continued:
		st.StalledFromMs = st.in.AtMs
	default:
		st.StalledFromMs = cmp.Or(st.StalledFromMs, st.in.AtMs)
	}
}

// noteHungSources names the hung ones among a model's several sources in the target.
func (h *History) noteHungSources(t *tick) {
	if h.Batch.Imported && h.Target.Live != (store.Span{}) {
		return // the ticks know better
	}
	var names []string
	for _, s := range h.Sources {
		if s.ReadMs != t.stampMs || s.StalledFromMs == 0 || !hung.IsLongEnough(s.ReadMs-s.StalledFromMs) {
			continue
		}
		label := h.eventLabelOf(t, s)
		if label.Sources > 1 || t.replicas > 1 {
			names = append(names, label.Source)
		}
	}
	h.Target.HungSources = slices.Compact(names)
}
