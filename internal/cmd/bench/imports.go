package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"

	"github.com/tokrec/tokrec/internal/sim"
)

func (b *bench) imports() ([]row, error) {
	year, err := b.history(b.yearDays())
	if err != nil {
		return nil, err
	}
	decade, err := b.history(b.decadeDays())
	if err != nil {
		return nil, err
	}
	small := b.importJob(year)
	large := b.importJob(decade)
	python := b.script("parse", year.path)
	python.check = printed(fmt.Sprint(year.snapshots()))
	if err := b.raceSlow(small, python); err != nil {
		return nil, err
	}
	if err := b.raceSlow(large); err != nil {
		return nil, err
	}
	more, tick, err := b.importMoreLines(decade)
	if err != nil {
		return nil, err
	}
	return []row{
		{work: "importing the year", own: wall(small), rivals: []rival{{"Python, only parsing it", wall(python)}}, maxRatio: 1},
		{work: "that import: memory", own: memory(small), maxOwn: 192},
		tenfold("importing ten years", wall(large), wall(small)),
		{work: "importing ten years: memory", own: memory(large), rivals: []rival{{"one year", memory(small)}}, maxOwn: 192},
		{work: "importing three more lines onto those ten years", own: wall(more), rivals: []rival{{"a tick on three servers", wall(tick)}}, maxRatio: 3},
	}, nil
}

// importMoreLines compares a tick with an import of three servers' next lines, onto a copy of h's ledger.
func (b *bench) importMoreLines(h history) (more, tick *job, err error) {
	const servers = 3
	db := b.path("more.db")
	if err := copyFile(b.ledgerPath(h), db); err != nil {
		return nil, nil, err
	}
	latest, err := h.lastSnapshots(servers)
	if err != nil {
		return nil, nil, err
	}
	f, err := newFleet(servers)
	if err != nil {
		return nil, nil, err
	}
	defer f.stop()

	truth := maps.Clone(h.truth)
	served := sim.Counters{Prompt: 1500, Generation: 400, Requests: 1}
	more = b.tokrec(db, "import", b.path("more.jsonl"))
	more.prepare = func() error {
		var lines bytes.Buffer
		for i := range latest {
			s := &latest[i]
			s.Seconds += tickInterval.Seconds()
			s.Prompt += float64(served.Prompt)
			s.Generation += float64(served.Generation)
			s.Requests += float64(served.Requests)
			truth[s.Model] = truth[s.Model].Plus(served)
			if err := json.NewEncoder(&lines).Encode(s); err != nil {
				return err
			}
		}
		return os.WriteFile(b.path("more.jsonl"), lines.Bytes(), 0o600)
	}
	tick = b.tickJob(b.path("beside-more.db"), f, servers)
	if err := b.raceWarm(b.runs, more, tick); err != nil {
		return nil, nil, err
	}
	return more, tick, b.checkLedger(db, truth)
}

// lastSnapshots returns the last lines of a history, which are of different servers.
func (h history) lastSnapshots(count int) ([]snapshot, error) {
	const tailBytes = 4096
	file, err := os.Open(h.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.Seek(-tailBytes, io.SeekEnd); err != nil {
		return nil, err
	}
	tail, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	lines := bytes.Split(bytes.TrimSpace(tail), []byte("\n"))
	snapshots := make([]snapshot, count)
	for i, line := range lines[len(lines)-count:] {
		if err := json.Unmarshal(line, &snapshots[i]); err != nil {
			return nil, err
		}
	}
	return snapshots, nil
}
