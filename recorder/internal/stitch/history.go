package stitch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/logged"
	"github.com/tokrec/tokrec/recorder/internal/observed"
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
	Checkpoint

	closedUntilMs int64
	imported      importedEnd
	// corrections are for rows that are already stored.
	corrections []correction
	// sourcesOfOthers are from [History.AddSourcesOf].
	sourcesOfOthers []source
	// opaqueProcesses are from [History.ShareProcesses].
	opaqueProcesses OpaqueProcesses
	// The last observation's lists are used again, since they were a third of what an import allocates.
	spareParts []part
	spareRows  []store.Interval
}

// Checkpoint is what is kept of a history between ticks.
type Checkpoint struct {
	// Format is 2, or 0 in the state that format 1 kept.
	Format int `json:"format"`
	// Sources are sorted by address, then name. Every address has one with no name.
	Sources []*source `json:"sources,omitempty"`
	// Address is the target's address, unless it has replicas.
	Address     string `json:"address,omitempty"`
	HasReplicas bool   `json:"has_replicas,omitempty"`
	// AttemptMs and AttemptClockMs are the last observation's timestamp and its time by the clock.
	AttemptMs      int64 `json:"attempt_ms,omitempty"`
	AttemptClockMs int64 `json:"attempt_clock_ms,omitempty"`
	FirstReadingMs int64 `json:"first_reading_ms,omitempty"`
	// SalvagedMs, unless 0, is the last attempt before a salvage lost the counters.
	SalvagedMs int64 `json:"salvaged_ms,omitempty"`
	// FinalMs is the time before which nothing is booked or withdrawn.
	FinalMs int64 `json:"final_ms,omitempty"`
	// RowEnds has the end of each model's last row, where that is after FinalMs.
	RowEnds []rowEnd `json:"row_ends,omitempty"`
	// Late are counts from a closed month, which wait for the first row after it.
	Late []store.Interval `json:"late,omitempty"`
	// Runs are the latest run events, one for each model.
	Runs []run `json:"runs,omitempty"`
	// GapsMs are the latest gaps between ticks, and TickMs the last tick's timestamp.
	GapsMs []int64 `json:"gaps_ms,omitempty"`
	TickMs int64   `json:"tick_ms,omitempty"`
	probeAccount
	LogAccount logged.State `json:"log_account,omitzero"`

	// The rest belongs to the callers; stitching does not look inside.

	// Log is where the server's log was left, and Import where an import stopped.
	Log    json.RawMessage `json:"log,omitempty"`
	Import json.RawMessage `json:"import,omitempty"`
	// Slept names the processes that have been seen asleep. WasKeptAwake says that ticks have been found to prevent that.
	Slept        []string `json:"slept,omitempty"`
	WasKeptAwake bool     `json:"was_kept_awake,omitempty"`
	// ProbedAddress is the replica that the last tick probed.
	ProbedAddress string `json:"probed_address,omitempty"`
}

const checkpointFormat = 2

// Load returns the live history of a target. tx may be nil for one that is not stored.
func Load(tx *store.Tx, t *store.Target) (*History, error) {
	h, err := decode(tx, t, t.Recorder)
	if err != nil {
		return nil, err
	}
	switch {
	case len(t.Recorder) == 0 && t.Live.LastAttemptMs != 0:
		// A salvage lost the counters, so the time until the next reading is not covered.
		h.Address = addressKey(t.Address)
		h.Sources = []*source{{Address: h.Address, timeline: timeline{AttemptMs: t.Live.LastAttemptMs}}}
		h.FinalMs = t.Live.LastAttemptMs
		h.SalvagedMs = t.Live.LastAttemptMs
	case len(t.Recorder) > 0 && h.Format < checkpointFormat:
		if err := h.migrateFormat1(); err != nil {
			return nil, errUndecodable(t, err)
		}
	}
	h.FinalMs = max(h.FinalMs, t.FinalMs, t.Imported.LastReadingMs)
	if h.FirstReadingMs == 0 && t.Imported.LastReadingMs != 0 && tx != nil {
		h.imported, err = loadImportedEnd(tx, t)
	}
	return h, err
}

// LoadImported returns the imported history of a target. It is blank if the
// target has none, or if format 1 stored it, which kept no state for it.
func LoadImported(tx *store.Tx, t *store.Target) (*History, error) {
	h, err := decode(tx, t, t.Importer)
	if err != nil {
		return nil, err
	}
	h.Batch.Imported = true
	return h, nil
}

func decode(tx *store.Tx, t *store.Target, stored []byte) (*History, error) {
	h := &History{Target: t, DefaultModel: t.Name}
	if tx != nil {
		h.closedUntilMs = tx.ClosedUntilMs()
	}
	if len(stored) > 0 {
		if err := json.Unmarshal(stored, &h.Checkpoint); err != nil {
			return nil, errUndecodable(t, err)
		}
	}
	return h, nil
}

func errUndecodable(t *store.Target, cause error) error {
	return fmt.Errorf("cannot decode the recording state of %s: %w; run `tokrec db check`", t.Name, cause)
}

// Save stores the batch and the state. It leaves h as it was, so that it may be
// tried in another transaction if this one fails.
func (h *History) Save(tx *store.Tx) error {
	attempt := *h
	attempt.Target = new(*h.Target)
	return attempt.save(tx)
}

// Flush stores the batch and the state, and empties the batch, so that more can be recorded.
func (h *History) Flush(tx *store.Tx) error {
	if err := h.save(tx); err != nil {
		return err
	}
	h.Batch = store.Batch{Imported: h.Batch.Imported, Intervals: h.Batch.Intervals[:0]}
	h.corrections = nil
	return nil
}

func (h *History) save(tx *store.Tx) error {
	if err := h.correctStoredRows(tx); err != nil {
		return err
	}
	h.Format = checkpointFormat
	state, err := json.Marshal(h.Checkpoint)
	if err != nil {
		return err
	}
	if h.Batch.Imported {
		h.summariseImported(state)
	} else {
		h.summariseLive(state)
	}
	return tx.Save(h.Target, h.Batch)
}

// summariseImported writes the state into the target, with what queries need of it.
func (h *History) summariseImported(state []byte) {
	t := h.Target
	if h.AttemptMs == 0 {
		return // format 1 imported it, and only an import makes its state
	}
	t.Importer = state
	t.ImportedPending = h.pendingEvents()
	if t.Live == (store.Span{}) {
		t.UsualGapMs = h.usualGapMs(0)
		t.FinalMs = h.FinalMs
	}
}

// summariseLive does the same for the live history.
func (h *History) summariseLive(state []byte) {
	t := h.Target
	t.Recorder = state
	t.Pending = h.pendingEvents()
	t.FinalMs = h.FinalMs
	var models []string
	for _, s := range h.Sources {
		if s.ReadMs == 0 || s.Unlisted && !s.Routed {
			continue
		}
		t.Engine = s.Engine
		t.RestartSign = s.Identity.RestartSign()
		if s.LacksCounters {
			t.RestartSign = ""
		}
		for _, model := range s.Models {
			if !slices.Contains(models, model) {
				models = append(models, model)
			}
		}
	}
	if models != nil {
		t.Models = models
	}
}

// pendingEvents returns the events that a later observation may still change.
func (h *History) pendingEvents() (events []store.Event) {
	for _, s := range h.Sources {
		if s.Failures.Kind != "" {
			events = append(events, s.Failures)
		}
		events = append(events, uncoveredEvents(s.Uncovered, h.AttemptMs)...)
		for _, step := range s.Doubt.Steps {
			events = append(events, step.Events...)
		}
	}
	return events
}

func (h *History) span() *store.Span {
	if h.Batch.Imported {
		return &h.Target.Imported
	}
	return &h.Target.Live
}

// findSource returns the place of a source in h.Sources, or where it would go.
func (h *History) findSource(address, name string) (int, bool) {
	return slices.BinarySearchFunc(h.Sources, address, func(s *source, address string) int {
		return cmp.Or(cmp.Compare(s.Address, address), cmp.Compare(s.Name, name))
	})
}

// sourcesAt returns the sources of an address, the one with no name first.
func (h *History) sourcesAt(address string) []*source {
	from, _ := h.findSource(address, "")
	until := from
	for until < len(h.Sources) && h.Sources[until].Address == address {
		until++
	}
	return h.Sources[from:until:until]
}

func (h *History) addSource(s *source) *source {
	at, _ := h.findSource(s.Address, s.Name)
	h.Sources = slices.Insert(slices.Clip(h.Sources), at, s)
	return s
}

// Hints returns those of an address's last answer.
func (h *History) Hints(address string) observed.Hints {
	if own := h.sourcesAt(address); len(own) > 0 {
		return own[0].Hints
	}
	return observed.Hints{}
}
