package sim

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	weekTick  = 10 * time.Minute
	weekTicks = 7 * 24 * 6
)

// Target is a server of a Week, with the name and address to record it under.
type Target struct {
	*Server
	Name, URL string
	traffic   *Traffic
}

// Week is the demo's script: seven days of two servers, with restarts, an outage,
// an upgrade that makes a server slower, and a slow night. The same end and zone give the same week.
//
// Both servers sleep on Clock, so probe one at a time, and for under a minute.
type Week struct {
	Clock   *Clock
	Network Network
	Brain   Target // a busy vLLM
	Attic   Target // a quiet llama.cpp
	// Gateway knows the users of nearly all that Brain serves, but for the batch job.
	Gateway *Gateway
	// A batch job fills Brain's queue from SlowStart until SlowEnd: the last
	// 01:00 to 04:00 that was over at the week's end.
	SlowStart, SlowEnd time.Time
	// Attic is down from OutageStart until OutageEnd.
	OutageStart, OutageEnd time.Time

	firstTick, servedUntil time.Time
	ticks                  int
	rng                    *rand.Rand
	crowd                  *Crowd
	script                 []step // still to come, in order
}

// step is something that happens to a server at a time.
type step struct {
	at time.Time
	do func()
}

// NewWeek returns the week before its first tick. The servers have been up for
// some hours by then, and the last tick comes a minute before end.
func NewWeek(end time.Time, zone *time.Location) *Week {
	w := &Week{firstTick: end.Add(-time.Minute - (weekTicks-1)*weekTick), Network: Network{}, rng: newRand(1)}
	w.servedUntil = w.firstTick.Add(-9 * time.Hour)
	w.Clock = NewClock(w.servedUntil)
	target := func(name, address string, engine Engine, model, version string, traffic *Traffic) Target {
		w.Network[address] = New(Config{
			Engine: engine, Model: model, Software: Software{Version: version}, Now: w.Clock.Now, Sleep: w.Clock.Advance,
		})
		return Target{w.Network[address], name, "http://" + address, traffic}
	}
	w.Brain = target("brain", "brain.invalid:8000", VLLM, "Qwen/Qwen3-32B", "0.21.0", NewTraffic(24, zone, 2))
	w.Attic = target("attic", "attic.invalid:8080", LlamaCpp, "gemma-3-4b-Q4_K_M.gguf", "b9100", NewTraffic(1.5, zone, 3))
	w.Gateway = &Gateway{started: w.servedUntil}
	w.crowd = &Crowd{Active: 5, rng: newRand(4), Users: []Use{
		{User: "ci-agent", Team: "robotics"}, {User: "alice", Team: "vision"}, {User: "bob", Team: "robotics"},
		{User: "chen", Team: "vision"}, {User: "dana", Team: "vision"},
	}}
	w.crowd.NextDay()

	year, month, day := end.In(zone).Date()
	at := func(daysBefore, hour, minute int) time.Time {
		return time.Date(year, month, day-daysBefore, hour, minute, 0, 0, zone)
	}
	if at(0, 4, 0).After(end) {
		day--
	}
	w.SlowStart = at(0, 1, 0)
	w.SlowEnd = at(0, 4, 0)
	w.OutageStart = at(3, 9, 25)
	w.OutageEnd = at(3, 13, 45)
	// Of two restarts around this tick, the second overtakes the first's counters.
	afternoonTick := w.firstTick.Add(at(5, 14, 0).Sub(w.firstTick).Truncate(weekTick))
	w.script = []step{
		{afternoonTick.Add(-time.Minute), w.Brain.Restart},
		{afternoonTick.Add(time.Minute), w.Brain.Restart},
		{w.OutageStart, w.Attic.Stop},
		{w.OutageEnd, w.Attic.Start},
		{at(2, 18, 35), w.upgradeAttic},
		{w.SlowStart, func() { w.Brain.traffic.Overload = 1.3 }},
		{w.SlowEnd, func() { w.Brain.traffic.Overload = 0 }},
		{at(1, 11, 15), w.Brain.Restart},
	}
	slices.SortFunc(w.script, func(a, b step) int { return a.at.Compare(b.at) })
	return w
}

// upgradeAttic restarts Attic with a build that takes half as long again for everything.
func (w *Week) upgradeAttic() {
	w.Attic.SetSoftware(Software{Version: "b9222"})
	w.Attic.SetSlowness(1.5)
	w.Attic.Restart()
}

// Targets returns Brain and Attic.
func (w *Week) Targets() []Target { return []Target{w.Brain, w.Attic} }

// Next plays the week up to its next tick and sets the clock to it. After the
// last tick it returns false and leaves the clock alone.
func (w *Week) Next() bool {
	if w.ticks == weekTicks {
		return false
	}
	jitter := time.Duration(50+w.rng.IntN(1950)) * time.Millisecond
	tick := w.firstTick.Add(time.Duration(w.ticks)*weekTick + jitter)
	w.ticks++
	for len(w.script) > 0 && w.script[0].at.Before(tick) {
		w.serveUntil(w.script[0].at)
		w.script[0].do()
		w.script = w.script[1:]
	}
	w.serveUntil(tick)
	return true
}

func (w *Week) serveUntil(until time.Time) {
	before := w.Brain.Counters()
	for _, target := range w.Targets() {
		target.traffic.Advance(target.Server, w.servedUntil, until)
	}
	if w.Brain.traffic.Overload == 0 {
		after := w.Brain.Counters()
		served := Counters{Prompt: after.Prompt - before.Prompt, Generation: after.Generation - before.Generation}
		for _, use := range w.crowd.Share(w.Brain.URL, w.Brain.config.Model, served) {
			w.Gateway.Add(use)
		}
	}
	w.servedUntil = until
	w.Clock.Set(until)
}
