// Package stitch turns what a target's servers show into rows that add up. docs/counting.md gives the rules.
//
// [History.Record] passes one [Observation] down a line of steps, each a package with a state of its own:
//
//  1. counters takes each source's reading (a server's, a replica's, a router's model's, or that
//     of a process in a merged answer) for a restart or a difference, and timeline notes its time.
//  2. processes takes out what is counted elsewhere in the ledger.
//  3. logged chooses between the result and the server's log.
//  4. book adds the sources up into one row for each model, and appends those.
//
// Only loading and saving touch the database.
package stitch
