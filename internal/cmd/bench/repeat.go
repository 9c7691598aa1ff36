package main

import (
	"context"
	"encoding/json"
	"math"
	"slices"

	"github.com/tokrec/tokrec/store"
)

// repeatHistory writes a new ledger in which each target's history happens so many times
// in a row, and ends as it did. Recording it all tick by tick would take half an hour.
func repeatHistory(ctx context.Context, from, to store.DB, times int, lengthMs int64) error {
	writer, err := to.Lock(ctx)
	if err != nil {
		return err
	}
	defer writer.Unlock()
	return from.View(ctx, func(source *store.Tx) error {
		for _, name := range source.Names() {
			original, err := source.Target(name)
			if err != nil {
				return err
			}
			for before := times - 1; before >= 0; before-- {
				batch, err := readEarlier(source, original, int64(before)*lengthMs)
				if err != nil {
					return err
				}
				err = writer.Update(ctx, func(tx *store.Tx) error { return saveRepeat(tx, original, batch, int64(times-1)*lengthMs) })
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// readEarlier returns a target's whole history, moved back in time.
func readEarlier(tx *store.Tx, t *store.Target, backMs int64) (batch store.Batch, err error) {
	everything := store.Scan{CutsMs: []int64{0, math.MaxInt64}, Fields: math.MaxUint64, Singly: true}
	for metric := store.TimeToFirstToken; metric <= store.PerOutputToken; metric++ {
		everything.Metrics = append(everything.Metrics, metric)
	}
	err = tx.Scan(t, everything, func(reused *store.Interval) {
		interval := *reused
		interval.StartMs -= backMs
		interval.EndMs -= backMs
		interval.Histograms = slices.Clone(interval.Histograms)
		for i, histogram := range interval.Histograms {
			interval.Histograms[i].Counts = slices.Clone(histogram.Counts)
		}
		batch.Intervals = append(batch.Intervals, interval)
	})
	if err != nil {
		return batch, err
	}
	err = tx.EachEvent(t, 0, math.MaxInt64, func(reused *store.Event) {
		event := *reused
		event.FromMs -= backMs
		event.UntilMs -= backMs
		batch.Events = append(batch.Events, event)
	})
	if err != nil {
		return batch, err
	}
	batch.Probes, err = tx.Probes(t, 0, math.MaxInt64)
	for i := range batch.Probes {
		batch.Probes[i].AtMs -= backMs
	}
	return batch, err
}

// saveRepeat adds a batch to a target that is like the original, but begins earlier.
func saveRepeat(tx *store.Tx, original *store.Target, batch store.Batch, earlierMs int64) error {
	t, err := tx.Target(original.Name)
	if err != nil {
		return err
	}
	record, err := json.Marshal(original)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(record, t); err != nil {
		return err
	}
	t.Recorder = original.Recorder
	t.Live.FirstAttemptMs -= earlierMs
	t.Live.FirstCountedMs -= earlierMs
	return tx.Save(t, batch)
}
