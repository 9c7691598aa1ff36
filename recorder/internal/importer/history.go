// Package importer adds a stream of observations to a target's imported
// history, which is kept apart from what ticks record. The packages jsonl and
// prometheus are its sources of observations.
package importer

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/returns"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// Observation is what a source knows of a target at one time.
type Observation struct {
	stitch.Observation
	// DefaultModel is for series that name no model.
	DefaultModel string
	// Annotate, if set, may add fields to the interval that the observation gives.
	Annotate func(*store.Interval)
}

// Cursor is what the next import needs in order to go on. A history has only one
// kind of source, so at most one of Lines and Prometheus is set. Neither is for
// a history that has no state, as after a salvage or in format 1.
type Cursor struct {
	Lines      *LinesCursor      `json:"lines,omitempty"`
	Prometheus *PrometheusCursor `json:"prometheus,omitempty"`
}

// LinesCursor is the state of an import of JSON Lines.
type LinesCursor struct {
	// Revision and Since number the counters in the order in which the lines first had them; see observed.Counter.Since.
	Revision int                     `json:"revision"`
	Since    [store.Requests + 1]int `json:"since"`
	// RewoundMs are the ascending times, as written, of the stored lines that `db rewind` has moved.
	RewoundMs []int64 `json:"rewound_ms,omitempty"`
}

// PrometheusCursor says which query has been imported, and how far.
type PrometheusCursor struct {
	// Query is a digest of the server, the tenant and the choice of series.
	Query string `json:"query"`
	// All its samples in (AfterMs, UntilMs] have been read.
	AfterMs int64 `json:"after_ms"`
	UntilMs int64 `json:"until_ms"`
}

// History is a target's imported history, within one transaction.
type History struct {
	Cursor Cursor

	tx       *store.Tx
	stitched *stitch.History
}

// Load returns the imported history of a target, which need not exist yet.
func Load(tx *store.Tx, name string) (*History, error) {
	t, err := tx.Target(name)
	if err != nil {
		return nil, err
	}
	return load(tx, t)
}

func load(tx *store.Tx, t *store.Target) (*History, error) {
	stitched, err := stitch.LoadImported(tx, t)
	if err != nil {
		return nil, err
	}
	h := &History{tx: tx, stitched: stitched}
	if len(stitched.Import) == 0 {
		return h, nil
	}
	if err := json.Unmarshal(stitched.Import, &h.Cursor); err != nil {
		return nil, fmt.Errorf("cannot decode where the last import of %s ended: %w; run `tokrec db check`", t.Name, err)
	}
	return h, nil
}

// Target returns the target that the history belongs to.
func (h *History) Target() *store.Target { return h.stitched.Target }

// Returns returns the watch over the history's sources, which is saved with it.
func (h *History) Returns() *returns.Watch { return &h.stitched.Returns }

// IsEmpty reports whether nothing has been imported.
func (h *History) IsEmpty() bool { return h.EndMs() == 0 }

// EndMs returns the time of the last observation, or 0. The target's span can
// end earlier, since it does not grow within a closed month.
func (h *History) EndMs() int64 { return max(h.stitched.AttemptMs, h.Target().Imported.LastAttemptMs) }

// IsLive reports whether a time is at or after the target's first live reading, where an import must stop.
func (h *History) IsLive(timeMs int64) bool {
	liveMs := h.Target().Live.FirstCountedMs
	return liveMs != 0 && timeMs >= liveMs
}

// HasRepairs reports whether `db void` or `db accept` has changed the history.
func (h *History) HasRepairs() (bool, error) {
	span := h.Target().Imported
	events, err := h.tx.AppendEvents(nil, h.Target(), span.FirstAttemptMs, span.LastAttemptMs+1)
	return slices.ContainsFunc(events, func(e store.Event) bool { return e.Kind == store.Voided || e.Kind == store.Accepted }), err
}

// Clear deletes the history, and warns if that undoes a repair.
func (h *History) Clear(result *Result) error {
	t := h.Target()
	hasRepairs, err := h.HasRepairs()
	if err != nil {
		return err
	}
	if hasRepairs {
		result.Warnf("%s: --replace has undone a `db void` or `db accept` in its imported history; repeat that if it is still needed", t.Name)
	}
	t.Problems = slices.DeleteFunc(t.Problems, func(c problem.Problem) bool { return c.UntilMs != 0 && c.UntilMs <= t.Imported.LastAttemptMs })
	if err := h.tx.DropImported(t); err != nil {
		return err
	}
	if err := h.tx.Save(t, store.Batch{}); err != nil {
		return err
	}
	cleared, err := load(h.tx, t)
	if err != nil {
		return err
	}
	*h = *cleared
	return nil
}

// ShareIndex lets histories ask the ledger's index of processes, so that none is counted twice. They must
// then be appended to in order of time. origin names where their addresses come from.
func ShareIndex(origin string, histories ...*History) {
	var stitched []*stitch.History
	for _, h := range histories {
		h.stitched.Processes.Origin = origin
		stitched = append(stitched, h.stitched)
	}
	if len(histories) > 0 {
		// Another target's damage is reported by whatever needs that target.
		_ = stitch.ShareIndex(histories[0].tx, stitched...)
	}
}

// BookLateTokens makes tokens of a closed month go to the first open one.
// Otherwise they are booked at their own time, and the store refuses them.
func (h *History) BookLateTokens() { h.stitched.BookLateTokens = true }

// ResumeFrom gives a history that has no state the one that its last reading left. It adds nothing to the history.
func (h *History) ResumeFrom(last *Observation) {
	span := h.Target().Imported
	h.stitched.DefaultModel = last.DefaultModel
	h.stitched.Record(last.Observation)
	h.stitched.Batch = store.Batch{Imported: true}
	h.Target().Imported = span
}

// Append stitches an observation, which must be later than the history. Its problems go into the result.
func (h *History) Append(o *Observation, result *Result) error {
	batch := &h.stitched.Batch
	const intervalsPerBlock = 3072 // as many as the store puts in an imported block
	if len(batch.Intervals) >= intervalsPerBlock {
		if err := h.stitched.Flush(h.tx); err != nil {
			return err
		}
	}
	rowsBefore := len(batch.Intervals)
	h.stitched.DefaultModel = o.DefaultModel
	for _, p := range h.stitched.Record(o.Observation).Problems.Raised {
		result.WarnOnce(h.Target().Name, string(p.Kind)+p.Subject, p.On(h.Target().Name).Text())
	}
	if o.Annotate != nil && len(batch.Intervals) > rowsBefore {
		o.Annotate(&batch.Intervals[len(batch.Intervals)-1])
	}
	return nil
}

// Save stores what was appended, and the cursor.
func (h *History) Save() error {
	cursor, err := json.Marshal(h.Cursor)
	if err != nil {
		return err
	}
	h.stitched.Import = cursor
	return h.stitched.Save(h.tx)
}
