package logged

import (
	"encoding/json"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

// State is what is kept between ticks. The zero State is that of a target that has never had a log.
type State struct{ account account }

// account is the stored form of a State.
type account struct {
	// InStep says that what the log shows next has not been booked from the counters.
	InStep bool `json:"in_step,omitempty"`
	// MayBeBehind says that the next read may begin with lines that the counters have given after all.
	MayBeBehind bool `json:"may_be_behind,omitempty"`
	// Elsewhere says that another target counted the server at its last reading.
	Elsewhere bool `json:"elsewhere,omitempty"`
	// ReadUntilMs is the last tick at which the log was read to its end.
	ReadUntilMs int64 `json:"read_until_ms,omitempty"`
	// UnbrokenFromMs is the time from which no record is known to be missing.
	UnbrokenFromMs int64 `json:"unbroken_from_ms,omitempty"`
	// Down is from the first to the last attempt since ReadUntilMs that found no server.
	Down downtime `json:"down,omitzero"`
	// Failed says that the last read had a problem.
	Failed bool `json:"failed,omitempty"`
	// QuietReads counts the latest reads with no line about a request, up to minQuietReads.
	QuietReads int `json:"quiet_reads,omitempty"`
	// Silent says that tokens were served while the log showed no request, and that it has shown none since.
	Silent bool `json:"silent,omitempty"`
	// Unusable says that the last tick used the counters, because the log is of no use.
	Unusable bool `json:"unusable,omitempty"`
	// NotUnderstood says that the token counts of the latest requests were in an unknown wording.
	NotUnderstood bool `json:"untimed,omitempty"`
	// Checks are by source name.
	Checks map[string]requestlog.CrossCheck `json:"checks,omitempty"`
	// Model is the first model of the last reading that had one, and ModelFile the file that the log gave for it.
	Model     string `json:"model,omitempty"`
	ModelFile string `json:"model_file,omitempty"`
	// Unknown are the fields that the latest requests of each model did not show, where there are any.
	Unknown map[string]store.FieldSet `json:"unknown,omitempty"`
}

type downtime struct {
	FromMs  int64 `json:"from_ms"`
	UntilMs int64 `json:"until_ms"`
}

// ProbablyInStep returns the state of a log that was read to its end at a tick, unless the counters will show otherwise.
func ProbablyInStep(atMs int64) State {
	return State{account{InStep: true, MayBeBehind: true, ReadUntilMs: atMs, UnbrokenFromMs: atMs}}
}

// MarshalJSON returns the stored form.
func (s State) MarshalJSON() ([]byte, error) { return json.Marshal(s.account) }

// UnmarshalJSON reads the stored form, which is the same since format 2.
func (s *State) UnmarshalJSON(stored []byte) error { return json.Unmarshal(stored, &s.account) }

// Timestamps returns every timestamp in the state, for a caller that moves them.
func (s *State) Timestamps() []*int64 {
	a := &s.account
	return []*int64{&a.ReadUntilMs, &a.UnbrokenFromMs, &a.Down.FromMs, &a.Down.UntilMs}
}

// IsInUse reports whether usage is being taken from a log, which counts a probe whole.
func (s *State) IsInUse() bool { return s.account.isInUse() }

func (a *account) isInUse() bool { return a.InStep && !a.Silent && !a.Unusable }

// IsSettled reports whether no log has left anything open, so that a tick with none needs no [State.Reconcile].
func (s *State) IsSettled() bool { return !s.account.InStep && len(s.account.Checks) == 0 }

// ReadUntilMs returns the last tick at which a log was read to its end, or 0.
func (s *State) ReadUntilMs() int64 { return s.account.ReadUntilMs }

// Accepts reports whether a read, which may be nil, will give its tick's usage
// unless the counters contradict it.
func (s *State) Accepts(read *Read) bool {
	a := &s.account
	switch {
	case read == nil, read.From == AtEnd, read.Unusable != "" && read.HasCounters:
		return false
	case read.From == AtCreation && read.Problem == "":
		return true
	case !a.InStep:
		return false
	case read.Problem != "":
		// One failure may pass. After two, the counters take over if there are any.
		return !read.HasCounters || !a.Failed && !a.Silent
	}
	return !a.Silent || read.HasRequestLines
}
