package processes

import (
	"strings"

	"github.com/tokrec/tokrec/store"
)

// manyTokens is more than two young servers have in common by chance, as after equal warm-up requests.
const manyTokens = 100_000

// How far the time of a reading may be from the moment at which its counters were taken. With an
// identity to go by, it allows for a federated answer, which is as old as Prometheus's last scrape.
const (
	slackMs             = 10 * 1000
	slackWithIdentityMs = 2 * 60 * 1000
)

// twins returns the marks of other places that are of the same process.
func (m *Mark) twins() (twins []*Mark) {
	for _, other := range m.relatedMarks() {
		if m.isOneWith(other) {
			twins = append(twins, other)
		}
	}
	return twins
}

// relatedMarks narrows the index down to the marks that are worth comparing at each reading.
func (m *Mark) relatedMarks() []*Mark {
	all := m.history.index.all
	for _, other := range all[m.examined:] {
		isOwnPlace := m.history == other.history && m.Place == other.Place
		if !isOwnPlace && m.mayBeOneWith(other) {
			m.related = append(m.related, other)
		}
	}
	m.examined = len(all)
	return m.related
}

// mayBeOneWith compares all that does not change from one reading to the next.
func (m *Mark) mayBeOneWith(other *Mark) bool {
	switch {
	case m.contradicts(other) || !m.hasSameModel(other):
		return false
	case m.hasSameAddress(other) || m.hasSameCreation(other):
		return true
	case m.Identity.Known():
		return m.Identity == other.Identity && !m.hasOtherInstance(other)
	}
	// These are never one, but a tick can tell of the suspicion.
	return !m.history.imported && !other.history.imported && !other.Identity.Known() && other.EndedMs == 0
}

// isOneWith reports whether a related mark is of the same process.
func (m *Mark) isOneWith(other *Mark) bool {
	hasIdentities := m.Identity.Known() && other.Identity.Known()
	switch {
	case m.isApartFrom(other):
		return false
	case m.hasSameAddress(other):
		// Format 2 added up an instance's jobs, under a name without one.
		isSameForm := strings.Contains(m.Name, jobLabel) == strings.Contains(other.Name, jobLabel)
		return hasIdentities && isSameForm || m.agreesWith(other)
	case m.hasSameCreation(other), m.Log != "" && m.Log == other.Log:
		return m.agreesWith(other)
	}
	// Servers that start together can have one identity.
	hasServedMuch := max(m.Last.Tokens(), other.Last.Tokens()) > manyTokens
	return hasIdentities && (hasServedMuch || m.Group == other.Group) && m.agreesWith(other)
}

// contradicts reports whether two processes say that they are not the same.
func (p Process) contradicts(other *Mark) bool {
	return p.Identity.Known() && other.Identity.Known() && !p.Identity.Same(other.Identity) || p.hasOtherCreation(other)
}

// hasOtherCreation compares to the microsecond where both give that.
// In a fleet that starts together, some servers share a millisecond.
func (p Process) hasOtherCreation(other *Mark) bool {
	if p.CreatedClockMs == 0 || other.CreatedClockMs == 0 {
		return false
	}
	haveMicroseconds := p.CreatedExtraUs != 0 && other.CreatedExtraUs != 0
	return p.CreatedClockMs != other.CreatedClockMs || haveMicroseconds && p.CreatedExtraUs != other.CreatedExtraUs
}

func (m *Mark) hasSameModel(other *Mark) bool {
	return m.Model == other.Model || m.Unnamed && other.Unnamed
}

func (m *Mark) hasSameCreation(other *Mark) bool {
	return m.CreatedClockMs != 0 && m.CreatedClockMs == other.CreatedClockMs
}

const jobLabel = `job="`

// hasSameAddress reports whether two places differ at most in their target, or in Prometheus's job.
func (m *Mark) hasSameAddress(other *Mark) bool {
	withoutJob := func(name string) string {
		rest, _, _ := strings.Cut(name, jobLabel)
		return strings.TrimSuffix(rest, ",")
	}
	// Saved scrapes and imported lines have no address.
	isComparable := m.history == other.history ||
		m.Address != "" && m.history.imported == other.history.imported && m.history.Origin == other.history.Origin
	return isComparable && m.Address == other.Address && withoutJob(m.Name) == withoutJob(other.Name)
}

// hasOtherInstance reports whether both marks have an `instance`, and not the same.
func (m *Mark) hasOtherInstance(other *Mark) bool {
	a, b := m.instance(), other.instance()
	return a != "" && b != "" && a != b
}

// instance returns Prometheus's name for the server, or "". Imported lines have their target's name for one.
func (m *Mark) instance() string {
	switch {
	case !m.history.imported:
		_, rest, _ := strings.Cut(m.Name, `instance="`)
		instance, _, _ := strings.Cut(rest, `"`)
		return instance
	case m.Address == "":
		return m.history.target.Name
	}
	return m.Address
}

// agreesWith reports whether one process could have given the first and last readings of both marks.
func (m *Mark) agreesWith(other *Mark) bool {
	allowedMs := int64(slackMs)
	if m.Identity.Known() && other.Identity.Known() || m.hasSameCreation(other) {
		allowedMs = slackWithIdentityMs
	}
	for _, a := range [...]Reading{m.First, m.Last} {
		for _, b := range [...]Reading{other.First, other.Last} {
			if a.AtMs > b.AtMs+allowedMs && !a.isAtOrAbove(b.Counts) || b.AtMs > a.AtMs+allowedMs && !b.isAtOrAbove(a.Counts) {
				return false
			}
		}
	}
	return true
}

// isOwnImport reports whether the other mark is in the imported history of this live one's target.
func (m *Mark) isOwnImport(other *Mark) bool {
	return !m.history.imported && other.history.imported && m.history.target.Name == other.history.target.Name
}

// isBeingReadAt reports whether the mark's history can be relied on to read the process again.
func (m *Mark) isBeingReadAt(nowMs int64) bool {
	target := m.history.target
	gapMs := nowMs - m.Last.AtMs
	// What is left to this mark is lost if the process ends, so nobody waits for it beyond its next tick.
	hasMissedTick := !m.history.imported && target.UsualGapMs > 0 && gapMs > target.UsualGapMs*3/2
	return m.IsRead && !target.Retired && !hasMissedTick && !store.Overdue(gapMs, target.UsualGapMs)
}
