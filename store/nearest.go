package store

import (
	"cmp"
	"errors"
	"math"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// NearestReading returns the time and model of the target's last reading at or
// before a time, or else of its first reading. The time is 0 if there is none at all.
func (tx *Tx) NearestReading(t *Target, atMs int64) (readingMs int64, model string, err error) {
	var nextMs int64
	var nextModel string
	for i := range t.series {
		s := &t.series[i]
		if s.Kind != intervalSeries {
			continue
		}
		// An interval block's key time is the end of its last row.
		beforeMs := s.LastKeyMs
		var afterMs int64
		if beforeMs > atMs {
			beforeMs, afterMs, err = tx.readingsAround(t.Name, s, atMs)
			if err != nil {
				return 0, "", err
			}
		}
		if beforeMs > readingMs {
			readingMs = beforeMs
			model = s.Model
		}
		if afterMs > 0 && (nextMs == 0 || afterMs < nextMs) {
			nextMs = afterMs
			nextModel = s.Model
		}
	}
	if readingMs == 0 {
		return nextMs, nextModel, nil
	}
	return readingMs, model, nil
}

// readingsAround returns the series' last reading at or before a time, and its first after it. Either may be 0.
func (tx *Tx) readingsAround(target string, s *series, atMs int64) (beforeMs, afterMs int64, err error) {
	err = tx.walk(target, s, atMs+1, math.MaxInt64, func(block *codec.Block) error {
		if block.EndMs <= atMs {
			beforeMs = block.EndMs
			return nil
		}
		var times codec.Timeline
		times.Open(block)
		nextRow := min(times.RowsBefore(atMs+1), block.Rows-1)
		afterMs = times.EndMs(nextRow)
		beforeMs = block.PreviousKeyMs
		if nextRow > 0 {
			beforeMs = times.EndMs(nextRow - 1)
		}
		return cmp.Or(times.Err(), errStopWalk)
	})
	if errors.Is(err, errStopWalk) {
		err = nil
	}
	return beforeMs, afterMs, err
}
