// Package requestlog adds up the records that a server keeps of single
// requests, and checks their sums against the server's counters.
//
// The packages below it get the records: follow reads the lines of a file or
// the journal, llamalog parses llama-server's lines, and llamaswap reads
// llama-swap's activity API.
package requestlog
