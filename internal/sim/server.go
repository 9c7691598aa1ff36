// Package sim simulates LLM servers, for the demo, tests and benchmarks. A
// Server answers as an engine does and knows the truth that a recorder should
// arrive at.
package sim

import (
	"cmp"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Config describes a server. Its zero value is a vLLM on the real clock.
type Config struct {
	Engine   Engine
	Model    string
	Now      func() time.Time
	Sleep    func(time.Duration) // time.Sleep, Clock.Advance, or nil for no delays
	Seed     uint64              // decides llama.cpp's identities
	APIKey   string              // guards the paths that the engine guards
	FullSize bool                // pads VLLM's /metrics to a real body's 58 KB
	Software Software            // of the first process; see Server.SetSoftware
	// WokenByMetrics makes LlamaCpp one of the first builds that counted cached
	// tokens, which /metrics still woke. It always wakes LlamaCppOld.
	WokenByMetrics bool
}

// Server is a simulated server, safe for concurrent use.
type Server struct {
	config Config

	mu           sync.Mutex
	rng          *rand.Rand
	process      *process
	shownEarlier Counters // by the processes before this one
	nextSoftware Software
	slowness     float64
	fault        Fault
	omit         string
	log          io.Writer
}

var processesStarted atomic.Int64

// process is all that a restart loses.
type process struct {
	started     time.Time
	startHeader int64
	// serial sets apart what real processes never share, though they start at one instant of a simulated clock.
	serial                   int64
	software                 Software
	stopped, loading, asleep bool
	tallies                  []*tally
	arrivals, loggedTasks    int
	running, waiting, chats  int
	kvCache, cpuSeconds      float64
	shown                    Counters // as printed: on llama.cpp, Prompt is without Cached
}

// New returns a running server that has served nothing.
func New(config Config) *Server {
	config.Engine = cmp.Or(config.Engine, VLLM)
	config.Model = cmp.Or(config.Model, "sim/model")
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.Sleep == nil {
		config.Sleep = func(time.Duration) {}
	}
	s := &Server{config: config, rng: newRand(config.Seed), process: &process{}, nextSoftware: config.Software, slowness: 1}
	s.Start()
	return s
}

func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0x746f6b726563)) }

func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// Start begins a new process, ending any that runs: the counters and the load
// are zero and the identity is new. Start times are at least 3 s apart, also on
// a clock that stands still, because a recorder ignores smaller changes.
func (s *Server) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.process.stopped = true
	s.shownEarlier = s.shown()
	p := &process{started: s.config.Now(), serial: processesStarted.Add(1), software: s.nextSoftware.withDefaults(s.config)}
	p.startHeader = s.rng.Int64N(1e12) + p.serial
	if earliest := s.process.started.Add(3 * time.Second); p.started.Before(earliest) {
		p.started = earliest
	}
	for _, labels := range s.labelSets() {
		p.tallies = append(p.tallies, newTally(s.config.Engine, labels))
	}
	s.process = p
	s.logStart()
}

// labelSets returns the labels of each tally of a process.
func (s *Server) labelSets() []string {
	model := s.modelLabel()
	switch s.config.Engine {
	case VLLM, VLLMOpenMetrics:
		return []string{`engine="0",` + model}
	case VLLMDataParallel:
		return []string{`engine="0",` + model, `engine="1",` + model}
	case VLLMV0:
		return []string{model}
	case SGLang:
		return []string{`is_streaming="false",` + model, `is_streaming="true",` + model}
	default:
		return []string{""}
	}
}

func (s *Server) modelLabel() string {
	return `model_name="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(s.config.Model) + `"`
}

// Stop ends the process and cuts its streams.
func (s *Server) Stop() { s.locked(func() { s.process.stopped = true }) }

// Restart is Stop and then Start.
func (s *Server) Restart() { s.Start() }

// Stopped says whether no process runs.
func (s *Server) Stopped() (stopped bool) {
	s.locked(func() { stopped = s.process.stopped })
	return stopped
}

// SetLoading makes this process answer everything with 503 and serve nothing.
func (s *Server) SetLoading(loading bool) { s.locked(func() { s.process.loading = loading }) }

// SetAsleep puts a llama.cpp to sleep; other engines ignore it. /slots and any
// request wake it, and so may /metrics; see Config.WokenByMetrics.
func (s *Server) SetAsleep(asleep bool) {
	s.locked(func() { s.process.asleep = asleep && s.config.Engine.isLlama() })
}

// Asleep says whether the server still sleeps.
func (s *Server) Asleep() (asleep bool) {
	s.locked(func() { asleep = s.process.asleep })
	return asleep
}

// SetLoad sets the gauges, which Delays follows. kvCache is from 0 to 1.
func (s *Server) SetLoad(running, waiting int, kvCache float64) {
	s.locked(func() {
		s.process.running = running
		s.process.waiting = waiting
		s.process.kvCache = kvCache
	})
}

// SetSlowness multiplies all delays by factor, also after a restart.
func (s *Server) SetSlowness(factor float64) { s.locked(func() { s.slowness = factor }) }

// Serve counts a request, at once. A stopped or loading server drops it.
func (s *Server) Serve(r Request) { s.locked(func() { s.serve(&r) }) }

func (s *Server) serve(r *Request) {
	if s.process.stopped || s.process.loading {
		return
	}
	t := s.admit(r)
	t.begin(r)
	t.generate(r.Generation)
	t.end(r)
	s.logRequest(r)
}

// admit wakes the process and picks the tally that counts r.
func (s *Server) admit(r *Request) *tally {
	p := s.process
	p.asleep = false
	p.arrivals++
	switch {
	case s.config.Engine == VLLMDataParallel:
		return p.tallies[p.arrivals%len(p.tallies)]
	case s.config.Engine == SGLang && r.Streamed:
		return p.tallies[1]
	default:
		return p.tallies[0]
	}
}

// Counters returns the true counts of the latest process.
func (s *Server) Counters() (c Counters) {
	s.locked(func() { c = s.process.counters() })
	return c
}

func (p *process) counters() (sum Counters) {
	for _, t := range p.tallies {
		sum = sum.Plus(t.Counters)
	}
	return sum
}

// Shown returns what an exact recorder has counted, its opening balance
// included: the sum over all processes of the latest values that a whole, good
// /metrics body showed. On llama.cpp they have six digits and no requests.
func (s *Server) Shown() (c Counters) {
	s.locked(func() { c = s.shown() })
	return c
}

func (s *Server) shown() Counters {
	c := s.process.shown
	if s.config.Engine.isLlama() {
		c.Prompt += c.Cached
	}
	return s.shownEarlier.Plus(c)
}

// Delays are how long a request takes. Its first token comes after Queue and
// Prefill, and each later one after PerToken.
type Delays struct{ Queue, Prefill, PerToken time.Duration }

// Delays returns exactly what a chat request with that many uncached prompt
// tokens would meet now.
func (s *Server) Delays(promptTokens int64) (d Delays) {
	s.locked(func() { d = s.delays(promptTokens, 1) })
	return d
}

func (s *Server) delays(promptTokens int64, factor float64) Delays {
	p := s.process
	promptTokenMs := 0.12
	tokenMs := 18.0
	if s.config.Engine.isLlama() {
		promptTokenMs = 0.9
		tokenMs = 26
	}
	nanosPerMs := 1e6 * s.slowness * factor
	crowding := 1 + float64(p.running)/40 + p.kvCache/2
	return Delays{
		Queue:    time.Duration(nanosPerMs * 110 * float64(p.waiting)),
		Prefill:  time.Duration(nanosPerMs * crowding * (40 + promptTokenMs*float64(promptTokens))),
		PerToken: time.Duration(nanosPerMs * crowding * tokenMs),
	}
}
