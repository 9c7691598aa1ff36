// Package stitch turns counters that are lost with each process into intervals
// that add up. docs/counting.md gives the rules.
//
// [History.Record] takes one [Observation] of a target. It passes each source
// (a server, a replica, a router's model, or a process in a merged answer)
// through source.step, which is a pure function; adds the sources up into one
// row for each model; and books those rows. Only [Load] and [History.Save]
// touch the database.
package stitch
