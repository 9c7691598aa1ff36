package recorder_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/llamatest"
	"github.com/tokrec/tokrec/internal/testutil/program"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// inTurn is an address whose answers to /metrics come from a list, round and round.
type inTurn struct {
	answers []string
	asked   int
}

func (b *inTurn) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := b.answers[b.asked%len(b.answers)]
	if r.URL.Path == "/metrics" {
		b.asked++
	}
	return (&cannedServer{answer}).RoundTrip(r)
}

func (b *inTurn) set(answers ...string) { *b = inTurn{answers: answers} }

func hasSeveralProcesses(o recorder.Outcome) bool {
	return slices.ContainsFunc(o.Problems, func(p problem.Problem) bool { return p.Kind == problem.SeveralProcesses })
}

func TestOnlyASurpriseIsAskedAgain(t *testing.T) {
	type tick struct {
		metrics  string
		requests int
	}
	for name, ticks := range map[string][]tick{
		"no identity": {{promptA(100), 16}, {promptA(100), 1}, {promptA(600), 16}, {promptA(1100), 1}, {promptA(1200), 1}, {promptA(5), 16}, {promptA(9), 1}},
		"a header":    {{llamaTokens("1", 100), 16}, {llamaTokens("1", 9e6), 1}, {llamaTokens("2", 5), 16}, {llamaTokens("2", 900), 1}},
		"start times": {{startedAt(-60) + promptA(100), 1}, {startedAt(-60) + promptA(9e6), 1}, {startedAt(12) + promptA(5), 1}},
	} {
		server := &inTurn{}
		ledger := newTestLedger(t, t.TempDir(), server)
		for i, tick := range ticks {
			server.set(tick.metrics)
			if outcome := ledger.tick(brainAt(":8000")); server.asked != tick.requests || hasSeveralProcesses(outcome) {
				t.Errorf("with %s, tick %d read the metrics %d times, want %d; %s", name, i, server.asked, tick.requests, warningsOf(outcome))
			}
		}
	}
}

func TestAskingAgainTakesTheMiddleAnswer(t *testing.T) {
	for name, test := range map[string]struct {
		answers []string
		want    int64
	}{
		"one old answer comes first": {append([]string{promptA(10)}, slices.Repeat([]string{promptA(1100)}, 15)...), 100},
		"a request fails":            {[]string{promptA(1100), promptA(1101), promptA(1102), refused, promptA(5)}, 101},
	} {
		server := &inTurn{answers: []string{promptA(1000)}}
		ledger := newTestLedger(t, t.TempDir(), server)
		ledger.tick(brainAt(":8000"))
		server.set(test.answers...)
		if outcome := ledger.tick(brainAt(":8000")); ledger.total().Prompt != test.want || outcome.Event != "" || len(outcome.Problems) > 0 {
			t.Errorf("when %s, %d tokens are counted, want %d; %+v", name, ledger.total().Prompt, test.want, outcome)
		}
	}
}

func TestABalancerIsFoundWhereverItIsListed(t *testing.T) {
	for name, target := range map[string]recorder.Target{
		"as the address": brainAt(":8000"), "in urls": brainWith(":8000"), "as the one address of a dns+ name": brainAt("dns+http://service:8000"),
	} {
		t.Run(name, func(t *testing.T) {
			server := &inTurn{answers: []string{promptA(19_000), promptA(11_000)}}
			c := newCluster(t)
			c.Transport = server
			c.dns["service"] = []string{"127.0.0.1"}
			for range 20 {
				// The idle workers come in another order at each tick.
				server.asked++
				if outcome := c.tick(target); !hasSeveralProcesses(outcome) {
					t.Fatalf("got %+v", outcome)
				}
			}
			if total := c.usage().Total; *total.PromptTokens != 0 || *total.Coverage != 0 {
				t.Errorf("%d tokens, with the coverage %v", *total.PromptTokens, *total.Coverage)
			}
		})
	}
}

func TestAnAddressThatBecomesABalancerKeepsWhatWasCounted(t *testing.T) {
	server := &inTurn{}
	ledger := newTestLedger(t, t.TempDir(), server)
	for tick := range 30 {
		served := float64(30_000 * tick)
		server.set(promptA(300e6 + served))
		if tick > 5 {
			server.set(promptA(500e6+served), promptA(300e6+served))
		}
		ledger.tick(brainAt(":8000"))
	}
	if got := ledger.total().Prompt; got != 150_000 || !ledger.hasEvent("brain", store.Switched) {
		t.Errorf("%d tokens, want 150,000 and a switched event", got)
	}
}

func TestAFailoverThatAskingCannotShowIsUnusualUntilItIsVoided(t *testing.T) {
	s := newScriptedTarget(t)
	s.read(promptA(1000), promptA(2000))
	since := s.clock.Now()
	s.read(promptA(500e6))
	until := s.clock.Now()
	s.read(promptA(500e6 + 1000))
	advice := fmt.Sprintf("db void --target brain --since %s --until %s", since.Format(time.RFC3339), until.Format(time.RFC3339))
	if s.wantPrompt(500e6); !strings.Contains(fmt.Sprint(s.usage().BillWarnings()), advice) {
		t.Errorf("the bill warns of %s", s.usage().BillWarnings())
	}
	_, err := s.Void(t.Context(), recorder.Repair{Target: "brain", Since: since, Until: until})
	s.must(err)
	if s.wantPrompt(2000); strings.Contains(fmt.Sprint(s.usage().BillWarnings()), "jumped") {
		t.Errorf("the bill still warns of %s", s.usage().BillWarnings())
	}
}

func TestEachAskingIsOnANewConnection(t *testing.T) {
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(sim.New(sim.Config{Engine: sim.SGLang}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	// On a loaded machine, the time for asking may end before all 16 answers.
	if outcome := newTestLedger(t, t.TempDir(), nil).tick(brainAt(server.URL)); outcome.State != store.Up || connections.Load() < 4 {
		t.Errorf("%d connections, and %+v", connections.Load(), outcome)
	}
}

// startNginx returns the address of a balancer that passes requests to the servers in turn.
func startNginx(t *testing.T, urls ...string) string {
	binary := program.Find(t, "nginx", "")
	folder := t.TempDir()
	address := fmt.Sprint("127.0.0.1:", llamatest.FreePort(t))
	var servers string
	for _, url := range urls {
		servers += "server " + strings.TrimPrefix(url, "http://") + "; "
	}
	config := `daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  upstream replicas { ` + servers + `}
  server { listen ` + address + `; location / { proxy_pass http://replicas; } }
}`
	path := filepath.Join(folder, "nginx.conf")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	process, err := program.Start(exec.Command(binary, "-p", folder, "-c", path, "-e", "stderr"), filepath.Join(folder, "log"), func() error {
		connection, err := net.Dial("tcp", address)
		if err == nil {
			connection.Close()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Stop)
	return address
}

// checkBehindNginx wants two servers found at the first tick, and never more counted than serve says that they have generated.
func checkBehindNginx(t *testing.T, urls [2]string, serve func(server, tokens int) int64) (counted int64) {
	ledger := newTestLedger(t, t.TempDir(), nil)
	target := brainAt(startNginx(t, urls[:]...))
	serve(0, 40)
	serve(1, 9)
	var served int64
	for tick := range 15 {
		if outcome := ledger.tick(target); !hasSeveralProcesses(outcome) {
			t.Fatalf("tick %d gave %+v", tick, outcome)
		}
		counted = ledger.total().Generation
		if counted > served {
			t.Fatalf("at tick %d, %d tokens are counted of %d", tick, counted, served)
		}
		served += serve(tick%2, 5+tick)
	}
	t.Logf("%d of %d tokens were counted", counted, served)
	return counted
}

func TestTwoLlamasBehindNginx(t *testing.T) {
	servers := [2]*llamatest.Server{llamatest.Start(t, llamatest.Options{}), llamatest.Start(t, llamatest.Options{})}
	counted := checkBehindNginx(t, [2]string{servers[0].URL, servers[1].URL}, func(server, tokens int) int64 {
		return servers[server].Chat("HELLO", tokens).PredictedN
	})
	if counted == 0 {
		t.Error("nothing was counted, although each process has an identity")
	}
}

func TestTwoServersWithNoIdentityBehindNginx(t *testing.T) {
	var servers [2]*sim.Server
	var urls [2]string
	for i := range servers {
		servers[i] = sim.New(sim.Config{Engine: sim.TGI})
		listener := httptest.NewServer(servers[i])
		t.Cleanup(listener.Close)
		urls[i] = listener.URL
	}
	checkBehindNginx(t, urls, func(server, tokens int) int64 {
		generate(int64(tokens), servers[server])
		return int64(tokens)
	})
}
