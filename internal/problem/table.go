// Package problem has the one table of all that can be wrong with a recording, a
// figure or a bill. The warnings of `record`, `status`, `check`, a report's notes,
// `export --strict` and `close` are views of it.
//
// To add a problem, put an entry in one of the files kinds_*.go, and call
// [Tick.Raise] or [New] where it is found.
package problem

import "slices"

// Kind names an entry of the table. It is stored, and printed in JSON, so a name never changes.
type Kind string

// Entry says all that there is to know of a kind.
type Entry struct {
	Kind Kind
	// Cause says what is wrong, in lower case, to follow "NAME: " if the problem has a target.
	// Next says what to do, and is printed only while the problem lasts. In both, {1}, {2} and so
	// on are the arguments of [New]. In Next, {target} is the first of the targets that share the
	// text, and {targets} is all of them. An argument that ends Cause may bring its own next
	// step, after "; ".
	Cause, Next string
	// Check is the check that fails while the problem lasts, if any.
	Check  Check
	Effect Effect
	// NeedsPerson makes `record --quiet` announce the problem when it begins.
	NeedsPerson bool
	// HasHistory keeps a tick's problem in the ledger after it has ended, so that
	// reports of that time have a note. It is not for a problem that leaves an event.
	HasHistory bool
	Bill       Bearing
	// Tolerance, if not 0, is the largest [Problem.Share] that does not stop a bill.
	Tolerance float64
	// Waivable says that a waiver for the problem's target lets a bill pass.
	Waivable bool
}

// Effect is the direction in which a problem can make a figure wrong.
type Effect int

// The effects. The zero value is none.
const (
	TooLow Effect = 1 << iota
	TooHigh
	EitherWay = TooLow | TooHigh
)

// Bearing is what a problem means for a bill.
type Bearing int

// The bearings, from the least to the most serious. The zero value is none.
const (
	// Warns is for what `export` and `close` warn of.
	Warns Bearing = iota + 1
	// StopsByTime also counts the problem's time against the coverage that a strict bill needs.
	StopsByTime
	// Stops is for evidence that a bill is wrong: `export --strict` and `close` refuse it.
	Stops
)

// Check names a check of `tokrec check`. Scripts depend on the names.
type Check string

// The checks of the present state.
const (
	CheckRecorder Check = "recorder"
	CheckUnread   Check = "unread"
	CheckHung     Check = "hung"
	CheckProbes   Check = "probes"
	CheckCounting Check = "counting"
)

// The checks of a window against a limit.
const (
	CheckTTFT    Check = "ttft"
	CheckWaiting Check = "waiting"
	CheckCost    Check = "cost"
	CheckTokens  Check = "tokens"
)

// table has room from the start, since every run of tokrec fills it.
var table = make([]Entry, 0, 80)

// define adds an entry to the table.
func define(entry Entry) Kind {
	table = append(table, entry)
	return entry.Kind
}

// Table returns every entry.
func Table() []Entry { return slices.Clone(table) }

// Entry returns a kind's entry, which is blank for a kind that the table lacks.
func (k Kind) Entry() Entry {
	for _, entry := range table {
		if entry.Kind == k {
			return entry
		}
	}
	return Entry{Kind: k}
}
