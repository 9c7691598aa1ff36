// Package logged chooses whether a tick's usage comes from the server's request
// records or from its counters. It is always one of them, never both.
//
// The records are the lines of a log or, for llama-swap, the rows of its activity
// API; both are called the log here. Where there are counters too, they check
// the log, and supply the tokens of lines that it lacks.
package logged

import (
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

// Read is what one read of a log found.
type Read struct {
	// Name is the log as messages call it. Path is empty for llama-swap's records.
	Name, Path string
	// Problem says why the log could not be read, and what to do. The read then found nothing.
	Problem string
	// Unusable says why a log that could be read does not show all the server's requests.
	Unusable string
	From     Position
	Tally    requestlog.Tally
	// Interrupted says that the read stopped before the log's end.
	Interrupted bool
	// Gap, unless empty, says why records since the last read may be gone, and what
	// to do. LostRequests is their number, if that is known.
	Gap          string
	LostRequests int64
	// Advice is the likeliest cause of any lines that are missing, with the next step.
	Advice string
	// Restarted says that the server has restarted and forgotten its records.
	Restarted bool

	// HasCounters says that the server also has counters, with which the log is checked.
	HasCounters bool
	// HasRequestLines says that some line was about a request, even one that has not ended.
	HasRequestLines bool
	// Open has the open requests by source name.
	Open map[string]requestlog.Open
	// ModelFile is the file that a single server's latest process has loaded, if the log shows it.
	ModelFile string
}

// isAtEnd reports whether there is a log, and it has been read up to this tick.
func (r *Read) isAtEnd() bool { return r != nil && r.Problem == "" && !r.Interrupted }

// Position is where a read of a log began.
type Position int

// The positions.
const (
	// AtCursor is where the last read stopped.
	AtCursor Position = iota
	// AtEnd is for a first read, which skips what the log holds.
	AtEnd
	// AtCreation is the start of a log that did not exist at the last tick.
	AtCreation
)

// Tick is what the log and the counters showed at one tick.
type Tick struct {
	// Read is nil if the target has no log.
	Read *Read
	// AtMs is the tick's timestamp and LastMs the last tick's. Nothing changes before FinalMs.
	AtMs, LastMs, FinalMs int64
	// State is the target's.
	State store.State
	// WasEverRead says that an earlier tick had a reading.
	WasEverRead bool
	// NoModelLoaded says that the server loads models on request, and has none loaded.
	NoModelLoaded bool
	// IsCountedElsewhere says that another target counts a process which this tick has read.
	IsCountedElsewhere bool
	// DefaultModel is for requests that nothing names.
	DefaultModel string
	// Sources are all that are known at the target's address, also those that gave no reading.
	Sources []Source
}

// Source is the server itself, or one of a router's models.
type Source struct {
	// Name is the router's model, or empty.
	Name string
	Step Step
	// Models are the names under which its last reading was stored.
	Models []string
	// Gone says that its process does not run, as far as is known.
	Gone bool
	// Shared says that several processes answer for it.
	Shared bool
	// Totals are its token counters at its last reading.
	Totals requestlog.Tokens
	// Intervals are what the counters gave at this tick.
	Intervals []store.Interval
}

// Step is how a source's counters were taken at a tick.
type Step int

// The steps.
const (
	// NotRead means that the source gave no reading.
	NotRead Step = iota
	// Continued is a rise since the last reading of the same process.
	Continued
	// FromZero is the whole of a new process's counters.
	FromZero
	// LeftOut is a reading whose counters are no usage, such as an opening balance.
	LeftOut
)

// Usage is what is to be booked for a tick.
type Usage struct {
	// FromLog says that the rows come from the log, not from the counters.
	FromLog bool
	Rows    []Row
	Events  []store.Event
	// Losses tell a person of records that are gone.
	Losses []string
	// ProbesLost says that the records of probes which no row has shown yet are gone.
	ProbesLost bool
	// AlreadyBooked is, by source name, what the log has given of counters that are now left out.
	AlreadyBooked map[string]requestlog.Tokens
	// Vouched says that the log shows all that was served from VouchedFromMs until this tick.
	Vouched       bool
	VouchedFromMs int64
	// CompleteUntilMs is the time after which the log may still add to the rows.
	CompleteUntilMs int64
	// Problem says why the log does not give the whole usage, and what to do.
	// ProblemMayPass says that no figure is affected yet.
	Problem        string
	ProblemMayPass bool
}

// Row is one model's interval.
type Row struct {
	store.Interval
	// Source is the place of its source in [Tick.Sources], or NoSource.
	Source int
}

// NoSource is the source of a row whose model no reading has shown.
const NoSource = -1
