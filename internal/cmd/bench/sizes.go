package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/peers"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

func perSnapshot(yearBytes int64) figure {
	return figure{float64(yearBytes) / float64(history{days: yearDays}.snapshots()), "B"}
}

func (b *bench) importedSize() ([]row, error) {
	year, db, err := b.ledger(yearDays)
	if err != nil {
		return nil, err
	}
	var rivals []rival
	for _, peer := range rivalPeers() {
		dir, err := b.loadedPeer(peer, year)
		if err != nil {
			return nil, err
		}
		bytes, err := peers.StoredBytes(dir)
		if err != nil {
			return nil, err
		}
		rivals = append(rivals, rival{peer.Title(), perSnapshot(bytes)})
	}
	file, err := os.Stat(db)
	if err != nil {
		return nil, err
	}
	return []row{{work: "the year's file after import, per snapshot", own: perSnapshot(file.Size()), rivals: rivals, maxOwn: 8}}, nil
}

// ticker takes the recorder's ticks inside this process, on a simulated clock
// and network. It leaves out the syncs, which change nothing in the file.
type ticker struct {
	recorder.Recorder
	clock *sim.Clock
	// sizes are the file's after each tick.
	sizes []int64
}

func newTicker(db string, clock *sim.Clock, network http.RoundTripper) *ticker {
	return &ticker{Recorder: recorder.Recorder{DB: store.DB{Path: db, Scratch: true}, Now: clock.Now, Transport: network}, clock: clock}
}

func (t *ticker) tick(ctx context.Context, at time.Time, targets ...recorder.Target) error {
	t.clock.Set(at)
	outcomes, err := t.Record(ctx, targets...)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	for _, o := range outcomes {
		if o.Err != nil || o.State != store.Up {
			return fmt.Errorf("%s was not read at %v: %+v", o.Target, at, o)
		}
	}
	file, err := os.Stat(t.DB.Path)
	if err == nil {
		t.sizes = append(t.sizes, file.Size())
	}
	return err
}

// yearBytes returns the file's size after a year, and how it is known. A
// shorter span goes on at the rate of its last two thirds: the first days also
// make room for the open blocks, which is needed only once.
func (t *ticker) yearBytes() (bytes int64, how string) {
	const yearTicks = yearDays * ticksPerDay
	ticks := len(t.sizes)
	if ticks >= yearTicks {
		return t.sizes[yearTicks-1], ""
	}
	bytes = t.sizes[ticks-1]
	bytesPerTick := float64(bytes-t.sizes[ticks/3-1]) / float64(ticks-ticks/3)
	how = fmt.Sprintf(" (extrapolated from %s, which took %s)", plain.Count(ticks/ticksPerDay, "day"), plain.Bytes(bytes))
	return bytes + int64(bytesPerTick*float64(yearTicks-ticks)), how
}

// replay answers as vLLM servers that show only a snapshot's four values, by host.
type replay map[string]snapshot

const replayedBody = `vllm:prompt_tokens_total{model_name=%[1]q} %.1[2]f
vllm:generation_tokens_total{model_name=%[1]q} %.1[3]f
vllm:request_success_total{model_name=%[1]q} %.1[4]f
vllm:num_requests_running{model_name=%[1]q} %.1[5]f
`

func (servers replay) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path != "/metrics" {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody, Request: r}, nil
	}
	s := servers[r.URL.Hostname()]
	body := fmt.Sprintf(replayedBody, s.Model, s.Prompt, s.Generation, s.Requests, s.Running)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body)), Request: r}, nil
}

func (b *bench) replayedSize() ([]row, error) {
	h, err := b.history(b.tickDays)
	if err != nil {
		return nil, err
	}
	servers := replay{}
	t := newTicker(b.path("replay.db"), sim.NewClock(h.start()), servers)
	var targets []recorder.Target
	err = h.each(func(s snapshot) error {
		servers[s.Model] = s
		if targets = append(targets, recorder.Target{Name: s.Model, Address: s.Model + ":8000"}); len(targets) < historyServers {
			return nil
		}
		defer func() { targets = nil }()
		return t.tick(b.ctx, time.UnixMilli(int64(s.Seconds*1000)), targets...)
	})
	if err != nil {
		return nil, err
	}
	bytes, how := t.yearBytes()
	work := "the same data written tick by tick, never compacted, per snapshot" + how
	return []row{{work: work, own: perSnapshot(bytes), maxOwn: 10}}, b.checkLedger(t.DB.Path, h.truth)
}

func (b *bench) busySize() ([]row, error) {
	const model, restartTicks = "Qwen/Qwen3-32B", 7 * ticksPerDay
	start := history{days: b.tickDays}.start()
	clock := sim.NewClock(start)
	server, traffic := sim.New(sim.Config{Model: model, Now: clock.Now}), sim.NewTraffic(busyPeakPerMinute, time.UTC, 1)
	t := newTicker(b.path("busy.db"), clock, sim.Network{"busy:8000": server})
	jitter := rand.New(rand.NewPCG(1, 1))
	for tick := range b.tickDays * ticksPerDay {
		at := start.Add(time.Duration(tick)*tickInterval + time.Duration(jitter.IntN(2000))*time.Millisecond)
		if tick > 0 { // so that there is no opening balance
			if tick%restartTicks == 0 {
				server.Restart()
			}
			traffic.Advance(server, clock.Now(), at)
		}
		if err := t.tick(b.ctx, at, recorder.Target{Name: "busy", Address: "busy:8000"}); err != nil {
			return nil, err
		}
	}
	bytes, how := t.yearBytes()
	work := fmt.Sprintf("a year of a vLLM that serves %s requests a day, with all columns and histograms, read every 5 minutes%s",
		plain.Int(server.Shown().Requests/int64(b.tickDays)), how)
	return []row{{work: work, own: figure{float64(bytes) / 1e6, "MB"}, maxOwn: 8}}, b.checkLedger(t.DB.Path, totals{model: server.Shown()})
}
