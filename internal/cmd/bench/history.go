package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/tokrec/tokrec/internal/atomicfile"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/peers"
)

const (
	day            = 24 * time.Hour
	tickInterval   = 5 * time.Minute
	ticksPerDay    = int(day / tickInterval)
	yearDays       = 365
	historyServers = 10
)

var runStart = time.Now()

// historyEnd is the last midnight, since the overview shows the days before the present.
func historyEnd() time.Time { return runStart.UTC().Truncate(day) }

// history is a file of the script's JSON Lines, with the true usage of each model in it.
type history struct {
	days, servers int
	path          string
	truth         totals
}

func (h history) snapshots() int   { return h.days * ticksPerDay * h.servers }
func (h history) start() time.Time { return historyEnd().Add(-time.Duration(h.days) * day) }

func (h history) name() string { return fmt.Sprintf("%d-servers-%d-days", h.servers, h.days) }

// history makes so many days, unless the folder has them.
func (b *bench) history(days, servers int) (h history, err error) {
	h = history{days: days, servers: servers}
	h.path = filepath.Join(b.dir, h.name()+".jsonl")
	if exists(h.path) && exists(truthPath(h.path)) {
		h.truth, err = readTruth(h.path)
		return h, err
	}
	log.Println("writing", h.path)
	err = atomicfile.Write(h.path, func(w io.Writer) (err error) {
		h.truth, err = sim.WriteSnapshots(w, sim.SnapshotOptions{Days: days, Servers: servers, End: historyEnd()})
		return err
	})
	if err != nil {
		return h, err
	}
	return h, writeTruth(h.path, h.truth)
}

// truthPath is the file that keeps the true totals of generated data.
func truthPath(dataPath string) string { return dataPath + ".truth" }

func writeTruth(dataPath string, truth totals) error {
	return atomicfile.Write(truthPath(dataPath), func(w io.Writer) error { return json.NewEncoder(w).Encode(truth) })
}

func readTruth(dataPath string) (truth totals, err error) {
	content, err := os.ReadFile(truthPath(dataPath))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(content, &truth)
	return truth, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// snapshot is one line of a history.
type snapshot struct {
	Seconds    float64 `json:"ts"`
	Model      string  `json:"model"`
	Prompt     float64 `json:"prompt_tokens_total"`
	Generation float64 `json:"generation_tokens_total"`
	Requests   float64 `json:"request_success_total"`
	Running    float64 `json:"num_requests_running"`
}

func (h history) each(visit func(snapshot) error) error {
	file, err := os.Open(h.path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		var s snapshot
		if err := json.Unmarshal(lines.Bytes(), &s); err != nil {
			return err
		}
		if err := visit(s); err != nil {
			return err
		}
	}
	return lines.Err()
}

func (b *bench) ledgerPath(h history) string { return b.path(h.name() + ".db") }

// importJob imports h into a new ledger at each run.
func (b *bench) importJob(h history) *job {
	db := b.ledgerPath(h)
	j := b.tokrec(db, "import", h.path)
	j.prepare = func() error { return os.RemoveAll(db) }
	j.check = func([]byte) error { return b.checkLedger(db, h.truth) }
	return j
}

// ledger returns a history and the file that this run's tokrec imported it into.
func (b *bench) ledger(days, servers int) (h history, db string, err error) {
	h, err = b.history(days, servers)
	if err == nil && !exists(b.ledgerPath(h)) {
		log.Println("importing", h.path)
		err = b.race(1, b.importJob(h))
	}
	return h, b.ledgerPath(h), err
}

// loadedPeer returns the folder in which a peer has h, as it would have scraped it.
func (b *bench) loadedPeer(peer peers.Peer, h history) (string, error) {
	return b.loadPeer(peer, h.name(), h.writeOpenMetrics)
}

// loadPeer returns the folder in which a peer has some samples, and loads them unless it is there.
func (b *bench) loadPeer(peer peers.Peer, name string, writeSamples func(io.Writer) error) (string, error) {
	dir := filepath.Join(b.dir, name+"."+string(peer))
	if err := peer.Installed(); err != nil || exists(dir) {
		return dir, err
	}
	log.Println("loading", dir)
	samples := b.path(name + ".om")
	if !exists(samples) {
		if err := atomicfile.Write(samples, writeSamples); err != nil {
			return "", err
		}
	}
	loading := b.path(string(peer))
	if err := peer.Load(b.ctx, loading, samples); err != nil {
		return "", err
	}
	return dir, os.Rename(loading, dir)
}

// The three counters share a name, so that one query gets them all.
const peerSamples = `served_total{model=%[1]q,kind="prompt"} %.0[3]f %.3[2]f
served_total{model=%[1]q,kind="generation"} %.0[4]f %.3[2]f
served_total{model=%[1]q,kind="requests"} %.0[5]f %.3[2]f
running{model=%[1]q} %.0[6]f %.3[2]f
`

func (h history) writeOpenMetrics(w io.Writer) error {
	out := bufio.NewWriter(w)
	err := h.each(func(s snapshot) error {
		_, err := fmt.Fprintf(out, peerSamples, s.Model, s.Seconds, s.Prompt, s.Generation, s.Requests, s.Running)
		return err
	})
	fmt.Fprintln(out, "# EOF")
	return errors.Join(err, out.Flush())
}
