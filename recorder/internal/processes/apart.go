package processes

// Two processes can look like one: replicas that start together have one start time, and two
// hosts with no identity can both be `localhost:8000`. While they serve alike, their counters agree
// too. So the first proof that they are two is kept, and each then counts what it had left to the other.

const (
	// oldestAnswerMs is how old an answer's counters can be. Prometheus federates no older sample.
	oldestAnswerMs = 5 * 60 * 1000
	// olderKeptMs is how long [Mark.Older] is kept, so that most readings find it old enough for a proof.
	olderKeptMs = 3 * oldestAnswerMs
)

// isApartFrom reports whether a related mark, which may be alike by chance, is proved to be of another process.
func (m *Mark) isApartFrom(other *Mark) bool {
	hasIdentities := m.Identity.Known() && other.Identity.Known()
	hasAddressOrIdentityOnly := m.hasSameAddress(other) != hasIdentities && !m.hasSameCreation(other)
	isBelowOlder := m.Last.AtMs > other.Older.AtMs+oldestAnswerMs && !m.Last.isAtOrAbove(other.Older.Counts)
	return hasAddressOrIdentityOnly && (isBelowOlder || m.hasPartedFrom(other) || other.hasPartedFrom(m))
}

func (m *Mark) hasPartedFrom(other *Mark) bool {
	firstMs, found := m.Apart[other.Rank]
	return found && firstMs == other.First.AtMs
}

// partFromLookalikes keeps the proofs that other places read other processes. It reports whether there is a new one.
func (m *Mark) partFromLookalikes() (hasParted bool) {
	for _, other := range m.relatedMarks() {
		if !other.IsRead || m.hasPartedFrom(other) || !m.isApartFrom(other) {
			continue
		}
		if m.Apart == nil {
			m.Apart = map[int64]int64{}
		}
		m.Apart[other.Rank] = other.First.AtMs
		m.Group = m.Rank
		hasParted = true
	}
	return hasParted
}
