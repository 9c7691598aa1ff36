// Package checkpoint has what is stored of a history between ticks: the state of
// each step of stitching, which only that step's package changes.
package checkpoint

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/book"
	"github.com/tokrec/tokrec/recorder/internal/counters"
	"github.com/tokrec/tokrec/recorder/internal/logged"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/processes"
	"github.com/tokrec/tokrec/recorder/internal/returns"
	"github.com/tokrec/tokrec/recorder/internal/timeline"
	"github.com/tokrec/tokrec/store"
)

// Checkpoint is the state of a live or an imported history.
type Checkpoint struct {
	// Sources are sorted by address, then name. Every address has one with no name.
	Sources []*Source `json:"sources,omitempty"`
	// Address is the target's address, unless it has replicas.
	Address     string `json:"address,omitempty"`
	HasReplicas bool   `json:"has_replicas,omitempty"`
	// AttemptMs is the last observation's timestamp.
	AttemptMs      int64 `json:"attempt_ms,omitempty"`
	FirstReadingMs int64 `json:"first_reading_ms,omitempty"`
	// SalvagedMs, unless 0, is the last attempt before a salvage lost the counters.
	SalvagedMs int64 `json:"salvaged_ms,omitempty"`
	// GapsMs are the latest gaps between ticks, and TickMs the last tick's timestamp.
	GapsMs []int64 `json:"gaps_ms,omitempty"`
	TickMs int64   `json:"tick_ms,omitempty"`

	// Processes is stored apart, since every tick reads that of every history.
	Processes  processes.History `json:"-"`
	LogAccount logged.State      `json:"log_account,omitzero"`
	Booking    book.State        `json:"booking,omitzero"`

	// The rest belongs to the callers of stitching.

	// Log is where the server's log was left, and Import where an import stopped.
	Log    json.RawMessage `json:"log,omitempty"`
	Import json.RawMessage `json:"import,omitempty"`
	// Returns follows the sources that have no identity.
	Returns returns.Watch `json:"returns,omitzero"`
	// Slept names the processes that have been seen asleep. WasKeptAwake says that ticks have been found to prevent that.
	Slept        []string `json:"slept,omitempty"`
	WasKeptAwake bool     `json:"was_kept_awake,omitempty"`
	// ProbedAddress is the replica that the last tick probed.
	ProbedAddress string `json:"probed_address,omitempty"`
}

// Source is one place where a process runs.
type Source struct {
	// Address and Name are those of its [observed.Answer] and [observed.Source].
	Address string `json:"address,omitempty"`
	Name    string `json:"source,omitempty"`
	// Routed says that Name is a model behind llama.cpp's router.
	Routed bool `json:"is_routed,omitempty"`

	Counters counters.State    `json:"counting,omitzero"`
	Timeline timeline.Timeline `json:"timeline,omitzero"`

	// What the last reading showed besides its counters. Models are the names that it was stored under.
	Models        []string       `json:"models,omitempty"`
	Known         store.FieldSet `json:"known,omitempty"`
	Version       string         `json:"version,omitempty"`
	ModelFile     string         `json:"model_file,omitempty"`
	LacksCounters bool           `json:"lacks_counters,omitempty"`

	// Hints are kept by the source with no name, for its address.
	Hints observed.Hints `json:"hints,omitzero"`
}

// Runs returns what the source ran at its last reading.
func (s *Source) Runs() (version, modelFile string) { return s.Version, s.ModelFile }

// Place returns the source as the index of processes knows it.
func (s *Source) Place() processes.Place { return processes.Place{Address: s.Address, Name: s.Name} }

// EventName returns how events name the source. A router's models have their own column.
func (s *Source) EventName(isReplica bool) string {
	name := s.Place()
	if !isReplica {
		name.Address = ""
	}
	if s.Routed {
		name.Name = ""
	}
	return name.String()
}

// Naming returns how the source's models are named.
func (s *Source) Naming(defaultModel string) counters.Naming {
	if s.Routed {
		return counters.Naming{Routed: s.Name}
	}
	return counters.Naming{Default: defaultModel}
}

// Encode returns the stored form: a line of JSON with the processes, and one with the rest.
func (c *Checkpoint) Encode() ([]byte, error) {
	marks, err := json.Marshal(&c.Processes)
	if err != nil {
		return nil, err
	}
	rest, err := json.Marshal(c)
	return slices.Concat(marks, []byte("\n"), rest), err
}

// IsCurrent reports whether stored state is in the form of [Checkpoint.Encode]. That of earlier formats is one line.
func IsCurrent(stored []byte) bool { return bytes.Contains(stored, []byte("\n")) }

// Decode reads the stored form.
func (c *Checkpoint) Decode(stored []byte) error {
	_, rest, _ := bytes.Cut(stored, []byte("\n"))
	return cmp.Or(c.DecodeProcesses(stored), json.Unmarshal(rest, c))
}

// DecodeProcesses reads only the processes.
func (c *Checkpoint) DecodeProcesses(stored []byte) error {
	marks, _, _ := bytes.Cut(stored, []byte("\n"))
	return json.Unmarshal(marks, &c.Processes)
}

// FindSource returns a source, or nil.
func (c *Checkpoint) FindSource(address, name string) *Source {
	if at, found := c.search(address, name); found {
		return c.Sources[at]
	}
	return nil
}

func (c *Checkpoint) search(address, name string) (int, bool) {
	return slices.BinarySearchFunc(c.Sources, address, func(s *Source, address string) int {
		return cmp.Or(cmp.Compare(s.Address, address), cmp.Compare(s.Name, name))
	})
}

// SourcesAt returns the sources of an address, the one with no name first.
func (c *Checkpoint) SourcesAt(address string) []*Source {
	from, _ := c.search(address, "")
	until := from
	for until < len(c.Sources) && c.Sources[until].Address == address {
		until++
	}
	return c.Sources[from:until:until]
}

// AddSource adds a source in its place, and leaves alone the lists that [Checkpoint.SourcesAt] has returned.
func (c *Checkpoint) AddSource(s *Source) *Source {
	at, _ := c.search(s.Address, s.Name)
	c.Sources = slices.Insert(slices.Clip(c.Sources), at, s)
	return s
}

// Serves reports whether a source has a model, or may load it again.
func (c *Checkpoint) Serves(model string) bool {
	return slices.ContainsFunc(c.Sources, func(s *Source) bool { return (!s.Timeline.Unlisted || s.Routed) && slices.Contains(s.Models, model) })
}

// PromptIncludesCached reports whether a source's prompt counter holds the cached tokens too.
func (c *Checkpoint) PromptIncludesCached() bool {
	return slices.ContainsFunc(c.Sources, func(s *Source) bool { return !s.Timeline.Unlisted && s.Counters.PromptIncludesCached })
}
