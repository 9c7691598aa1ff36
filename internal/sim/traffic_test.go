package sim

import (
	"bytes"
	"encoding/json"
	"io"
	"testing"
	"time"
)

func TestTrafficFollowsTheDayInItsZone(t *testing.T) {
	zone := time.FixedZone("", 12*3600)
	s := New(Config{})
	traffic := NewTraffic(10, zone, 1)
	requests := func(day, hour int) int64 {
		from := time.Date(2026, time.November, day, hour, 0, 0, 0, zone)
		before := s.Counters().Requests
		traffic.Advance(s, from, from.Add(4*time.Hour))
		return s.Counters().Requests - before
	}
	night := requests(2, 0)
	afternoon := requests(2, 12)
	sunday := requests(8, 12)
	if afternoon < 1500 || afternoon > 3500 || night > afternoon/10 || sunday > afternoon*2/3 {
		t.Errorf("requests: %d at night, %d in the afternoon, %d on Sunday", night, afternoon, sunday)
	}
	for reason, count := range s.process.tallies[0].finished {
		equal(t, "some finish by "+Finish(reason).String(), count > 0, true)
	}
}

func TestWeekPlaysItsScript(t *testing.T) {
	zone := time.FixedZone("", 5*3600+45*60)
	for day := range 7 {
		end := time.Date(2026, time.November, 2+day, 4*day, 0, 0, 0, zone)
		w := NewWeek(end, zone)
		equal(t, "last night", !w.SlowEnd.After(end) && end.Sub(w.SlowEnd) < 24*time.Hour && w.SlowStart.Hour() == 1, true)
		var ticks, down, restarts, overtaking int
		var slowQueue, otherQueue time.Duration
		process := w.Brain.process
		var prompt int64
		for ; w.Next(); ticks++ {
			if w.Attic.Stopped() {
				down++
			}
			if w.Brain.process != process {
				restarts++
				if w.Brain.Counters().Prompt > prompt {
					overtaking++
				}
			}
			process = w.Brain.process
			prompt = w.Brain.Counters().Prompt
			if now := w.Clock.Now(); now.After(w.SlowStart) && now.Before(w.SlowEnd) {
				slowQueue += w.Brain.Delays(30).Queue
			} else {
				otherQueue += w.Brain.Delays(30).Queue
			}
		}
		equal(t, "ticks, ticks down, restarts, overtaking", [4]int{ticks, down, restarts, overtaking}, [4]int{1008, 26, 3, 1})
		equal(t, "ends in time", w.Clock.Now().Before(end), true)
		equal(t, "preempted", process.tallies[0].preemptions > 100, true)
		if slow, other := slowQueue/18, otherQueue/990; slow < 2*time.Second || slow > 10*time.Second || other > 100*time.Millisecond {
			t.Errorf("mean queue time is %v in the slow night and %v otherwise", slow, other)
		}
		again := NewWeek(end, zone)
		for range ticks {
			again.Next()
		}
		equal(t, "a second run", again.Brain.Counters(), w.Brain.Counters())
	}
}

func TestSnapshotsStitchToTheirTruth(t *testing.T) {
	var out bytes.Buffer
	truth, err := WriteSnapshots(&out, SnapshotOptions{Days: 10, Servers: 3, Seed: 7})
	equal(t, "error", err, nil)
	last := map[string]Counters{}
	got := map[string]Counters{}
	var lines, restarts int
	for line := range bytes.Lines(out.Bytes()) {
		var s struct {
			Model      string
			Prompt     float64 `json:"prompt_tokens_total"`
			Generation float64 `json:"generation_tokens_total"`
			Requests   float64 `json:"request_success_total"`
		}
		equal(t, "decoding", json.Unmarshal(line, &s), nil)
		now := Counters{int64(s.Prompt), 0, int64(s.Generation), int64(s.Requests)}
		if before, seen := last[s.Model]; seen {
			if now.Prompt < before.Prompt {
				before = Counters{}
				restarts++
			}
			got[s.Model] = got[s.Model].Plus(now).Plus(Counters{-before.Prompt, 0, -before.Generation, -before.Requests})
		}
		last[s.Model] = now
		lines++
	}
	equal(t, "lines", lines, 10*288*3)
	equal(t, "some restarts", restarts > 3, true)
	for name, c := range got {
		equal(t, name, truth[name], c)
		equal(t, "hundreds of prompt tokens a request", (c.Prompt/c.Requests+50)/100, 15)
	}
}

func BenchmarkWeek(b *testing.B) {
	for b.Loop() {
		w := NewWeek(monday(), time.UTC)
		for range weekTicks {
			w.Next()
		}
	}
}

func BenchmarkBusyYear(b *testing.B) {
	for b.Loop() {
		NewTraffic(100, time.UTC, 1).Advance(New(Config{}), monday(), monday().AddDate(1, 0, 0))
	}
}

func BenchmarkSnapshotYear(b *testing.B) {
	for b.Loop() {
		if _, err := WriteSnapshots(io.Discard, SnapshotOptions{}); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkFullSizeScrape(b *testing.B) {
	s := New(Config{Model: "Qwen/Qwen3-32B", FullSize: true})
	for b.Loop() {
		get(b, s, "/metrics")
	}
}
