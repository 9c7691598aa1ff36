package recorder_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
)

// identityKind is how a world's processes tell themselves apart.
type identityKind string

const (
	byStartTime identityKind = "start time"
	byHeader    identityKind = "header"
	noIdentity  identityKind = "none"
)

// worldKind says what can happen in a world.
type worldKind struct {
	identity identityKind
	// sticks makes balancers stay with one replica for up to half an hour, so that asking again cannot find them.
	sticks bool
	// hasCaches makes old answers come back, also when an address is asked again.
	hasCaches bool
	// readsFromStart has each process first read just after its start.
	readsFromStart bool
}

// world is servers to which everything happens that makes counting hard. It is
// the transport of a recorder, and knows the truth.
type world struct {
	mutex  sync.Mutex
	random *rand.Rand
	clock  *sim.Clock
	worldKind
	sites map[string]*site
	// processes are all that have ever run.
	processes []*process
}

// process counts one prompt token and one generated token for every two that it serves.
type process struct {
	number    int
	model     string
	startedAt time.Time
	// pairs is what the counters hold, and userPairs the part of it that is not probes'.
	pairs, userPairs int64
	// The same at the highest reading, and what was served before recording began.
	shownPairs, shownUserPairs, oldPairs int64
}

// site is what stands at one address: one process, a balancer, or a router that merges its workers' metrics.
type site struct {
	// random is the balancer's own, since sites are asked side by side.
	random    *rand.Rand
	processes []*process
	merges    bool
	// A balancer answers from processes[turn] for so many more ticks.
	turn, ticksLeft int
	takesTurns      bool
	// movesAtEachRequest makes it a balancer that does not stick.
	movesAtEachRequest bool
	// failure, unless nil, is the result of every request.
	failure error
	// answers are the latest ones. While stale is above 0, the one that long ago is given again.
	answers      []answer
	stale        int
	pairsPerTick int64
}

type answer struct{ header, body string }

// start makes a process that started so long ago, and has served so much.
func (w *world) start(model string, age time.Duration, oldPairs int64) *process {
	// No two start within the tolerance of a start time.
	number := len(w.processes) + 1
	p := &process{number: number, model: model, startedAt: w.clock.Now().Add(-age - time.Duration(number%40)*3*time.Second)}
	p.pairs, p.userPairs, p.oldPairs = oldPairs, oldPairs, oldPairs
	w.processes = append(w.processes, p)
	return p
}

func (w *world) RoundTrip(request *http.Request) (*http.Response, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	s := w.sites[request.URL.Host]
	if s.failure != nil {
		return nil, s.failure
	}
	if s.movesAtEachRequest && s.takesTurns {
		s.turn = (s.turn + 1) % len(s.processes)
	} else if s.movesAtEachRequest {
		s.turn = s.random.IntN(len(s.processes))
	}
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}}
	var body string
	switch {
	case request.URL.Path == "/metrics":
		a := w.answerOf(s)
		response.Header.Set("Process-Start-Time-Unix", a.header)
		body = a.body
	case request.Method == http.MethodPost:
		s.processes[s.turn].pairs += 16
		response.Header.Set("Content-Type", "text/event-stream")
		body = `data: {"choices":[{"delta":{"content":"a"},"finish_reason":"length"}],"usage":{"prompt_tokens":16,"completion_tokens":16}}` +
			"\n\ndata: [DONE]\n\n"
	default:
		response.StatusCode = http.StatusNotFound
	}
	response.Body = io.NopCloser(strings.NewReader(body))
	return response, nil
}

func (w *world) answerOf(s *site) answer {
	if s.stale > 0 && s.stale <= len(s.answers) {
		return s.answers[len(s.answers)-s.stale]
	}
	var a answer
	for i, p := range s.processes {
		if !s.merges && i != s.turn {
			continue
		}
		p.shownPairs, p.shownUserPairs = p.pairs, p.userPairs
		instance := ""
		if s.merges {
			instance = fmt.Sprintf(`instance="worker%d",`, i)
		}
		switch w.identity {
		case byStartTime:
			a.body += series("process_start_time_seconds", instance, float64(p.startedAt.Unix()))
		case byHeader:
			a.header = fmt.Sprint(p.number)
		}
		labels := instance + `model_name="` + p.model + `"`
		a.body += series("vllm:prompt_tokens_total", labels, float64(p.pairs)) + series("vllm:generation_tokens_total", labels, float64(p.pairs))
	}
	s.answers = append(s.answers[max(0, len(s.answers)-3):], a)
	return a
}

// serve gives each of a site's processes five minutes of traffic, and returns the tokens.
func (w *world) serve(s *site, factor int64) (tokens int64) {
	for _, p := range s.processes {
		pairs := (s.pairsPerTick/2 + w.random.Int64N(s.pairsPerTick)) * factor
		p.pairs += pairs
		p.userPairs += pairs
		tokens += 2 * pairs
	}
	return tokens
}

// balance lets a balancer move to another replica, as it does at least every half hour.
func (w *world) balance(s *site) {
	s.ticksLeft--
	if s.ticksLeft > 0 || len(s.processes) == 1 {
		return
	}
	steps := 1
	if !s.takesTurns {
		steps += w.random.IntN(len(s.processes) - 1)
	}
	s.turn = (s.turn + steps) % len(s.processes)
	s.ticksLeft = 1 + w.random.IntN(6)
}

// disturb lets five minutes pass at a site. readsFromStart has each new process
// answer the next tick, and so allows none while no tick is due.
func (w *world) disturb(s *site, readsFromStart, isDue bool) {
	w.balance(s)
	factor := int64(1)
	switch chance := w.random.IntN(100); {
	case chance < 4 && (isDue || !readsFromStart):
		at := w.random.IntN(len(s.processes))
		model := s.processes[at].model
		if w.random.IntN(4) == 0 {
			model = "other"
		}
		s.processes[at] = w.start(model, 0, 0)
		if readsFromStart {
			s.turn = at
			s.failure = nil
			s.stale = 0
		}
	case chance < 7:
		s.failure = []error{syscall.ECONNREFUSED, syscall.EHOSTUNREACH}[chance%2]
	case chance < 10 && w.hasCaches:
		s.stale = 1 + w.random.IntN(3)
	case chance == 10 || chance == 11:
		factor = 50
	case chance < 60:
		s.failure = nil
		s.stale = 0
	}
	w.serve(s, factor)
}

// shown returns the tokens that the readings have shown since recording began: all, and users' alone.
func (w *world) shown() (all, users int64) {
	for _, p := range w.processes {
		all += 2 * max(p.shownPairs-p.oldPairs, 0)
		users += 2 * max(p.shownUserPairs-p.oldPairs, 0)
	}
	return all, users
}
