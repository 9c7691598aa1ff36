package processes

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/store"
)

// Sighting is what one reading showed of one model.
type Sighting struct {
	Place
	Process
	Reading
}

// Known is what the index has of the process behind a sighting.
type Known int

// The answers of [History.Recall].
const (
	New Known = iota
	// Latest and Earlier have a mark at this place, at or below the reading. Latest's is the one that was read last.
	Latest
	Earlier
	// Higher has marks at this place, and all are above the reading.
	Higher
	// Elsewhere was read at another place, from where this one can go on.
	Elsewhere
	// Successor is Elsewhere, for a process with no identity, after another place has seen this place's last one end.
	Successor
	// MayBeCounted looks like a process that was read elsewhere, or is one that was left there long ago.
	MayBeCounted
)

// HandoverMs is how soon a target must read a process after another did, to go on from there.
// What was served in a longer time between the two belongs to neither.
const HandoverMs = hourMs

// Recall looks a sighting up, and changes nothing.
func (h *History) Recall(s Sighting) Known {
	if own := h.ownMarks(s); len(own) > 0 {
		marks := h.byPlace[s.Place]
		last := marks[len(marks)-1]
		process := s.Process
		if last.Model != s.Model {
			process.CreatedClockMs = 0 // each model of a process has its own
		}
		switch best := highestAtOrBelow(own, s.Counts); {
		case best == nil:
			return Higher
		case best == own[len(own)-1] && !process.contradicts(last):
			return Latest
		}
		return Earlier
	}

	seen := h.newMark(s)
	known := New
	for _, other := range seen.relatedMarks() {
		isRecent := other.Last.AtMs > s.AtMs-HandoverMs
		switch isOne := seen.isOneWith(other); {
		case other.EndedMs != 0 || other.Accepted || other.Last.AtMs > s.AtMs+slackWithIdentityMs:
		case isOne && isRecent && !s.Identity.Known() && h.hasEndedElsewhere(s.Place):
			return Successor
		case isOne && (isRecent || other.history == h):
			return Elsewhere
		case isOne && s.Identity.Known(), isRecent && seen.mayHaveMovedFrom(other):
			known = MayBeCounted
		}
	}
	if known == New && h.target.Live.LastReadingMs == 0 && slices.ContainsFunc(h.index.all, seen.mayContinueImport) {
		return MayBeCounted
	}
	return known
}

// hasEndedElsewhere reports whether another place has seen a restart of the process that was last read at this one.
func (h *History) hasEndedElsewhere(place Place) bool {
	marks := h.byPlace[place]
	if len(marks) == 0 {
		return false
	}
	last := marks[len(marks)-1]
	return slices.ContainsFunc(last.twins(), func(twin *Mark) bool { return twin.EndedMs > last.Last.AtMs })
}

// ownMarks returns those at a sighting's own place that have its identity.
func (h *History) ownMarks(s Sighting) (own []*Mark) {
	for _, m := range h.byPlace[s.Place] {
		if m.Identity.Known() && s.Identity.Known() && !s.contradicts(m) && m.Model == s.Model && m.EndedMs == 0 {
			own = append(own, m)
		}
	}
	return own
}

// mayHaveMovedFrom is for a process with no identity, whose counters are too high for
// a new one and just above those at a place that its target has stopped reading.
func (m *Mark) mayHaveMovedFrom(other *Mark) bool {
	// Two places that were read side by side have two processes.
	if earlier := m.history.byPlace[m.Place]; len(earlier) > 0 && earlier[len(earlier)-1].Last.AtMs >= other.First.AtMs {
		return false
	}
	tokens := m.Last.Tokens()
	return !m.Identity.Known() && other.history == m.history && !other.IsRead &&
		tokens > manyTokens && m.Last.isAtOrAbove(other.Last.Counts) && tokens-other.Last.Tokens() < tokens/10
}

// mayContinueImport reports whether the process could be one that its target's imported history ends with.
func (m *Mark) mayContinueImport(other *Mark) bool {
	return m.isOwnImport(other) && other.EndedMs == 0 && !m.contradicts(other) && m.Identity.StartedMs <= other.Last.AtMs && m.agreesWith(other)
}

func highestAtOrBelow(marks []*Mark, counts Counts) (best *Mark) {
	for _, m := range marks {
		if counts.isAtOrAbove(m.Last.Counts) && (best == nil || m.Last.Tokens() >= best.Last.Tokens()) {
			best = m
		}
	}
	return best
}

// Step says how the counters have taken a reading.
type Step struct {
	// Resumes says that it is of a process that [History.Recall] knew, and is to count from that one's mark.
	Resumes bool
	// Restarts says that the last process at this place has ended.
	Restarts bool
	// EventMs, unless 0, is the time of the event that leaves the reading out.
	EventMs int64
	// IsLogged says that the usage will come from a log.
	IsLogged bool
	// Log is the path of the log that gives the usage, or would, as there are no counters.
	Log string
}

// Twin is another place at which a process is read.
type Twin struct {
	Target string
	Place  Place
	// CountsToo says that both count it. Otherwise only the twin does.
	CountsToo bool
}

// Outcome is what [History.Count] found.
type Outcome struct {
	Twin *Twin
	// HasNewMark says that the history's marks have grown.
	HasNewMark bool
}

// Count takes out of a reading's intervals, one for each sighting, what is counted elsewhere, and enters the rest.
func (h *History) Count(sightings []Sighting, step Step, counted []store.Interval) (outcome Outcome) {
	place := sightings[0].Place
	if step.Restarts {
		for _, m := range h.Marks {
			// One with an identity may yet answer again, from behind a load balancer.
			if m.Place == place && m.EndedMs == 0 && !m.Identity.Known() {
				m.EndedMs = counted[0].EndMs
			}
		}
	}
	h.Leave(place)
	for i, s := range sightings {
		whole := Range{From: s.minus(countsIn(&counted[i])), To: s.Counts}
		m := h.markToGoOn(s, step, whole.From)
		from := whole.From
		switch {
		case m == nil:
			m = h.addMark(s, step, whole.From, counted[i].StartMs)
			outcome.HasNewMark = true
			if step.Resumes {
				from = m.highestReadingOfTwins()
			}
			m.Base = from
		case m.Owed != nil:
			from = *m.Owed
		case step.Resumes:
			from = m.Last.Counts
		}
		m.noteReading(s, step)
		if m.partFromLookalikes() && !m.IsLogged {
			from = m.Base // what it has left to them was its own
		}
		if twin := m.count(from, whole, &counted[i]); twin != nil {
			outcome.Twin = twin
		}
	}
	return outcome
}

// markToGoOn returns the mark that a reading continues, as the last of its place, or nil if it needs a new one.
func (h *History) markToGoOn(s Sighting, step Step, from Counts) (found *Mark) {
	marks := h.byPlace[s.Place]
	if step.Resumes {
		found = highestAtOrBelow(h.ownMarks(s), s.Counts)
	} else if step.EventMs == 0 {
		for _, m := range slices.Backward(marks) {
			if m.Last.Tokens() == from.Tokens() && m.Model == s.Model && m.EndedMs == 0 && !s.contradicts(m) {
				found = m
				break
			}
		}
	}
	if found == nil || step.Resumes {
		// The process has passed its lower marks, so a stale answer must not count from one again.
		for _, m := range h.ownMarks(s) {
			if m != found && s.isAtOrAbove(m.Last.Counts) {
				m.EndedMs = s.AtMs
			}
		}
	}
	if found != nil && found != marks[len(marks)-1] {
		isFound := func(m *Mark) bool { return m == found }
		h.byPlace[s.Place] = append(slices.DeleteFunc(marks, isFound), found)
		h.Marks = append(slices.DeleteFunc(h.Marks, isFound), found)
	}
	return found
}

// newMark returns a mark for a process's first reading at a place, without entering it.
func (h *History) newMark(s Sighting) *Mark {
	rank := h.index.lastRank + 1
	m := &Mark{Place: s.Place, Process: s.Process, First: s.Reading, Last: s.Reading, Rank: rank, Group: rank, history: h}
	if earlier := h.byPlace[s.Place]; len(earlier) > 0 {
		m.Rank = earlier[len(earlier)-1].Rank
		m.Group = earlier[len(earlier)-1].Group
	}
	// An identity that leaves one of a target's places and turns up at another has moved.
	for _, other := range m.relatedMarks() {
		if other.history == h && !other.IsRead && m.Identity.Known() && m.Identity == other.Identity && m.agreesWith(other) {
			m.Group = other.Group
		}
	}
	return m
}

// addMark enters a new mark, whose counters were at from when its first interval began at startMs.
func (h *History) addMark(s Sighting, step Step, from Counts, startMs int64) *Mark {
	m := h.newMark(s)
	m.EventMs = step.EventMs
	if !s.Identity.Known() && !step.Resumes && step.EventMs == 0 {
		// Only this keeps it from agreeing with the lower counters of the process before it.
		m.First = Reading{min(startMs+2*slackMs, s.AtMs), from}
	}
	h.Marks = append(h.Marks, m)
	h.byPlace[s.Place] = append(h.byPlace[s.Place], m)
	h.register(m)
	return m
}

// highestReadingOfTwins returns the counts from which a new mark goes on.
func (m *Mark) highestReadingOfTwins() Counts {
	twins := slices.DeleteFunc(m.twins(), func(other *Mark) bool { return other.EndedMs != 0 })
	if best := highestAtOrBelow(twins, m.Last.Counts); best != nil {
		return best.Last.Counts
	}
	return m.Last.Counts
}

func (m *Mark) noteReading(s Sighting, step Step) {
	if m.Process != s.Process {
		m.Process = s.Process
		m.related = nil
		m.examined = 0
	}
	if s.AtMs-m.Older.AtMs > olderKeptMs {
		m.Older = m.Last
	}
	m.Last = s.Reading
	m.IsRead = true
	m.IsLogged = step.IsLogged
	m.Log = step.Log
}

// count enters what the process has served from one point up to its last reading, and no twin has counted.
// It makes that the usage of the interval, which has the range whole.
func (m *Mark) count(from Counts, whole Range, interval *store.Interval) (found *Twin) {
	due := Range{from, m.Last.Counts}
	twins := m.twins()
	m.Owed = nil
	for _, other := range twins {
		m.Group = min(m.Group, other.Group)
		if !other.goesBefore(m) {
			continue
		}
		found = &Twin{Target: other.history.target.Name, Place: other.Place}
		// What the twin has yet to read is left to it.
		due.To = slices.MinFunc([]Counts{due.To, other.Last.Counts}, compareCounts)
		m.Owed = new(slices.MaxFunc([]Counts{from, due.To}, compareCounts))
	}
	if m.IsLogged && found == nil { // a log is counted whole, or not at all
		twins = nil
	}
	if len(twins) == 0 && from == whole.From {
		m.addCounted(due)
		return m.orLookalike(found)
	}

	var fresh []Range
	if due.To.Tokens() > due.From.Tokens() {
		fresh = uncounted(due, append(twins, m))
	}
	for _, r := range fresh {
		m.addCounted(r)
	}
	isWhole := len(fresh) == 1 && fresh[0] == whole || from == whole.From && whole.To.Tokens() == from.Tokens()
	if !isWhole || m.Owed != nil {
		sumOf(fresh).replaceUsageIn(interval)
	}
	if at := slices.IndexFunc(twins, m.isOfOtherKind); found == nil && !isWhole && at >= 0 {
		found = &Twin{Target: twins[at].history.target.Name, Place: twins[at].Place}
	}
	if m.Owed != nil {
		// With a load and no tokens, the server would pass for hung.
		intervals.Forget(interval, intervals.GaugeFields())
	}
	return found
}

func compareCounts(a, b Counts) int { return cmp.Compare(a.Tokens(), b.Tokens()) }

// isOfOtherKind reports whether one of two marks is imported, and the other live.
func (m *Mark) isOfOtherKind(other *Mark) bool { return m.history.imported != other.history.imported }

// goesBefore reports whether this mark, and not its twin, counts what their process serves now.
func (m *Mark) goesBefore(twin *Mark) bool {
	if m.isOfOtherKind(twin) || !m.isBeingReadAt(twin.Last.AtMs) {
		return false
	}
	if m.IsLogged != twin.IsLogged {
		return m.IsLogged
	}
	return m.Rank < twin.Rank
}

// orLookalike returns the twin if there is one, or else another place that shows the same high counters with
// no identity. Two processes could do that by chance, so both are counted.
func (m *Mark) orLookalike(twin *Twin) *Twin {
	if twin != nil || m.Identity.Known() || m.Last.Tokens() <= manyTokens {
		return twin
	}
	for _, other := range m.related {
		isEqual := other.Last.Prompt == m.Last.Prompt && other.Last.Generation == m.Last.Generation
		if isEqual && other.isBeingReadAt(m.Last.AtMs) && !m.isOneWith(other) {
			return &Twin{other.history.target.Name, other.Place, true}
		}
	}
	return nil
}
