package query_test

import (
	"time"

	"github.com/tokrec/tokrec/store"
)

// msAt returns a time of the site's day in milliseconds.
func msAt(clock string) int64 { return timeOfDay(clock).UnixMilli() }

// served is an interval with prompt tokens and no generated ones.
func served(model, start, end string, promptTokens int64) store.Interval {
	i := store.Interval{Model: model, StartMs: msAt(start), EndMs: msAt(end)}
	i.Add(store.UncachedTokens, promptTokens)
	i.Add(store.GenerationTokens, 0)
	return i
}

func with(i store.Interval, f store.Field, value int64) store.Interval {
	i.Add(f, value)
	return i
}

func eventOf(kind store.EventKind, from, until string) store.Event {
	return store.Event{Kind: kind, FromMs: msAt(from), UntilMs: msAt(until)}
}

// plant stores a history as it is given, for cases that would take many ticks to bring about.
// The target was read, and is final, from its first interval to its last. The clock moves to there.
func (s *site) plant(target store.Target, intervals []store.Interval, events ...store.Event) {
	s.t.Helper()
	span := store.Span{FirstAttemptMs: intervals[0].StartMs}
	for _, i := range intervals {
		span.FirstAttemptMs = min(span.FirstAttemptMs, i.StartMs)
		span.LastAttemptMs = max(span.LastAttemptMs, i.EndMs)
	}
	span.FirstCountedMs = span.FirstAttemptMs
	span.LastReadingMs = span.LastAttemptMs
	target.Live = span
	target.FinalMs = span.LastAttemptMs
	if last := time.UnixMilli(span.LastAttemptMs); last.After(s.clock.Now()) {
		s.clock.Set(last)
	}
	writer, err := s.db.Lock(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	defer writer.Unlock()
	err = writer.Update(s.t.Context(), func(tx *store.Tx) error {
		return tx.Save(&target, store.Batch{Intervals: intervals, Events: events})
	})
	if err != nil {
		s.t.Fatal(err)
	}
}
