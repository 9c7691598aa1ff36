package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/atomicfile"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// labDays is the length of the usual history.
const labDays = 92

// lab is a ledger that was recorded tick by tick until now, from servers that still run.
// It has replicas, a log, histograms, probes, users, prices, owners and closed months.
type lab struct {
	folder  string
	servers []*sim.Listener
	targets []recorder.Target
	clock   *sim.Clock
	network sim.Network
}

func (l *lab) path(name string) string { return l.folder + "/" + name }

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

// newLab records so many days. Stop the lab when done, also after an error.
func (b *bench) newLab(days int) (*lab, error) {
	start := time.Now().Add(-time.Duration(days) * day)
	l := &lab{folder: b.path(fmt.Sprintf("lab-%d-days", days)), clock: sim.NewClock(start), network: sim.Network{}}
	log.Println("recording", l.folder)
	if err := os.Mkdir(l.folder, 0o700); err != nil {
		return l, err
	}
	serverLog, err := os.Create(l.path("llama.log"))
	if err != nil {
		return l, err
	}
	if err := l.startServers(serverLog); err != nil {
		return l, err
	}
	random := rand.New(rand.NewPCG(b.seed, uint64(days)))
	if err := l.record(b, days, random); err != nil {
		return l, err
	}
	usage := totals{}
	for _, target := range l.targets {
		for _, address := range append(target.Replicas, target.Address) {
			if server := l.network[strings.TrimPrefix(address, "http://")]; server != nil {
				usage[target.Name] = usage[target.Name].Plus(server.Shown())
			}
		}
	}
	if err := writeUsers(l.path("users.csv"), sim.NewCrowd(100, 20, random.Uint64()), usage, days); err != nil {
		return l, err
	}
	jobs := []*job{b.inLab(l, "import --users {users}")}
	// The last whole month stays open, so that closing it can be timed.
	firstMonth := time.Date(start.UTC().Year(), start.UTC().Month(), 1, 0, 0, 0, 0, time.UTC)
	for month := firstMonth; month.AddDate(0, 2, 0).Before(time.Now()); month = month.AddDate(0, 1, 0) {
		jobs = append(jobs, b.inLab(l, "close --force "+month.Format("2006-01")))
	}
	return l, b.race(1, jobs...)
}

// startServers also writes the config that names them.
func (l *lab) startServers(serverLog *os.File) error {
	var config strings.Builder
	for _, t := range labTargets {
		target := recorder.Target{Name: t.name}
		for range t.replicas {
			server, err := sim.Listen(sim.New(sim.Config{Engine: t.engine, Model: "model-of-" + t.name, Now: l.clock.Now}))
			if err != nil {
				return err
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
	return atomicfile.Write(l.path("config.toml"), func(w io.Writer) error {
		_, err := io.WriteString(w, config.String()+labBilling)
		return err
	})
}

// record takes the ticks inside this process, on a simulated clock and network.
// It leaves out the syncs, which change nothing in the file.
func (l *lab) record(b *bench, days int, random *rand.Rand) error {
	const restartChance = 1.0 / float64(7*ticksPerDay)
	const ticksPerProbe = 12
	var traffics []*sim.Traffic
	for range l.servers {
		traffics = append(traffics, sim.NewTraffic(2+10*random.Float64(), time.UTC, random.Uint64()))
	}
	r := recorder.Recorder{DB: store.DB{Path: l.path("tokrec.db"), Scratch: true}, Now: l.clock.Now, Transport: l.network}
	start := l.clock.Now()
	for tick := range days * ticksPerDay {
		at := start.Add(time.Duration(tick+1)*tickInterval - time.Duration(random.IntN(2000))*time.Millisecond)
		for i, server := range l.servers {
			if random.Float64() < restartChance {
				server.Server.Restart()
			}
			traffics[i].Advance(server.Server, l.clock.Now(), at)
		}
		l.clock.Set(at)
		l.targets[0].Probe = tick%ticksPerProbe == 0
		outcomes, err := r.Record(b.ctx, l.targets...)
		for _, outcome := range outcomes {
			err = errors.Join(err, outcome.Err)
		}
		if err := cmp.Or(err, b.ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// inLab returns the job of a command line, in which {users}, {lines} and {new} stand for files.
func (b *bench) inLab(l *lab, command string) *job {
	files := strings.NewReplacer("{users}", l.path("users.csv"), "{lines}", b.path("day.jsonl"), "{new}", b.path("new"))
	j := &job{args: []string{b.path("tokrec")}, env: []string{"TOKREC_CONFIG=" + l.path("config.toml"), "TOKREC_DB=" + l.path("tokrec.db")}}
	for _, word := range strings.Fields(command) {
		j.args = append(j.args, files.Replace(word))
	}
	return j
}
