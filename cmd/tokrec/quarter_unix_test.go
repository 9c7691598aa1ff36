//go:build unix

package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// The lab is read three times a day, to keep the test quick. Whatever ends a process does so three
// minutes after a tick, so that it loses as much as it would with a tick every five minutes.
const afterTick = 3 * time.Minute

func nextTick(at time.Time) time.Time {
	nextHour := map[int]int{0: 6, 6: 21, 21: 24}
	return time.Date(at.Year(), at.Month(), at.Day(), nextHour[at.Hour()], 0, 0, 0, at.Location())
}

// quarterTerms are the prices and owners that [quarter.ratesAt] and [quarter.sharesAt] work out by themselves.
const quarterTerms = `timezone = "Europe/Berlin"
currency = "EUR"
price = [
  {prompt = 0.2, cached = 0.02, generation = 0.6, hour = 0.1},
  {prompt = 0.3, cached = 0.03, generation = 0.9, hour = 0.15, from = 2025-02-15},
  {target = "rented", hour = 1.8},
]
owner = [
  {name = "teaching"},
  {name = "vision", target = "gpu3"},
  {name = "robotics", target = "gpu*", from = 2025-01-01},
  {name = "speech", target = "gpu1*", from = 2025-01-01},
  {name = "theory", target = "moved", from = 2025-03-10},
  {name = "theory", target = "pool", share = 0.25},
  {name = "vision", target = "pool", share = 0.75},
  {name = "theory", target = "rented"},
]
`

// machine is one simulated server of a target.
type machine struct {
	*sim.Server
	target, host string
	// started and lastRead are those of the present process. lastRead is zero until a tick has read it.
	started, lastRead time.Time
	isUnreachable     bool
}

// quarter is a lab of twenty targets and the truth about them.
type quarter struct {
	*sandbox
	clock    *sim.Clock
	rng      *rand.Rand
	machines []*machine
	// bills are by month and team, and coveredHours by target.
	bills        map[time.Month]map[string]float64
	coveredHours map[string]float64
	since, until time.Time
}

func newQuarter(t *testing.T) *quarter {
	zone, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	since := time.Date(2025, 1, 1, 0, 0, 0, 0, zone)
	q := &quarter{
		sandbox: newSandbox(t), clock: sim.NewClock(since.AddDate(0, 0, -1)), rng: rand.New(rand.NewPCG(1, 2)),
		bills: map[time.Month]map[string]float64{}, coveredHours: map[string]float64{}, since: since, until: since.AddDate(0, 3, 0),
	}
	targets := []string{"pool", "pool", "pool", "rented", "moved", "stopped", "cutoff"}
	for i := range 15 {
		targets = append(targets, fmt.Sprint("gpu", i))
	}
	for i, target := range targets {
		server := sim.New(sim.Config{Model: "model-of-" + target, Now: q.clock.Now})
		q.machines = append(q.machines, &machine{Server: server, target: target, host: fmt.Sprintf("host%d.invalid:80", i), started: q.clock.Now()})
	}
	return q
}

func (q *quarter) ratesAt(target string, at time.Time) (prompt, cached, generation, hour float64) {
	switch {
	case target == "rented":
		return 0, 0, 0, 1.8
	case at.Before(q.since.AddDate(0, 1, 14)):
		return 0.2, 0.02, 0.6, 0.1
	}
	return 0.3, 0.03, 0.9, 0.15
}

func (q *quarter) sharesAt(target string, at time.Time) map[string]float64 {
	switch {
	case target == "pool":
		return map[string]float64{"theory": 0.25, "vision": 0.75}
	case target == "gpu3":
		return map[string]float64{"vision": 1}
	case target == "rented", target == "moved" && !at.Before(q.since.AddDate(0, 2, 9)):
		return map[string]float64{"theory": 1}
	case strings.HasPrefix(target, "gpu1"):
		return map[string]float64{"speech": 1}
	case strings.HasPrefix(target, "gpu"):
		return map[string]float64{"robotics": 1}
	}
	return map[string]float64{"teaching": 1}
}

// serveUntil has each running machine serve until a time, and adds that to the true bills.
func (q *quarter) serveUntil(until time.Time) {
	from := q.clock.Now()
	hours := until.Sub(from).Hours()
	for _, m := range q.machines {
		if m.Stopped() {
			continue
		}
		tokens := int64(hours * (500_000 + 1_000_000*q.rng.Float64()))
		r := sim.Request{Prompt: tokens, Cached: tokens / 3, Generation: tokens / 4}
		m.Serve(r)
		prompt, cached, generation, hour := q.ratesAt(m.target, from)
		cost := (float64(r.Prompt-r.Cached)*prompt+float64(r.Cached)*cached+float64(r.Generation)*generation)/1e6 + hours*hour
		if q.bills[from.Month()] == nil {
			q.bills[from.Month()] = map[string]float64{}
		}
		for team, share := range q.sharesAt(m.target, from) {
			q.bills[from.Month()][team] += cost * share
		}
	}
	q.clock.Set(until)
}

// countCoveredHours adds the quarter's part of the time from a process's start to its last reading.
func (q *quarter) countCoveredHours(m *machine) {
	fromMs := max(m.started.UnixMilli(), q.since.UnixMilli())
	untilMs := min(m.lastRead.UnixMilli(), q.until.UnixMilli())
	q.coveredHours[m.target] += float64(max(untilMs-fromMs, 0)) / float64(time.Hour.Milliseconds())
	m.lastRead = time.Time{}
}

func (q *quarter) start(m *machine) {
	q.countCoveredHours(m)
	m.Start()
	m.started = q.clock.Now()
	m.isUnreachable = false
}

// disturb makes happen whatever is due just after a tick.
func (q *quarter) disturb(m *machine) {
	const layout = "Jan 2 15h"
	now := q.clock.Now()
	switch event := m.target + " " + now.Format(layout); {
	case m.target == "rented" && now.Hour() == 21:
		m.Stop()
		m.isUnreachable = true
	case m.target == "rented" && now.Hour() == 6, event == "stopped Feb 2 06h":
		q.start(m)
	case event == "stopped Jan 31 21h":
		m.Stop()
	case event == "cutoff Feb 28 21h", event == "cutoff Mar 1 06h":
		m.isUnreachable = !m.isUnreachable // it goes on serving, so its last hours of February turn up in March
	case event == "moved Feb 20 06h":
		m.host = "elsewhere.invalid:80"
	case (m.target == "pool" || strings.HasPrefix(m.target, "gpu")) && q.rng.IntN(40) == 0:
		q.start(m)
	}
}

func (q *quarter) RoundTrip(r *http.Request) (*http.Response, error) {
	for _, m := range q.machines {
		if m.host == r.URL.Host && !m.isUnreachable {
			return sim.Network{m.host: m.Server}.RoundTrip(r)
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.EHOSTUNREACH)}
}

func (q *quarter) tick() {
	pool := recorder.Target{Name: "pool"}
	var targets []recorder.Target
	for _, m := range q.machines {
		if !m.Stopped() && !m.isUnreachable {
			m.lastRead = q.clock.Now()
		}
		if m.target == pool.Name {
			pool.Replicas = append(pool.Replicas, m.host)
		} else {
			targets = append(targets, recorder.Target{Name: m.target, Address: m.host})
		}
	}
	r := recorder.Recorder{DB: store.DB{Path: q.db, Scratch: true}, Now: q.clock.Now, Transport: q}
	if _, err := r.Record(q.t.Context(), append(targets, pool)...); err != nil {
		q.t.Fatal(err)
	}
}

// installScript sets up the manual's script, with a mailer that only notes its last argument.
func (q *quarter) installScript() {
	manual, err := os.ReadFile("../../docs/billing.md")
	if err != nil {
		q.t.Fatal(err)
	}
	script := regexp.MustCompile("(?s)```sh\n(#!/bin/sh\n.*?)```").FindSubmatch(manual)[1]
	q.write("llm-bill", string(script))
	q.write(".config/tokrec/config.toml", quarterTerms)
	mailer := q.write("go/bin/s-nail", "#!/bin/sh\nfor last; do :; done\necho \"$last\" >>$HOME/mailed\n")
	tokrec, _ := exec.LookPath("tokrec")
	if err := cmp.Or(os.Chmod(mailer, 0o700), os.Symlink(tokrec, filepath.Join(filepath.Dir(mailer), "tokrec"))); err != nil {
		q.t.Fatal(err)
	}
}

// billMonth runs the script, and compares each team's file and statement with the truth. It adds to the hours that were charged.
func (q *quarter) billMonth(month time.Month, chargedHours map[string]float64) {
	name := fmt.Sprintf("2025-%02d", month)
	script := exec.Command("sh", "llm-bill", name)
	script.Dir = q.dir
	script.Env = q.env
	if out, err := script.CombinedOutput(); err != nil {
		q.t.Fatalf("%s: %v\n%s", name, err, out)
	}
	folders, _ := filepath.Glob(filepath.Join(q.dir, "bills", "*"+name))
	read := func(file string) string {
		content, err := os.ReadFile(filepath.Join(folders[0], file))
		if err != nil {
			q.t.Fatal(err)
		}
		return string(content)
	}
	number := func(text string) float64 {
		value, err := strconv.ParseFloat(strings.ReplaceAll(text, ",", ""), 64)
		if err != nil {
			q.t.Fatal(err)
		}
		return value
	}
	for team, truth := range q.bills[month] {
		var cost float64
		for _, row := range csvColumns(q.t.(*testing.T), read(team+".csv"), []string{"target", "cost", "up_hours"})[1:] {
			cost += number(row[1])
			chargedHours[row[0]] += number(row[2])
		}
		statement := read(team + ".html")
		total := number(regexp.MustCompile(`<b>(.*?)</b>`).FindStringSubmatch(statement)[1])
		q.t.Logf("%s, %s: %.2f for a true %.2f, %+.3f%%", name, team, total, truth, 100*(total/truth-1))
		if math.Abs(total/truth-1) > 0.005 || math.Abs(total-cost) >= 0.01 || !strings.Contains(statement, "<b>closed</b>") {
			q.t.Errorf("%s, %s: the statement has %.2f and the file %.2f, and the truth is %.2f", name, team, total, cost, truth)
		}
	}
}

func TestAQuarterClosesWithTheManualsScript(t *testing.T) {
	t.Parallel()
	q := newQuarter(t)
	q.installScript()
	chargedHours := map[string]float64{}
	for at := q.clock.Now(); at.Before(q.until.Add(9 * time.Hour)); at = nextTick(at) {
		q.serveUntil(at)
		q.tick()
		q.serveUntil(at.Add(afterTick))
		for _, m := range q.machines {
			q.disturb(m)
		}
		if at.Day() == 1 && at.Hour() == 6 && at.Month() != time.January {
			q.billMonth(at.Month()-1, chargedHours)
		}
	}

	for _, m := range q.machines {
		q.countCoveredHours(m)
	}
	for target, covered := range q.coveredHours {
		if charged := chargedHours[target]; math.Abs(charged-covered) > 0.001 {
			t.Errorf("%s was charged %.3f hours, and %.3f were covered", target, charged, covered)
		}
	}
	mailed, _ := os.ReadFile(filepath.Join(q.dir, "mailed"))
	history := q.run("close", "--list")
	if strings.Count(string(mailed), "@") != 15 || strings.Count(history, ", waiving rented: ") != 3 {
		t.Errorf("mail went to:\n%s\nand the history is:\n%s", mailed, history)
	}
}
