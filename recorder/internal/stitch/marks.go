package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// mark is the highest counters of a process that is not the one last read. If
// that process answers again, only what it has above its mark is counted.
type mark struct {
	Identity observed.Identity `json:"identity,omitzero"`
	// CreatedMs is when its first series was created, where it says so.
	CreatedMs int64  `json:"created_ms,omitempty"`
	ReadMs    int64  `json:"read_ms"`
	Revision  int    `json:"revision,omitempty"`
	Totals    totals `json:"totals,omitempty"`
	// Released is set once the target's address has changed. Another target may
	// have counted the process since, so counting never goes on from this mark.
	Released bool `json:"released,omitempty"`
}

// maxMarks is how many earlier processes a source remembers.
const maxMarks = 16

// withMark returns the marks with one more, less the oldest if there are too many.
func withMark(marks []mark, added mark) []mark {
	return slices.Concat(marks[max(0, len(marks)-maxMarks+1):], []mark{added})
}

// isOf reports whether the mark is that of the process that gave a reading.
func (m *mark) isOf(r *observed.Reading) bool {
	createdMs := observed.EarliestCreatedMs(r.Created)
	return m.Identity.Same(r.Identity) && (m.CreatedMs == createdMs || m.CreatedMs == 0 || createdMs == 0)
}

// baseline returns what a reading is counted against to go on from the mark.
func (m *mark) baseline() baseline {
	return baseline{Identity: m.Identity, Revision: m.Revision, Counters: m.Totals, Summed: true}
}

// highestAtOrBelow returns the index of the highest eligible mark that does not exceed the totals, or -1.
func highestAtOrBelow(marks []mark, t totals, eligible func(*mark) bool) int {
	best := -1
	for i := range marks {
		m := &marks[i]
		if eligible(m) && t.atOrAbove(m.Totals) && (best < 0 || m.Totals.tokens() >= marks[best].Totals.tokens()) {
			best = i
		}
	}
	return best
}

// totals are a process's counters added up by model and field, in the order of
// [CompareCounters]. They take little room, and are enough to count tokens from.
type totals []observed.Counter

// totalsOf adds up sorted counters. Of the metrics that count the same thing, it takes the best.
func totalsOf(counters []observed.Counter) (t totals) {
	for _, c := range counters {
		last := len(t) - 1
		switch {
		case c.Field == 0:
		case last < 0 || t[last].Model != c.Model || t[last].Field != c.Field:
			c.Series = observed.Series{Scope: observed.Scope{Model: c.Model}}
			c.Absence = observed.Absence{}
			t = append(t, c)
		case t[last].Rank == c.Rank:
			t[last].Value += c.Value
		}
	}
	return t
}

func (t totals) tokens() (sum int64) {
	for _, c := range t {
		if observed.IsToken(c) {
			sum += c.Value
		}
	}
	return sum
}

// field returns a field's total over all models.
func (t totals) field(f store.Field) (sum int64) {
	for _, c := range t {
		if c.Field == f {
			sum += c.Value
		}
	}
	return sum
}

// atOrAbove reports whether a process that once had the other totals could now have these.
func (t totals) atOrAbove(other totals) bool {
	for i, low := range other {
		high := observed.Counterpart(t, other, i)
		switch {
		case high == nil && observed.IsToken(low) && low.Value > 0:
			return false
		case high != nil && (observed.IsToken(low) || low.Field == store.Requests) && high.Value < low.Value:
			return false
		}
	}
	return true
}

// hasSeriesOf reports whether the totals have each count of tokens and requests that the others have.
func (t totals) hasSeriesOf(other totals) bool {
	for i, c := range other {
		if (observed.IsToken(c) || c.Field == store.Requests) && observed.Counterpart(t, other, i) == nil {
			return false
		}
	}
	return true
}

func (t totals) equal(other totals) bool { return t.atOrAbove(other) && other.atOrAbove(t) }

// models returns the models of a reading that has these totals and nothing else.
func (t totals) models() (models []observed.Model) {
	for _, c := range t {
		if len(models) == 0 || models[len(models)-1].Label != c.Model {
			models = append(models, observed.Model{Label: c.Model, Running: store.Unknown, Waiting: store.Unknown, KVCacheBasisPoints: store.Unknown})
		}
	}
	return models
}
