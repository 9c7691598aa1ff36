package tally

import "github.com/tokrec/tokrec/internal/timerange"

// TimeRange is the former name of [timerange.Range].
type TimeRange = timerange.Range
