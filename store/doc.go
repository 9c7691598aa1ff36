// Package store is the ledger: its types and its one file.
//
// A program that records or queries needs only [DB], which it hands to the
// recorder and query packages. The rest is what those two are built on.
//
// The file is opened for one transaction at a time and closed again, because
// bbolt's readers and its writer block each other. Do no network calls and no
// slow writes inside [DB.View] or [Writer.Update].
//
// All times are Unix milliseconds. A file written by any release opens in
// every later one; docs/dev/file-format.md specifies it.
package store
