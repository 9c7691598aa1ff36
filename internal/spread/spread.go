// Package spread divides a count over the time in which it was served.
package spread

import "math/bits"

// Before returns the part of a count, spread evenly from startMs to endMs, that
// lies before timeMs. It is a running total in whole numbers, so the parts of any
// split add up exactly. If startMs equals endMs, all of the count lies at that time.
func Before(count, startMs, endMs, timeMs int64) int64 {
	switch {
	case timeMs <= startMs || count == 0:
		return 0
	case count < 0:
		return -Before(-count, startMs, endMs, timeMs)
	case timeMs >= endMs:
		return count
	}
	high, low := bits.Mul64(uint64(count), uint64(timeMs-startMs))
	quotient, _ := bits.Div64(high, low, uint64(endMs-startMs))
	return int64(quotient)
}
