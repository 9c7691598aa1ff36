package sim

import (
	"bufio"
	"cmp"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	snapshotSeconds = 300
	snapshotsPerDay = 86400 / snapshotSeconds
	restartChance   = 20.0 / (30 * snapshotsPerDay)
)

// SnapshotOptions size a history. The zero value is 365 days of 10 servers that
// end on 2026-12-20.
type SnapshotOptions struct {
	Days, Servers int
	End           time.Time
	Seed          uint64
}

type snapshotServer struct {
	name                                 string
	peakRequests, dayFactor, burstFactor float64
	counters, truth                      Counters
}

// WriteSnapshots writes a history as the JSON Lines that tokrec imports: one
// reading of each server every five minutes, with about 20 restarts a month.
// It returns each server's true usage, less its first reading, by its name:
// model0, model1 and so on.
func WriteSnapshots(w io.Writer, options SnapshotOptions) (map[string]Counters, error) {
	if options.End.IsZero() {
		options.End = time.Date(2026, time.December, 20, 0, 0, 0, 0, time.UTC)
	}
	rng := newRand(options.Seed)
	servers := make([]snapshotServer, cmp.Or(options.Servers, 10))
	for i := range servers {
		servers[i] = snapshotServer{
			name: "model" + strconv.Itoa(i), peakRequests: 6 + 30*rng.Float64(),
			counters: Counters{Prompt: 1500, Generation: 400, Requests: 1},
		}
	}
	out := bufio.NewWriterSize(w, 64<<10)
	ticks := cmp.Or(options.Days, 365) * snapshotsPerDay
	for tick := range ticks {
		jitterSeconds := 0.05 + 1.95*rng.Float64()
		if rng.Float64() < 0.05 {
			jitterSeconds += 20 * rng.Float64()
		}
		stamp := strconv.FormatFloat(float64(options.End.Unix()-int64(ticks-tick)*snapshotSeconds)+jitterSeconds, 'f', -1, 64)
		for i := range servers {
			running := servers[i].advance(rng, tick)
			if _, err := out.Write(servers[i].appendLine(out.AvailableBuffer(), stamp, running)); err != nil {
				return nil, err
			}
		}
	}
	truth := make(map[string]Counters, len(servers))
	for _, server := range servers {
		truth[server.name] = server.truth
	}
	return truth, out.Flush()
}

// advance serves five minutes and returns the requests then running.
func (s *snapshotServer) advance(rng *rand.Rand, tick int) int64 {
	if tick%snapshotsPerDay == 0 {
		s.dayFactor = logNormal(rng, 0.5)
	}
	if tick%6 == 0 {
		s.burstFactor = 0.5
		if rng.Float64() < 0.12 {
			s.burstFactor = 6
		}
	}
	mean := s.peakRequests * dailyCurve(float64(tick%snapshotsPerDay)/12) * s.dayFactor * s.burstFactor
	served := Counters{Requests: poisson(rng, mean)}
	if requests := float64(served.Requests); requests > 0 {
		served.Prompt = int64(math.Round(1500 * gamma(rng, requests)))
		served.Generation = int64(math.Round(200 * gamma(rng, 2*requests)))
	}
	// The format has no identity, so only restarts that show as a fall are made.
	if rng.Float64() < restartChance && 0 < served.Prompt && served.Prompt < s.counters.Prompt {
		s.counters = Counters{}
	}
	s.counters = s.counters.Plus(served)
	if tick > 0 {
		s.truth = s.truth.Plus(served)
	}
	return poisson(rng, mean/30)
}

func (s *snapshotServer) appendLine(line []byte, stamp string, running int64) []byte {
	line = append(append(line, `{"ts": `...), stamp...)
	line = append(append(line, `, "model": "`...), s.name...)
	line = strconv.AppendInt(append(line, `", "prompt_tokens_total": `...), s.counters.Prompt, 10)
	line = strconv.AppendInt(append(line, `.0, "generation_tokens_total": `...), s.counters.Generation, 10)
	line = strconv.AppendInt(append(line, `.0, "request_success_total": `...), s.counters.Requests, 10)
	line = strconv.AppendInt(append(line, `.0, "num_requests_running": `...), running, 10)
	return append(line, ".0}\n"...)
}
