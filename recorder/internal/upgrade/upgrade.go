// Package upgrade turns the counting state of the file's formats 1 and 2 into today's,
// so that a running process goes on from its stored counters.
package upgrade

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/recorder/internal/checkpoint"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/timeline"
	"github.com/tokrec/tokrec/store"
)

// Upgraded is a history's state, with the events that have to be stored together with it.
type Upgraded struct {
	checkpoint.Checkpoint
	Events []store.Event

	target   *store.Target
	imported bool
	// earlier are the processes that each source had read before its last.
	earlier map[*checkpoint.Source][]oldMark
}

// State upgrades what a target has stored for its live or its imported history, which may be nothing.
func State(tx *store.Tx, t *store.Target, imported bool, stored []byte) (*Upgraded, error) {
	u := &Upgraded{target: t, imported: imported, earlier: map[*checkpoint.Source][]oldMark{}}
	if len(stored) == 0 {
		return u, u.markLastLine(tx)
	}
	var old oldState
	if err := decodeInto(stored, &old, &u.Checkpoint, &u.Booking); err != nil {
		return nil, err
	}
	u.Sources = nil
	convert := u.fromFormat2
	if old.Format < 2 {
		convert = u.fromFormat1
	}
	if err := convert(&old); err != nil {
		return nil, err
	}
	for _, subject := range old.Warned {
		if name, found := strings.CutPrefix(subject, "slept "); found {
			u.Slept = append(u.Slept, name)
		}
	}
	u.WasKeptAwake = slices.Contains(old.Warned, "kept awake")
	u.markProcesses(tx)
	return u, nil
}

// decodeInto decodes one object several times. The old state was flat, so each
// of today's structs finds in it the keys whose name and meaning have stayed.
func decodeInto(stored []byte, destinations ...any) error {
	for _, destination := range destinations {
		if err := json.Unmarshal(stored, destination); err != nil {
			return err
		}
	}
	return nil
}

// oldState has the keys that today's state lacks, or has in another form.
type oldState struct {
	Format   int               `json:"format"`
	Sources  []json.RawMessage `json:"sources"`
	Late     []oldInterval     `json:"late"`
	Deferred []oldInterval     `json:"deferred"`
	Warned   []string          `json:"warned"`
	// Server and Routed are format 1's sources.
	Server json.RawMessage   `json:"server"`
	Routed []json.RawMessage `json:"routed"`
}

// oldInterval kept the fields from number 32 on in a second array.
type oldInterval struct {
	store.Interval
	More []int64 `json:"more"`
}

func intervalsOf(old []oldInterval) (all []store.Interval) {
	for _, interval := range old {
		copy(interval.Values[32:], interval.More)
		all = append(all, interval.Interval)
	}
	return all
}

// oldSource is the same for a source.
type oldSource struct {
	Births        []observed.SeriesCreated `json:"births"`
	Carried       json.RawMessage          `json:"carried"`
	VacantMs      int64                    `json:"vacant_ms"`
	Vacant        bool                     `json:"vacant"`
	Run           store.Event              `json:"run"`
	Holes         []timeline.Range         `json:"holes"`
	Stale         bool                     `json:"stale"`
	Moves         int                      `json:"moves"`
	SharedUntilMs int64                    `json:"shared_until_ms"`
	Marks         []oldMark                `json:"marks"`
	Doubt         struct {
		Steps []struct {
			Events []store.Event `json:"events"`
		} `json:"steps"`
	} `json:"doubt"`
}

func (u *Upgraded) fromFormat2(old *oldState) error {
	u.Booking.Late = intervalsOf(old.Late)
	u.Booking.Deferred = intervalsOf(old.Deferred)
	for _, stored := range old.Sources {
		s, err := u.source(stored)
		if err != nil {
			return err
		}
		u.AddSource(s)
	}
	return nil
}

// source converts one source. The steps that it had in doubt stay counted, so their events now stand.
func (u *Upgraded) source(stored []byte) (*checkpoint.Source, error) {
	var old oldSource
	s := &checkpoint.Source{}
	state, past := &s.Counters, &s.Timeline
	if err := decodeInto(stored, &old, s, state, past); err != nil {
		return nil, err
	}
	if len(old.Carried) > 0 {
		if err := json.Unmarshal(old.Carried, &state.EarlyHits); err != nil {
			return nil, err
		}
	}
	state.Created = old.Births
	state.Moved = old.Moves > 0
	if old.Stale {
		state.StaleAnswers = 1
	}
	switch {
	case old.SharedUntilMs <= past.AttemptMs:
	case state.Identity.Known() || u.imported || s.Address == "":
		state.SeveralSinceMs = cmp.Or(past.ReadMs, past.AttemptMs)
	default:
		// With no identity, several processes were a guess, and this address can be asked.
		// With no busiest rate, its next step is a surprise.
		state.BusiestTokensPerSecond = 0
	}
	past.UnlistedMs = old.VacantMs
	past.Unlisted = old.Vacant
	past.Failures = old.Run
	past.Uncovered = old.Holes
	for _, step := range old.Doubt.Steps {
		u.Events = append(u.Events, step.Events...)
	}
	u.earlier[s] = old.Marks
	return s, nil
}
