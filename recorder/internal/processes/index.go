// Package processes is the index of all that is counted of each process in the ledger, so
// that one which shows up under several targets, addresses or labels is counted once.
//
// Each history stores its own marks, which therefore go wherever that history is
// renamed, replaced or forgotten. An [Index] joins them for one transaction.
package processes

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Place is where a process is read: an address, and its name in that address's answer.
type Place struct {
	Address string `json:"address,omitempty"`
	Name    string `json:"source,omitempty"`
}

// String returns the place as messages give it.
func (p Place) String() string { return strings.TrimSpace(p.Address + " " + p.Name) }

// Mark is what one history has seen and counted of one process's model, at one place.
type Mark struct {
	Place
	Process
	// First and Last are its first and latest readings.
	First Reading `json:"first,omitzero"`
	Last  Reading `json:"last,omitzero"`
	// Older is a reading from some minutes before the last.
	Older Reading `json:"older,omitzero"`
	// Apart has the marks that looked like this one, and were proved to be of other processes: the time of each one's First, by its Rank.
	Apart map[int64]int64 `json:"apart,omitempty"`
	// Base is where its own part begins. What lies below is in an event, or was counted before.
	Base Counts `json:"base,omitzero"`
	// Counted are the ranges of its counters that are usage of this history, in order.
	Counted []Range `json:"counted,omitempty"`
	// Owed is set while an older mark counts the process. This one goes on from there if that one stops.
	Owed *Counts `json:"owed,omitempty"`
	// IsRead says that the place's last attempt gave this mark's last reading.
	IsRead bool `json:"is_read,omitempty"`
	// IsLogged says that the usage comes from a log, which cannot leave a part to another mark.
	IsLogged bool `json:"is_logged,omitempty"`
	// Log is the path of that log. Two targets that name one log read one server.
	Log string `json:"log,omitempty"`
	// EndedMs, unless 0, is when a reading showed that these counters will not be seen again.
	EndedMs int64 `json:"ended_ms,omitempty"`
	// EventMs, unless 0, is the time of the event that left the first reading out.
	// Accepted says that the mark stands for no readings, but for that event's tokens.
	EventMs  int64 `json:"event_ms,omitempty"`
	Accepted bool  `json:"accepted,omitempty"`
	// Rank orders places by when they began to be read. The lower one counts a process that both read.
	Rank int64 `json:"rank"`
	// Group is shared by the marks of places that have been found to lead to one server.
	Group int64 `json:"group"`

	history *History
	// related are those of the index's first `examined` marks that could ever be of the same process.
	related  []*Mark
	examined int
}

// Process is what tells a process, and one of its models, from others.
type Process struct {
	Identity observed.Identity `json:"identity,omitzero"`
	// CreatedClockMs is when the server created the model's latest series, or 0 if it does not say.
	CreatedClockMs int64 `json:"created_ms,omitempty"`
	// CreatedExtraUs is as in [observed.SeriesCreated].
	CreatedExtraUs int64 `json:"created_extra_us,omitempty"`
	// Model is the name that usage is stored under. Unnamed says that the server gave none.
	Model   string `json:"model"`
	Unnamed bool   `json:"unnamed,omitempty"`
}

// Reading is a process's counts at a time.
type Reading struct {
	AtMs int64 `json:"at_ms"`
	Counts
}

// Index holds the marks of several histories. The zero value is ready for use. It is not for several goroutines.
type Index struct {
	all      []*Mark
	lastRank int64
}

// History is one history's part of the index.
type History struct {
	// Origin names where an import's addresses come from. Equal addresses of two origins are unrelated.
	Origin string `json:"origin,omitempty"`
	// Marks has those of each place in the order in which they were last read.
	Marks []*Mark `json:"marks,omitempty"`

	target   *store.Target
	imported bool
	index    *Index
	// byPlace has the marks of readings, in the same order.
	byPlace map[Place][]*Mark
}

// Join adds the marks of a target's live or imported history to the index. The history can then be asked and added to.
func (x *Index) Join(h *History, t *store.Target, imported bool) {
	*h = History{Origin: h.Origin, Marks: h.Marks, target: t, imported: imported, index: x}
	for _, m := range h.Marks {
		h.register(m)
	}
	h.sortByPlace()
}

func (h *History) sortByPlace() {
	h.byPlace = map[Place][]*Mark{}
	for _, m := range h.Marks {
		if !m.Accepted {
			h.byPlace[m.Place] = append(h.byPlace[m.Place], m)
		}
	}
}

func (h *History) register(m *Mark) {
	m.history = h
	m.related = nil
	m.examined = 0
	h.index.all = append(h.index.all, m)
	h.index.lastRank = max(h.index.lastRank, m.Rank)
}

// Leave notes that a place gave no reading, so that another which reads its process goes on from there.
func (h *History) Leave(place Place) {
	for _, m := range h.byPlace[place] {
		m.IsRead = false
	}
}

// Every tick reads the marks of the whole ledger, so a history keeps only these.
const (
	maxEarlierMarks = 16
	// KeptMs is how long the marks of a place that is no longer read are kept.
	KeptMs = 30 * 24 * hourMs

	hourMs = 60 * 60 * 1000
)

// Trim removes the marks that no tick needs any more. An import or `db accept` may, so it returns
// events that hold those which have any usage and could be recognised elsewhere.
func (h *History) Trim(nowMs int64) (events []store.Event) {
	h.Marks = slices.DeleteFunc(h.Marks, func(m *Mark) bool {
		if m.IsRead || m.Accepted {
			return false
		}
		marks := h.byPlace[m.Place]
		kept := maxEarlierMarks
		if h.imported && m.EndedMs != 0 {
			kept = 1 // for another job that has yet to see it end
		}
		if marks[len(marks)-1].Last.AtMs > nowMs-KeptMs && len(marks)-slices.Index(marks, m) <= 1+kept {
			return false
		}
		// A router's models come and go all day, and only their router shows their identities.
		isRouted := m.Identity.Token != "" && m.Name == m.Model
		if len(m.Counted) > 0 && !isRouted && (m.Identity.Known() || m.CreatedClockMs != 0) {
			detail, _ := json.Marshal(m) // numbers and strings always encode
			events = append(events, store.Event{Kind: store.Counted, FromMs: nowMs, UntilMs: nowMs, Detail: string(detail)})
		}
		return true
	})
	h.sortByPlace()
	return events
}

// Restore adds the mark of a [store.Counted] event to the index, and not to the history's own marks.
func (h *History) Restore(e store.Event) error {
	m := &Mark{}
	if err := json.Unmarshal([]byte(e.Detail), m); err != nil {
		return err
	}
	h.register(m)
	return nil
}
