package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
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
	modelOf func(number int) string
}

func newFleet(size int) (*fleet, error) {
	return newFleetOf(size, func(number int) string { return fmt.Sprint("model", number) })
}

// newFleetOf gives each server the model that modelOf names.
func newFleetOf(size int, modelOf func(number int) string) (*fleet, error) {
	f := &fleet{modelOf: modelOf, traffic: sim.NewTraffic(busyPeakPerMinute, time.UTC, 1)}
	for i := range size {
		server, err := sim.Listen(sim.New(sim.Config{Model: modelOf(i), FullSize: true}))
		if err != nil {
			f.stop()
			return nil, err
		}
		f.servers = append(f.servers, server)
		f.targets = append(f.targets, fmt.Sprintf("model%d=%s", i, server.URL))
	}
	return f, nil
}

func (f *fleet) stop() {
	for _, server := range f.servers {
		server.Stop()
	}
}

// truth returns all that the servers have served.
func (f *fleet) truth() totals {
	truth := totals{}
	for i, server := range f.servers {
		truth[f.modelOf(i)] = truth[f.modelOf(i)].Plus(server.Counters())
	}
	return truth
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
	three := b.tickJob(b.path("three.db"), f, 3)
	thirty := b.tickJob(b.path("thirty.db"), f, 30)
	if err := b.race(1, &job{args: thirty.args}); err != nil {
		return nil, err
	}
	script := b.script(append([]string{"record", b.path("script.jsonl")}, f.targets[:3]...)...)
	script.prepare = f.serve
	if err := b.raceWarm(b.runs, three, script, thirty); err != nil {
		return nil, err
	}
	return []row{
		{work: "a tick on three vLLM servers: CPU", own: cpu(three), rivals: []rival{{"the script", cpu(script)}}, maxRatio: 0.14},
		{work: "that tick: memory", own: memory(three), rivals: []rival{{"the script", memory(script)}}, maxOwn: 16},
		tenfold("a tick on 30 servers", wall(thirty), wall(three)),
	}, b.checkLedger(b.path("thirty.db"), f.truth())
}

// tickOnHistory compares a tick on a copy of db with one on a new file.
func (b *bench) tickOnHistory(db string) (old, fresh *job, err error) {
	f, err := newFleet(3)
	if err != nil {
		return nil, nil, err
	}
	defer f.stop()
	if err := copyFile(db, b.path("old.db")); err != nil {
		return nil, nil, err
	}
	old = b.tickJob(b.path("old.db"), f, 3)
	fresh = b.tickJob(b.path("fresh.db"), f, 3)
	return old, fresh, b.raceClose(old, fresh)
}

// replicas compares one target of many replicas with a target for each of them.
func (b *bench) replicas() ([]row, error) {
	size := b.scaled(200)
	f, err := newFleetOf(size, func(int) string { return "model" })
	if err != nil {
		return nil, err
	}
	defer f.stop()
	var urls []string
	for _, server := range f.servers {
		urls = append(urls, strconv.Quote(server.URL))
	}
	config := fmt.Sprintf("[[target]]\nname = \"fleet\"\nurls = [%s]\n", strings.Join(urls, ", "))
	if err := os.WriteFile(b.path("replicas.toml"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	asReplicas := b.tokrec(b.path("replicas.db"), "record", "--quiet", "--strict", "--config", b.path("replicas.toml"))
	asTargets := b.tickJob(b.path("targets.db"), f, size)
	// Being idle at its first reading, a server has no opening balance.
	if err := b.race(1, asReplicas, &job{args: asTargets.args}); err != nil {
		return nil, err
	}
	if err := b.raceWarm(b.runs, asTargets, asReplicas); err != nil {
		return nil, err
	}
	rows := []row{{work: "a tick on 200 replicas of one target: CPU", own: cpu(asReplicas), rivals: []rival{{"on 200 targets", cpu(asTargets)}}, maxRatio: 1}}
	return rows, errors.Join(b.checkLedger(b.path("replicas.db"), f.truth()), b.checkLedger(b.path("targets.db"), f.truth()))
}

// crowdTimeout is tokrec's default.
const crowdTimeout = 10 * time.Second

func (b *bench) crowd() ([]row, error) {
	small, smallFlaw, err := b.tickOnCrowd(b.scaled(500))
	if err != nil {
		return nil, err
	}
	large, largeFlaw, err := b.tickOnCrowd(b.scaled(5000))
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
	// The first tick creates the targets, and is not measured.
	if err := b.race(1, &job{args: j.args, prepare: j.prepare}); err != nil {
		return nil, "", err
	}
	err = b.raceSlow(j)
	return j, flaw, err
}
