package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// labDays is the length of the usual history.
const labDays = 92

// lab is servers that were recorded tick by tick until now, and still run.
// They have replicas, a log, histograms, probes and restarts.
type lab struct {
	servers []*sim.Listener
	targets []recorder.Target
	clock   *sim.Clock
	network sim.Network
	days    int
	db      store.DB
}

func (l *lab) stop() {
	for _, server := range l.servers {
		server.Stop()
	}
}

// labTargets gives each target's engine and number of replicas.
var labTargets = []struct {
	name     string
	engine   sim.Engine
	replicas int
}{{"brain", sim.VLLM, 1}, {"qwen", sim.VLLM, 3}, {"coder", sim.SGLang, 1}, {"attic", sim.LlamaCpp, 1}}

const labBilling = `
[[price]]
prompt = 0.2
cached = 0.02
generation = 0.6

[[owner]]
name = "lab"

[[owner]]
name = "research"
team = "team0"
`

// newLab records the usual history. Stop the lab when done, also after an error.
func (b *bench) newLab() (*lab, error) {
	l := &lab{days: b.scaled(labDays), network: sim.Network{}, db: store.DB{Path: b.path("lab.db"), Scratch: true}}
	l.clock = sim.NewClock(time.Now().Add(-time.Duration(l.days) * day))
	log.Println("recording", l.db.Path)
	serverLog, err := os.Create(b.path("lab.log"))
	if err != nil {
		return l, err
	}
	config, err := l.startServers(serverLog)
	if err != nil {
		return l, err
	}
	return l, errors.Join(os.WriteFile(b.path("lab.toml"), []byte(config+labBilling), 0o600), l.record(b.ctx, b.seed))
}

// labLedger returns a ledger with the lab's history so many times over, with users and closed months.
func (b *bench) labLedger(l *lab, times int) (string, error) {
	db := store.DB{Path: b.path(fmt.Sprintf("lab-%d.db", times)), Scratch: true}
	days := times * l.days
	err := copyFile(l.db.Path, db.Path)
	if times > 1 {
		err = errors.Join(os.Remove(db.Path), repeatHistory(b.ctx, l.db, db, times, int64(l.days)*day.Milliseconds()))
	}
	if err != nil {
		return "", err
	}
	usage := totals{}
	for _, target := range l.targets {
		for _, address := range append(target.Replicas, target.Address) {
			if server := l.network[strings.TrimPrefix(address, "http://")]; server != nil {
				usage[target.Name] = usage[target.Name].Plus(server.Shown())
			}
		}
	}
	if err := writeUsers(b.path("lab.csv"), sim.NewCrowd(50, 40, b.seed), usage, l.days, days); err != nil {
		return "", err
	}
	if err := errors.Join(b.race(1, b.inLab(db.Path, "import --users {users}")), copyFile(db.Path, beforeClosingPath(db.Path))); err != nil {
		return "", err
	}
	var jobs []*job
	// The last whole month stays open, so that closing it can be timed.
	start := historyEnd().AddDate(0, 0, -days)
	for month := start.AddDate(0, 0, 1-start.Day()); month.AddDate(0, 2, 0).Before(time.Now()); month = month.AddDate(0, 1, 0) {
		jobs = append(jobs, b.inLab(db.Path, "close --force "+month.Format("2006-01")))
	}
	return db.Path, b.race(1, jobs...)
}

// beforeClosingPath names the copy of a lab's ledger in which no month is closed.
func beforeClosingPath(db string) string { return db + ".open" }

// startServers returns the config that names them.
func (l *lab) startServers(serverLog *os.File) (string, error) {
	var config strings.Builder
	for _, t := range labTargets {
		target := recorder.Target{Name: t.name}
		for range t.replicas {
			server, err := sim.Listen(sim.New(sim.Config{Engine: t.engine, Model: "model-of-" + t.name, Now: l.clock.Now}))
			if err != nil {
				return "", err
			}
			l.servers = append(l.servers, server)
			l.network[strings.TrimPrefix(server.URL, "http://")] = server.Server
			target.Replicas = append(target.Replicas, server.URL)
		}
		fmt.Fprintf(&config, "[[target]]\nname = %q\n", t.name)
		if t.replicas > 1 {
			fmt.Fprintf(&config, "urls = [\"%s\"]\n", strings.Join(target.Replicas, `", "`))
		} else {
			target = recorder.Target{Name: t.name, Address: target.Replicas[0]}
			fmt.Fprintf(&config, "url = %q\n", target.Address)
		}
		if t.engine == sim.LlamaCpp {
			l.servers[len(l.servers)-1].SetLog(serverLog)
			target.Log = serverLog.Name()
			fmt.Fprintf(&config, "log = %q\n", target.Log)
		}
		l.targets = append(l.targets, target)
	}
	return config.String(), nil
}

// record takes the ticks inside this process, on a simulated clock and network.
// It leaves out the syncs, which change nothing in the file.
func (l *lab) record(ctx context.Context, seed uint64) error {
	const restartChance = 1.0 / float64(7*ticksPerDay)
	const ticksPerProbe = 12
	random := rand.New(rand.NewPCG(seed, 0))
	var traffics []*sim.Traffic
	for range l.servers {
		traffics = append(traffics, sim.NewTraffic(1+5*random.Float64(), time.UTC, random.Uint64()))
	}
	r := recorder.Recorder{DB: l.db, Now: l.clock.Now, Transport: l.network}
	start := l.clock.Now()
	for tick := range l.days * ticksPerDay {
		at := start.Add(time.Duration(tick+1)*tickInterval - time.Duration(random.IntN(2000))*time.Millisecond)
		for i, server := range l.servers {
			if random.Float64() < restartChance {
				server.Server.Restart()
			}
			traffics[i].Advance(server.Server, l.clock.Now(), at)
		}
		l.clock.Set(at)
		l.targets[0].Probe = tick%ticksPerProbe == 0
		outcomes, err := r.Record(ctx, l.targets...)
		for _, outcome := range outcomes {
			err = errors.Join(err, outcome.Err)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// inLab returns the job of a command line, in which {users}, {lines} and {new} stand for files.
func (b *bench) inLab(db, command string) *job {
	files := strings.NewReplacer("{users}", b.path("lab.csv"), "{lines}", b.path("day.jsonl"), "{new}", b.path("new"))
	j := &job{args: []string{b.path("tokrec")}, env: []string{"TOKREC_CONFIG=" + b.path("lab.toml"), "TOKREC_DB=" + db}}
	for _, word := range strings.Fields(command) {
		j.args = append(j.args, files.Replace(word))
	}
	return j
}
