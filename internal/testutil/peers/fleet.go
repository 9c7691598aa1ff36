package peers

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
)

// Fleet describes simulated vLLM servers that a peer has scraped.
type Fleet struct {
	Servers int
	// ReplicasPerJob is how many servers share a value of the label `job`; 0 means 1.
	ReplicasPerJob int
	Start          time.Time
	Length         time.Duration
	ScrapeInterval time.Duration
	// RestartEvery is the mean time between a server's restarts; 0 means 36 hours.
	RestartEvery time.Duration
	Seed         uint64
	// From SlowStart until SlowEnd, a batch job overloads the first server.
	SlowStart, SlowEnd time.Time
}

// FleetTruth is what an exact ledger makes of a fleet's samples.
type FleetTruth struct {
	// Usage is what the scrapes showed after each server's first, by job: job0, job1 and so on.
	Usage map[string]sim.Counters
	// HiddenRestarts are those of the Restarts after which the counters had passed their old values by the next scrape.
	Restarts, HiddenRestarts int
	Samples                  int
}

// WriteFleet writes the fleet's samples as OpenMetrics for [Peer.Load], with
// the labels `job` and `instance` and the series `up` that a scraper adds.
func WriteFleet(w io.Writer, fleet Fleet) (FleetTruth, error) {
	if fleet.RestartEvery == 0 {
		fleet.RestartEvery = 36 * time.Hour
	}
	truth := FleetTruth{Usage: map[string]sim.Counters{}}
	out := bufio.NewWriterSize(w, 1<<20)
	for number := range fleet.Servers {
		job := fmt.Sprint("job", number/max(fleet.ReplicasPerJob, 1))
		usage := fleet.writeServer(out, number, job, &truth)
		truth.Usage[job] = truth.Usage[job].Plus(usage)
	}
	fmt.Fprintln(out, "# EOF")
	return truth, out.Flush()
}

func (f Fleet) writeServer(out *bufio.Writer, number int, job string, truth *FleetTruth) sim.Counters {
	seed := f.Seed<<16 + uint64(number)
	rng := rand.New(rand.NewPCG(seed, 1))
	// A scraper spreads its targets over the interval.
	offset := time.Duration(1+rng.Int64N(f.ScrapeInterval.Milliseconds()-1)) * time.Millisecond
	clock := sim.NewClock(f.Start.Add(-time.Hour))
	server := sim.New(sim.Config{Model: "model-of-" + job, Now: clock.Now})
	traffic := sim.NewTraffic(2+6*rng.Float64(), time.UTC, seed)
	traffic.Advance(server, clock.Now(), f.Start)
	labels := fmt.Sprintf(`instance="gpu%d:8000",job=%q`, number, job)

	first := f.Start.Add(offset)
	clock.Set(first)
	truth.Samples += writeScrape(out, server, labels, first)
	opening := server.Shown()
	justRestarted := false
	for at := first.Add(f.ScrapeInterval); at.Before(f.Start.Add(f.Length)); at = at.Add(f.ScrapeInterval) {
		before := server.Counters()
		// Only a young process has counters that the next one can pass within a scrape.
		hidesRestart := justRestarted && rng.IntN(3) == 0
		justRestarted = hidesRestart || rng.Float64() < f.ScrapeInterval.Seconds()/f.RestartEvery.Seconds()
		if justRestarted {
			clock.Advance(f.ScrapeInterval / 2)
			server.Restart()
			truth.Restarts++
		}
		traffic.Overload = 0
		if number == 0 && at.After(f.SlowStart) && at.Before(f.SlowEnd) {
			traffic.Overload = 1.1
		}
		traffic.Advance(server, clock.Now(), at)
		if hidesRestart {
			for range before.Requests + 1 {
				server.Serve(sim.Request{Prompt: 10, Generation: 10})
			}
			server.Serve(sim.Request{Prompt: before.Prompt + 100, Cached: before.Cached + 1, Generation: before.Generation + 1})
			truth.HiddenRestarts++
		}
		clock.Set(at)
		truth.Samples += writeScrape(out, server, labels, at)
	}
	shown := server.Shown()
	return sim.Counters{
		Prompt: shown.Prompt - opening.Prompt, Cached: shown.Cached - opening.Cached,
		Generation: shown.Generation - opening.Generation, Requests: shown.Requests - opening.Requests,
	}
}

// writeScrape writes the server's samples with further labels and a time, and returns their number.
func writeScrape(out *bufio.Writer, server *sim.Server, labels string, at time.Time) (samples int) {
	response := httptest.NewRecorder()
	server.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	response.Body.WriteString("up 1\n")
	timestamp := fmt.Sprintf(" %d.%03d\n", at.Unix(), at.UnixMilli()%1000)
	for line := range bytes.Lines(response.Body.Bytes()) {
		if line[0] == '#' {
			continue
		}
		nameLength := bytes.IndexAny(line, "{ ")
		text := append(out.AvailableBuffer(), line[:nameLength]...)
		text = append(append(text, '{'), labels...)
		if line[nameLength] == '{' {
			text = append(text, ',')
		} else {
			text = append(text, "} "...)
		}
		text = append(text, bytes.TrimSpace(line[nameLength+1:])...)
		_, _ = out.Write(append(text, timestamp...)) // Flush reports a failure
		samples++
	}
	return samples
}
