package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/atomicfile"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/sim"
)

// command is a row of the table of commands. Each of its formats is run, and the row has the worst.
type command struct {
	line    string
	formats []string
	// changesLedger makes each run start from a copy, and changesPast from one with no closed month.
	changesLedger, changesPast bool
}

// allCommands leaves out `setup`, `cron install` and `cron remove`, which work on
// the machine's own processes and crontab.
func allCommands() (all []command) {
	add := func(formats string, lines ...string) {
		for _, line := range lines {
			all = append(all, command{line: line, formats: strings.Split(formats, ",")})
		}
	}
	const reportFormats = "table,csv,json,markdown"
	add(reportFormats, "query overview", "query summary")
	for _, report := range strings.Fields("summary usage throughput requests latency load incidents runs events probes") {
		add(reportFormats, "query "+report+" --since all")
	}
	for _, rows := range []string{"--by day", "--by owner,month", "--by user", "--by team,day", "--by hour"} {
		add(reportFormats, "query usage --since all "+rows)
	}
	add(reportFormats, "query latency --since all --by day", "query usage --month last --compare previous", "export --month last")
	add("", "export --since all --format openmetrics", "query usage --since all --step 15m --format table")
	add("csv,json", "export --since all --step 15m")
	add("table,json,line,prometheus", "status")
	add("table,json", "check --ignore recorder,unread --max-cost 1000000", "close --list")
	add("", "report --month last --owner research -o {new}", "report --since all -o {new}", "db check", "db backup {new}", "db salvage {new}")
	add("", "cron print", "completion bash", "demo")
	for _, line := range []string{
		"record", "probe brain", "stall brain --words 100 --probes 1", "import {lines}", "import --users {users}", "close --force",
		"db compact", "db rewind", "db rename brain mind", "db retire brain", "db forget --user user0 --yes",
	} {
		all = append(all, command{line: line, formats: []string{""}, changesLedger: true})
	}
	for _, line := range []string{
		"import --log-of attic", "db accept --target brain --since all --yes", "db void --target qwen --since all --yes", "db forget --before 30d --yes",
	} {
		all = append(all, command{line: line, formats: []string{""}, changesLedger: true, changesPast: true})
	}
	return all
}

// isQuickQuery reports whether a command is held to the limits on a query of the usual history.
func (c command) isQuickQuery() bool {
	return strings.HasPrefix(c.line, "query ") && !strings.Contains(c.line, "hour") && !strings.Contains(c.line, "--step")
}

// worstCost returns the highest of each figure among a command's formats.
func (b *bench) worstCost(db string, c command) (worst cost, _ error) {
	if c.changesPast {
		db = beforeClosingPath(db)
	}
	for _, format := range c.formats {
		j := b.inLab(db, c.line)
		if format != "" {
			j.args = append(j.args, "--format", format)
		}
		j.prepare = func() error { return os.RemoveAll(b.path("new")) }
		if c.changesLedger {
			j.args = append(j.args, "--db", b.path("copy.db"))
			j.prepare = func() error { return copyFile(db, b.path("copy.db")) }
		}
		if err := b.raceSlow(j); err != nil {
			return worst, err
		}
		median := j.median()
		worst = cost{max(worst.Wall, median.Wall), max(worst.CPU, median.CPU), max(worst.PeakBytes, median.PeakBytes)}
	}
	return worst, nil
}

// commands times every command on the usual history and on one ten times as long.
func (b *bench) commands() ([]row, error) {
	err := atomicfile.Write(b.path("day.jsonl"), func(w io.Writer) error {
		_, err := sim.WriteSnapshots(w, sim.SnapshotOptions{Days: 1, End: historyEnd(), Seed: b.seed})
		return err
	})
	if err != nil {
		return nil, err
	}
	l, err := b.newLab()
	defer l.stop()
	if err != nil {
		return nil, err
	}
	commands := allCommands()
	usual, usualBytes, usualErr := b.timeCommands(commands, l, 1)
	large, largeBytes, largeErr := b.timeCommands(commands, l, 10)
	if err := errors.Join(usualErr, largeErr); err != nil {
		return nil, err
	}
	b.commandsTable = fmt.Sprintf("| Command | Usual history (%s) | | Ten times as long (%s) | |\n|---|--:|--:|--:|--:|\n",
		plain.Bytes(usualBytes), plain.Bytes(largeBytes))
	var queries []int
	for i, c := range commands {
		b.commandsTable += fmt.Sprintf("| `%s` | %s | %s | %s | %s |\n", c.line,
			duration(usual[i].Wall), mebibytes(usual[i].PeakBytes), duration(large[i].Wall), mebibytes(large[i].PeakBytes))
		if c.isQuickQuery() {
			queries = append(queries, i)
		}
	}
	slowest := slices.MaxFunc(queries, func(a, b int) int { return cmp.Compare(usual[a].CPU, usual[b].CPU) })
	largest := slices.MaxFunc(queries, func(a, b int) int { return cmp.Compare(usual[a].PeakBytes, usual[b].PeakBytes) })
	return []row{
		{work: "the usual history's slowest query, `" + commands[slowest].line + "`: CPU", own: duration(usual[slowest].CPU), maxOwn: 100},
		{work: "its largest query, `" + commands[largest].line + "`: memory", own: mebibytes(usual[largest].PeakBytes), maxOwn: 64},
	}, nil
}

// timeCommands returns each command's cost on the lab's history so many times over, and the size of its ledger.
func (b *bench) timeCommands(commands []command, l *lab, times int) (costs []cost, ledgerBytes int64, _ error) {
	db, err := b.labLedger(l, times)
	if err != nil {
		return nil, 0, err
	}
	ledgerBytes, failures := fileSize(db)
	for _, c := range commands {
		worst, err := b.worstCost(db, c)
		costs = append(costs, worst)
		failures = errors.Join(failures, err)
	}
	return costs, ledgerBytes, failures
}
