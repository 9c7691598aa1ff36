package stitch

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/recorder/internal/checkpoint"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/processes"
	"github.com/tokrec/tokrec/store"
)

// ShareIndex gives some histories one index of processes, with all that the rest of the ledger has counted.
// They must then record in order of time, and from one goroutine.
//
// The error tells of other histories that could not be read. The index serves without those.
func ShareIndex(tx *store.Tx, histories ...*History) error {
	return share(tx, histories, reach{hasEndedMarks: true})
}

// ShareIndexForTick is [ShareIndex] without what is too old for a tick to meet.
func ShareIndexForTick(tx *store.Tx, nowMs int64, histories ...*History) error {
	sinceMs := nowMs
	for _, h := range histories {
		sinceMs = min(sinceMs, cmp.Or(h.Target.Live.LastReadingMs, nowMs))
	}
	return share(tx, histories, reach{liveSinceMs: sinceMs - processes.KeptMs, importedSinceMs: sinceMs - processes.HandoverMs})
}

// reach says how much of the ledger goes into an index.
type reach struct {
	// Histories that end before these times are left out.
	liveSinceMs, importedSinceMs int64
	// hasEndedMarks adds the marks that are kept in events.
	hasEndedMarks bool
}

func share(tx *store.Tx, histories []*History, r reach) (failures error) {
	index := &processes.Index{}
	byName := map[string][]*History{}
	for _, h := range histories {
		index.Join(&h.Processes, h.Target, h.Batch.Imported)
		byName[h.Target.Name] = append(byName[h.Target.Name], h)
	}
	for _, name := range tx.Names() {
		failures = errors.Join(failures, shareTarget(tx, index, name, byName[name], r))
	}
	return failures
}

// shareTarget adds those of a target's histories to the index that are not among the ones that it has.
func shareTarget(tx *store.Tx, index *processes.Index, name string, has []*History, r reach) (err error) {
	var t *store.Target
	if len(has) > 0 {
		t = has[0].Target
	} else if t, err = tx.Target(name); err != nil {
		return err
	}
	var events []store.Event
	if r.hasEndedMarks {
		if events, err = tx.AppendEvents(nil, t, 0, math.MaxInt64); err != nil {
			return err
		}
	}
	for _, isImported := range []bool{true, false} {
		var marks *processes.History
		switch at := slices.IndexFunc(has, func(h *History) bool { return h.Batch.Imported == isImported }); {
		case at >= 0:
			marks = &has[at].Processes
		case !r.includes(t, isImported, len(has) > 0):
			continue
		default:
			if marks, err = loadMarks(tx, t, isImported); err != nil {
				return err
			}
			index.Join(marks, t, isImported)
		}
		for _, e := range events {
			if e.Kind == store.Counted && isImported == (e.FromMs <= t.Imported.LastAttemptMs) {
				if err := marks.Restore(e); err != nil {
					return errUndecodable(t, err)
				}
			}
		}
	}
	return nil
}

func (r reach) includes(t *store.Target, isImported, isRecorded bool) bool {
	if !isImported {
		return t.Live.LastAttemptMs > max(r.liveSinceMs, 0)
	}
	// A target's first reading may be of the process that its import ends with, however long ago.
	return t.Imported.LastAttemptMs > max(r.importedSinceMs, 0) || isRecorded && t.Imported != (store.Span{}) && t.Live.LastReadingMs == 0
}

// loadMarks decodes no more of a history than it must.
func loadMarks(tx *store.Tx, t *store.Target, isImported bool) (*processes.History, error) {
	stored := storedState(t, isImported)
	if !checkpoint.IsCurrent(stored) {
		h, err := load(tx, t, isImported)
		if err != nil {
			return nil, err
		}
		return &h.Processes, nil
	}
	var c checkpoint.Checkpoint
	if err := c.DecodeProcesses(stored); err != nil {
		return nil, errUndecodable(t, err)
	}
	return &c.Processes, nil
}

// Accept enters the tokens of one of the history's opening or switched events in the index, as far as no
// target may have counted them, and returns the event with only those. The history must share an index.
func (h *History) Accept(e store.Event) (store.Event, error) {
	followsSalvage := h.SalvagedMs != 0 && e.FromMs > h.SalvagedMs
	if e.Kind == store.Opening && followsSalvage && observed.ParseIdentity(e.Process).StartedMs <= h.SalvagedMs {
		return e, errors.New("a salvage has lost how far their process was counted, so most of them may be counted already; " +
			"choose a time without them, or dismiss them with `tokrec db void`")
	}
	place := processes.Place{Address: h.Address, Name: e.Source}
	if h.HasReplicas {
		place.Address, place.Name, _ = strings.Cut(e.Source, " ")
	}
	return h.Processes.Accept(place, e), nil
}

// LeavesAProcessToAnother reports whether the history reads a process that another place counts.
func (h *History) LeavesAProcessToAnother() bool {
	return slices.ContainsFunc(h.Processes.Marks, func(m *processes.Mark) bool { return m.IsRead && m.Owed != nil })
}
