package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/peers"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

func perSnapshot(bytes int64, days int) figure {
	return figure{float64(bytes) / float64(history{days: days}.snapshots()), "B"}
}

func fileSize(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (b *bench) importedSize() ([]row, error) {
	year, db, err := b.ledger(b.yearDays())
	if err != nil {
		return nil, err
	}
	duck, err := b.loadDuckDB(year)
	if err != nil {
		return nil, err
	}
	ownBytes, ownErr := fileSize(db)
	parquetBytes, parquetErr := fileSize(duck.parquetPath)
	duckBytes, duckErr := fileSize(duck.databasePath)
	if err := errors.Join(ownErr, parquetErr, duckErr); err != nil {
		return nil, err
	}
	rivals := []rival{{"Parquet with zstd", perSnapshot(parquetBytes, year.days)}, {"DuckDB", perSnapshot(duckBytes, year.days)}}
	for _, peer := range rivalPeers() {
		dir, err := b.loadedPeer(peer, year)
		if err != nil {
			return nil, err
		}
		bytes, err := peers.StoredBytes(dir)
		if err != nil {
			return nil, err
		}
		rivals = append(rivals, rival{peer.Title(), perSnapshot(bytes, year.days)})
	}
	return []row{{work: "the year's file after import, per snapshot", own: perSnapshot(ownBytes, year.days), rivals: rivals, maxOwn: 6.2}}, nil
}

// firstRelease is the commit whose binary the checkout's is compared with.
const firstRelease = "05d5be2"

func (b *bench) binarySize() ([]row, error) {
	released := filepath.Join(b.dir, "tokrec-"+firstRelease)
	if !exists(released) {
		log.Println("building", released)
		root, err := b.output("git", "rev-parse", "--show-toplevel")
		if err != nil {
			return nil, err
		}
		if _, err := b.output("git", "-C", root, "archive", "--prefix=released/", "-o", b.path("released.tar"), firstRelease); err != nil {
			return nil, fmt.Errorf("%w; this row needs a clone with its whole history", err)
		}
		if _, err := b.output("tar", "-x", "-C", b.path(""), "-f", b.path("released.tar")); err != nil {
			return nil, err
		}
		if err := b.build(b.path("released"), released); err != nil {
			return nil, err
		}
	}
	ownBytes, ownErr := fileSize(b.path("tokrec"))
	releasedBytes, releasedErr := fileSize(released)
	rivals := []rival{{"the first release", mebibytes(releasedBytes)}}
	return []row{{work: "the binary, as GoReleaser builds it", own: mebibytes(ownBytes), rivals: rivals, maxRatio: 1.15}}, errors.Join(ownErr, releasedErr)
}

// growth measures files that are written tick by tick. No time is measured, so both are written at once.
func (b *bench) growth() ([]row, error) {
	var replayed, busy row
	var group errgroup.Group
	group.Go(func() (err error) {
		replayed, err = b.replayedSize(b.scaled(b.tickDays))
		return err
	})
	group.Go(func() (err error) {
		busy, err = b.busySize(b.scaled(b.tickDays))
		return err
	})
	err := group.Wait()
	return []row{replayed, busy}, err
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
	size, err := fileSize(t.DB.Path)
	t.sizes = append(t.sizes, size)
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

func (b *bench) replayedSize(days int) (row, error) {
	h, err := b.history(days)
	if err != nil {
		return row{}, err
	}
	servers := replay{}
	t := newTicker(b.path("replay.db"), sim.NewClock(h.start()), servers)
	var targets []recorder.Target
	err = h.each(func(s snapshot) error {
		servers[s.Model] = s
		targets = append(targets, recorder.Target{Name: s.Model, Address: s.Model + ":8000"})
		if len(targets) < historyServers {
			return nil
		}
		err := t.tick(b.ctx, time.UnixMilli(int64(s.Seconds*1000)), targets...)
		targets = nil
		return err
	})
	if err != nil {
		return row{}, err
	}
	bytes, how := t.yearBytes()
	work := "the same data written tick by tick, never compacted, per snapshot" + how
	return row{work: work, own: perSnapshot(bytes, yearDays), maxOwn: 10}, b.checkLedger(t.DB.Path, h.truth)
}

func (b *bench) busySize(days int) (row, error) {
	const model = "Qwen/Qwen3-32B"
	const restartTicks = 7 * ticksPerDay
	start := history{days: days}.start()
	clock := sim.NewClock(start)
	server := sim.New(sim.Config{Model: model, Now: clock.Now})
	traffic := sim.NewTraffic(busyPeakPerMinute, time.UTC, 1)
	t := newTicker(b.path("busy.db"), clock, sim.Network{"busy:8000": server})
	jitter := rand.New(rand.NewPCG(1, 1))
	for tick := range days * ticksPerDay {
		at := start.Add(time.Duration(tick)*tickInterval + time.Duration(jitter.IntN(2000))*time.Millisecond)
		if tick > 0 { // so that there is no opening balance
			if tick%restartTicks == 0 {
				server.Restart()
			}
			traffic.Advance(server, clock.Now(), at)
		}
		if err := t.tick(b.ctx, at, recorder.Target{Name: "busy", Address: "busy:8000"}); err != nil {
			return row{}, err
		}
	}
	bytes, how := t.yearBytes()
	work := fmt.Sprintf("a year of a vLLM that serves %s requests a day, with all columns and histograms, read every 5 minutes%s",
		plain.Int(server.Shown().Requests/int64(days)), how)
	return row{work: work, own: figure{float64(bytes) / 1e6, "MB"}, maxOwn: 8}, b.checkLedger(t.DB.Path, totals{model: server.Shown()})
}
