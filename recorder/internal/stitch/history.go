package stitch

import (
	"fmt"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder/internal/book"
	"github.com/tokrec/tokrec/recorder/internal/checkpoint"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/processes"
	"github.com/tokrec/tokrec/recorder/internal/upgrade"
	"github.com/tokrec/tokrec/store"
)

// History stitches a target's live or imported observations. Load it, record, then save it.
type History struct {
	Target *store.Target
	// DefaultModel is for series that nothing names.
	DefaultModel string
	// BookLateTokens makes an imported history move tokens out of closed months, as
	// a live one does. Otherwise they keep their time, and the store refuses them.
	BookLateTokens bool
	// Batch collects what is to be stored.
	Batch store.Batch
	checkpoint.Checkpoint

	policy        policy
	closedUntilMs int64
	// The last observation's lists are used again, since they were a third of what an import allocates.
	spareParts     []book.Part
	spareSightings []processes.Sighting
}

// Load returns the live history of a target. tx may be nil for one that is not stored.
func Load(tx *store.Tx, t *store.Target) (*History, error) {
	h, err := load(tx, t, false)
	if err != nil {
		return nil, err
	}
	if lastMs := t.Live.LastAttemptMs; len(t.Recorder) == 0 && lastMs != 0 {
		// A salvage lost the counters, so the time until the next reading is not covered.
		h.Address = endpoint.KeyOf(t.Address)
		h.AddSource(&checkpoint.Source{Address: h.Address}).Timeline.AttemptMs = lastMs
		h.Booking.FinalMs = lastMs
		h.SalvagedMs = lastMs
	}
	h.Booking.FinalMs = max(h.Booking.FinalMs, t.FinalMs, t.Imported.LastReadingMs)
	return h, nil
}

// LoadImported returns the imported history of a target. It has no sources if
// the target has none, or if its state was never stored or has been lost.
func LoadImported(tx *store.Tx, t *store.Target) (*History, error) { return load(tx, t, true) }

func load(tx *store.Tx, t *store.Target, isImported bool) (*History, error) {
	h := &History{Target: t, DefaultModel: t.Name, Batch: store.Batch{Imported: isImported}, policy: live{}}
	if isImported {
		h.policy = imported{}
	}
	if tx != nil {
		h.closedUntilMs = tx.ClosedUntilMs()
	}
	if stored := storedState(t, isImported); checkpoint.IsCurrent(stored) {
		if err := h.Decode(stored); err != nil {
			return nil, errUndecodable(t, err)
		}
	} else {
		upgraded, err := upgrade.State(tx, t, isImported, stored)
		if err != nil {
			return nil, errUndecodable(t, err)
		}
		h.Checkpoint = upgraded.Checkpoint
		h.Batch.Events = upgraded.Events
	}
	new(processes.Index).Join(&h.Processes, t, isImported)
	return h, nil
}

func storedState(t *store.Target, isImported bool) []byte {
	if isImported {
		return t.Importer
	}
	return t.Recorder
}

func errUndecodable(t *store.Target, cause error) error {
	return fmt.Errorf("cannot decode the recording state of %s: %w; run `tokrec db check`", t.Name, cause)
}

// Save stores the batch and the state. It leaves h as it was, so that it may be
// tried in another transaction if this one fails.
func (h *History) Save(tx *store.Tx) error {
	attempt := *h
	attempt.Target = new(*h.Target)
	return attempt.Flush(tx)
}

// Flush stores the batch and the state, and empties the batch, so that more can be recorded.
func (h *History) Flush(tx *store.Tx) error {
	state, err := h.Encode()
	if err != nil {
		return err
	}
	h.policy.summarise(h, state)
	if err := tx.Save(h.Target, h.Batch); err != nil {
		return err
	}
	h.Batch = store.Batch{Imported: h.Batch.Imported, Intervals: h.Batch.Intervals[:0]}
	return nil
}

// pendingEvents returns the events that a later observation may still change.
func (h *History) pendingEvents() (events []store.Event) {
	for _, s := range h.Sources {
		events = append(events, s.Timeline.PendingEvents()...)
		events = append(events, s.Counters.PendingEvents()...)
	}
	return events
}

func (h *History) span() *store.Span { return h.policy.span(h.Target) }

// Book returns the history's booking.
func (h *History) Book() book.Book {
	return book.Book{State: &h.Booking, Batch: &h.Batch, Span: h.span(), Servers: &h.Checkpoint}
}

// Hints returns those of an address's last answer.
func (h *History) Hints(address string) observed.Hints {
	if own := h.FindSource(address, ""); own != nil {
		return own.Hints
	}
	return observed.Hints{}
}

// IsSurprisedBy reports whether an answer is worth asking its address again before it is recorded.
func (h *History) IsSurprisedBy(answer observed.Answer, nowMs int64) bool {
	if answer.Router || len(answer.Sources) != 1 || answer.Sources[0].Name != "" || answer.Sources[0].Reading == nil {
		return false
	}
	s := h.FindSource(answer.Address, "")
	if s == nil {
		s = &checkpoint.Source{}
	}
	return s.Counters.IsSurprisedBy(answer.Sources[0].Reading, nowMs-s.Timeline.ReadMs)
}
