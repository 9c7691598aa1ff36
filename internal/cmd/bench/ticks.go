package main

import (
	"time"

	"github.com/tokrec/tokrec/internal/sim"
)

// tick compares cron's tick on three busy vLLM servers with the script's.
func (b *bench) tick() ([]row, error) {
	const peakRequestsPerMinute = 120
	traffic := sim.NewTraffic(peakRequestsPerMinute, time.UTC, 1)
	servers := map[string]*sim.Listener{}
	var targets []string
	for _, name := range []string{"model0", "model1", "model2"} {
		server, err := sim.Listen(sim.New(sim.Config{Model: name, FullSize: true}))
		if err != nil {
			return nil, err
		}
		defer server.Stop()
		servers[name] = server
		targets = append(targets, name+"="+server.URL)
	}
	db := b.path("tick.db")
	tick := b.tokrec(db, append([]string{"record", "--quiet", "--strict"}, targets...)...)
	// Being idle at its first reading, a server has no opening balance.
	if err := b.race(1, tick); err != nil {
		return nil, err
	}
	afternoon := time.Date(2026, time.January, 1, 14, 0, 0, 0, time.UTC)
	tick.prepare = func() error {
		for _, server := range servers {
			traffic.Advance(server.Server, afternoon, afternoon.Add(tickInterval))
		}
		return nil
	}
	script := b.script(append([]string{"record", b.path("script.jsonl")}, targets...)...)
	if err := b.raceClose(tick, script); err != nil {
		return nil, err
	}
	truth := totals{}
	for name, server := range servers {
		truth[name] = server.Counters()
	}
	return []row{
		{work: "a tick on three vLLM servers: CPU", own: cpu(tick), rivals: []rival{{"the script", cpu(script)}}, maxRatio: 0.13},
		{work: "that tick: memory", own: memory(tick), rivals: []rival{{"the script", memory(script)}}, maxRatio: 1},
	}, b.checkLedger(db, truth)
}
