//go:build !unix

package main

import "os"

// peakBytes is unknown here, and a figure of 0 meets no target.
func peakBytes(*os.ProcessState) int64 { return 0 }
