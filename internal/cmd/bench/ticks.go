package main

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
)

// busyPeakPerMinute is a busy server's requests on a weekday afternoon.
const busyPeakPerMinute = 120

// fleet is busy vLLM servers on loopback, named as those of a history.
type fleet struct {
	servers []*sim.Listener
	// targets are NAME=URL.
	targets []string
	traffic *sim.Traffic
}

func newFleet(size int) (*fleet, error) {
	f := &fleet{traffic: sim.NewTraffic(busyPeakPerMinute, time.UTC, 1)}
	for i := range size {
		name := fmt.Sprint("model", i)
		server, err := sim.Listen(sim.New(sim.Config{Model: name, FullSize: true}))
		if err != nil {
			f.stop()
			return nil, err
		}
		f.servers, f.targets = append(f.servers, server), append(f.targets, name+"="+server.URL)
	}
	return f, nil
}

func (f *fleet) stop() {
	for _, server := range f.servers {
		server.Stop()
	}
}

// serve gives each server five minutes of an afternoon's requests.
func (f *fleet) serve() error {
	from := historyEnd().Add(14 * time.Hour)
	for _, server := range f.servers {
		f.traffic.Advance(server.Server, from, from.Add(tickInterval))
	}
	return nil
}

// tickJob is cron's tick on the first few of the fleet. It fails unless all are read.
func (b *bench) tickJob(db string, f *fleet, servers int) *job {
	j := b.tokrec(db, append([]string{"record", "--quiet", "--strict"}, f.targets[:servers]...)...)
	j.prepare = f.serve
	return j
}

func (b *bench) tick() ([]row, error) {
	f, err := newFleet(30)
	if err != nil {
		return nil, err
	}
	defer f.stop()
	// Being idle at its first reading, a server has no opening balance.
	three, thirty := b.tickJob(b.path("three.db"), f, 3), b.tickJob(b.path("thirty.db"), f, 30)
	if err := b.race(1, &job{args: thirty.args}); err != nil {
		return nil, err
	}
	script := b.script(append([]string{"record", b.path("script.jsonl")}, f.targets[:3]...)...)
	script.prepare = f.serve
	if err := b.raceWarm(b.runs, three, script, thirty); err != nil {
		return nil, err
	}
	truth := totals{}
	for i, server := range f.servers {
		truth[fmt.Sprint("model", i)] = server.Counters()
	}
	return []row{
		{work: "a tick on three vLLM servers: CPU", own: cpu(three), rivals: []rival{{"the script", cpu(script)}}, maxRatio: 0.2},
		{work: "that tick: memory", own: memory(three), rivals: []rival{{"the script", memory(script)}}, maxOwn: 16},
		tenfold("a tick on 30 servers", wall(thirty), wall(three)),
	}, b.checkLedger(b.path("thirty.db"), truth)
}

// tickOnHistory compares a tick on a copy of db with one on a new file.
func (b *bench) tickOnHistory(db string) (old, fresh *job, err error) {
	f, err := newFleet(3)
	if err != nil {
		return nil, nil, err
	}
	defer f.stop()
	content, err := os.ReadFile(db)
	if err != nil {
		return nil, nil, err
	}
	if err := os.WriteFile(b.path("old.db"), content, 0o600); err != nil {
		return nil, nil, err
	}
	old, fresh = b.tickJob(b.path("old.db"), f, 3), b.tickJob(b.path("fresh.db"), f, 3)
	return old, fresh, b.raceWarm(b.runs, old, fresh)
}

// crowdTimeout is tokrec's default.
const crowdTimeout = 10 * time.Second

func (b *bench) crowd() ([]row, error) {
	small, smallFlaw, err := b.tickOnCrowd(500)
	if err != nil {
		return nil, err
	}
	large, largeFlaw, err := b.tickOnCrowd(5000)
	if err != nil {
		return nil, err
	}
	scaled := tenfold("5,000 targets, 500 of them hung", wall(large), wall(small))
	scaled.flaw = largeFlaw
	return []row{
		{
			work: fmt.Sprintf("500 targets in one tick, 50 of them hung, with a timeout of %v", crowdTimeout),
			own:  wall(small), maxOwn: duration(crowdTimeout + 2*time.Second).value, flaw: smallFlaw,
		},
		{work: "those 500 targets: memory", own: memory(small), maxOwn: 128},
		scaled,
	}, nil
}

// tickOnCrowd measures ticks on targets of which a tenth never answer. It is a
// flaw if any other is not read in time.
func (b *bench) tickOnCrowd(size int) (j *job, flaw string, err error) {
	f, err := newFleet(size - size/10)
	if err != nil {
		return nil, "", err
	}
	defer f.stop()
	args := append([]string{"record", "--timeout", crowdTimeout.String()}, f.targets...)
	for i := range size / 10 {
		// The system accepts connections to a port that nobody serves.
		hung, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, "", err
		}
		defer hung.Close()
		args = append(args, fmt.Sprintf("hung%d=%s", i, hung.Addr()))
	}
	j = b.tokrec(b.path(fmt.Sprintf("crowd-%d.db", size)), args...)
	j.prepare = f.serve
	j.check = func(output []byte) error {
		verdict := regexp.MustCompile(`\d+/\d+ targets reachable`).Find(output)
		if string(verdict) != fmt.Sprintf("%d/%d targets reachable", len(f.servers), size) {
			flaw = fmt.Sprintf("a tick ended with %q", verdict)
		}
		return nil
	}
	err = b.raceWarm(b.slowRuns(), j)
	return j, flaw, err
}
