package recorder_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// cluster is a testLedger with simulated replicas, and a DNS that lists them.
// Their addresses are loopback ones, and no socket is opened.
type cluster struct {
	*testLedger
	network sim.Network
	// dns has the IP addresses of each name. dnsErr, if set, fails every lookup.
	dns    map[string][]string
	dnsErr error
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{network: sim.Network{}, dns: map[string][]string{}}
	c.testLedger = newTestLedger(t, t.TempDir(), c.network)
	c.LookupHost = func(_ context.Context, host string) ([]string, error) {
		if c.dnsErr == nil && len(c.dns[host]) == 0 {
			return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
		}
		return c.dns[host], c.dnsErr
	}
	return c
}

// start begins a process that listens at an IP address, on port 8000.
func (c *cluster) start(ip string, config sim.Config) *sim.Server {
	config.Now = c.clock.Now
	config.Sleep = c.clock.Advance
	c.network[ip+":8000"] = sim.New(config)
	return c.network[ip+":8000"]
}

// startListed starts idle replicas at 127.0.1.1 and up, and lists them as "qwen".
func (c *cluster) startListed(count int, config sim.Config) (servers []*sim.Server) {
	for i := range count {
		ip := fmt.Sprint("127.0.1.", i+1)
		config.Seed = uint64(i)
		servers = append(servers, c.start(ip, config))
		c.dns["qwen"] = append(c.dns["qwen"], ip)
	}
	return servers
}

func (c *cluster) wantGenerated(want int64) {
	c.t.Helper()
	if got := c.total().Generation; got != want {
		c.t.Fatalf("%d tokens were generated, want %d", got, want)
	}
}

func qwenByDNS() recorder.Target {
	return recorder.Target{Name: "qwen", Address: "dns+http://qwen:8000"}
}

func generate(tokens int64, servers ...*sim.Server) {
	for _, server := range servers {
		server.Serve(sim.Request{Prompt: 10 * tokens, Generation: tokens})
	}
}

func warningsOf(outcome recorder.Outcome) string { return fmt.Sprint(outcome.Problems) }

// Each day, each of four services replaces its pods in a rolling update. A pod
// is listed only once it has loaded, a tick after it started, and has served by
// its first reading. Addresses come from one pool, and so pass between services.
// The only ticks are those around the updates, so that the test takes seconds.
func TestAMonthOfShortLivedReplicasGivesFourFinalRows(t *testing.T) {
	const services, podsPerService, days, poolSize = 4, 10, 30, 100
	const updateDays = 24 // with the first pods, that makes 1,000
	c := newCluster(t)
	random := rand.New(rand.NewPCG(1, 2))
	pods := map[string][]*sim.Server{}
	startPods := func(service string) (ips []string) {
		for len(ips) < podsPerService {
			ip := fmt.Sprint("127.0.1.", 1+random.IntN(poolSize))
			if c.network[ip+":8000"] == nil {
				pods[service] = append(pods[service], c.start(ip, sim.Config{Model: service + "-model"}))
				ips = append(ips, ip)
			}
		}
		return ips
	}
	var targets []recorder.Target
	for i := range services {
		service := fmt.Sprint("service", i)
		targets = append(targets, recorder.Target{Name: service, Address: "dns+http://" + service + ":8000"})
		c.dns[service] = startPods(service)
	}
	serveAndTick := func() {
		for _, target := range targets {
			for _, ip := range c.dns[target.Name] {
				c.network[ip+":8000"].Serve(sim.Request{Prompt: 1000 + random.Int64N(9000), Cached: 500, Generation: 1 + random.Int64N(900)})
			}
		}
		if outcome := c.tick(targets...); len(outcome.Problems) > 0 || outcome.ReplicasUp != podsPerService {
			t.Fatalf("at %v: %+v", c.clock.Now(), outcome)
		}
	}
	c.tick(targets...)

	for range updateDays {
		c.clock.Advance(days * 24 * time.Hour / updateDays)
		loading := map[string][]string{}
		for _, target := range targets {
			loading[target.Name] = startPods(target.Name)
		}
		serveAndTick()
		const half = podsPerService / 2
		for range 2 {
			for service, listed := range c.dns {
				for _, ip := range listed[:half] {
					delete(c.network, ip+":8000")
				}
				c.dns[service] = slices.Concat(listed[half:], loading[service][:half])
				loading[service] = loading[service][half:]
			}
			serveAndTick()
		}
	}

	report, err := query.Usage(t.Context(), c.DB, query.Request{Now: c.clock.Now(), Until: c.clock.Now().Add(-time.Minute)})
	if err != nil || len(report.Rows) != services {
		t.Fatalf("got %+v, %v", report, err)
	}
	for _, row := range report.Rows {
		var shown sim.Counters
		for _, pod := range pods[row.Target] {
			shown = shown.Plus(pod.Shown())
		}
		if got := c.total(row.Target); got != shown || !row.Final || len(pods[row.Target]) != 1000/services {
			t.Errorf("%s has %+v, final: %v; its readings showed %+v", row.Target, got, row.Final, shown)
		}
	}
}

func TestAReplicaThatReturnsIsNotBilledAgain(t *testing.T) {
	for _, engine := range []sim.Engine{sim.VLLM, sim.LlamaCpp, sim.SGLang} {
		t.Run(string(engine), func(t *testing.T) {
			c := newCluster(t)
			servers := c.startListed(2, sim.Config{Engine: engine})
			generate(1, servers...)
			c.tick(qwenByDNS())
			generate(100, servers...)
			c.tick(qwenByDNS())

			both := c.dns["qwen"]
			for _, away := range [][]string{both[:1], nil} {
				c.dns["qwen"] = away
				c.tick(qwenByDNS())
				c.clock.Advance(10 * 24 * time.Hour)
				c.tick(qwenByDNS())
				generate(7, servers...)
				c.dns["qwen"] = both
				c.tick(qwenByDNS())
			}
			c.wantGenerated(228)
		})
	}
}

func TestATargetChangedFromURLToURLsAndBackIsNotBilledAgain(t *testing.T) {
	for _, engine := range []sim.Engine{sim.VLLM, sim.LlamaCpp, sim.SGLang} {
		t.Run(string(engine), func(t *testing.T) {
			c := newCluster(t)
			servers := c.startListed(2, sim.Config{Engine: engine})
			single := recorder.Target{Name: "qwen", Address: "127.0.1.1:8000"}
			listed := recorder.Target{Name: "qwen", Replicas: []string{"http://127.0.1.1:8000/v1"}}
			generate(5000, servers[0])
			c.tick(single)
			for _, target := range []recorder.Target{single, listed, single, listed} {
				generate(100, servers[0])
				c.tick(target)
			}
			c.wantGenerated(400)
		})
	}
}

func TestTheLastListIsUsedWhileNoneCanBeMade(t *testing.T) {
	c := newCluster(t)
	servers := c.startListed(2, sim.Config{})
	path := filepath.Join(t.TempDir(), "qwen.json")
	const whole = `[{"targets": ["127.0.1.1:8000", "127.0.1.2:8000"]}]`
	write := func(content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	byFile := recorder.Target{Name: "qwen", FileSD: path}

	write(whole[:20])
	outcomes, err := c.Record(t.Context(), byFile)
	if err != nil || !strings.Contains(fmt.Sprint(outcomes[0].Err), "qwen.json is half-written") {
		t.Fatalf("with no last list: %+v, %v", outcomes, err)
	}
	write(whole)
	c.tick(byFile)

	write(whole[:20])
	generate(100, servers...)
	wantTicks(t, "half-written", c.newWarnings(3, byFile, "new ones are not read: "+path+" is half-written"), 1)
	c.wantGenerated(200)
	if problems := c.lastingProblems("qwen"); !slices.Contains(problems, problem.StaleList) {
		t.Errorf("the problems are %+v", problems)
	}

	c.tick(qwenByDNS())
	if problems := c.lastingProblems("qwen"); slices.Contains(problems, problem.StaleList) {
		t.Errorf("with a new list, the problems are %+v", problems)
	}
	c.dnsErr = &net.DNSError{Err: "server misbehaving", Name: "qwen"}
	generate(100, servers...)
	wantTicks(t, "DNS fails", c.newWarnings(3, qwenByDNS(), "new ones are not read: lookup qwen: server misbehaving"), 1)
	c.wantGenerated(400)
}

func TestAHungReplicaIsNamedWhileAnotherWorks(t *testing.T) {
	c := newCluster(t)
	servers := c.startListed(2, sim.Config{})
	servers[1].SetLoad(2, 31, 0.9)
	var warnings string
	for range 3 {
		generate(100, servers[0])
		warnings = warningsOf(c.tick(qwenByDNS()))
	}
	if !strings.Contains(warnings, "127.0.1.2:8000 has 2 running and 31 waiting, with no progress for 10 minutes;") {
		t.Errorf("the warnings are %s", warnings)
	}
	generate(1, servers[1])
	if warnings := c.tick(qwenByDNS()).Problems; len(warnings) > 0 {
		t.Errorf("after progress, the warnings are %s", warnings)
	}
}

func TestAnEmptyListIsDown(t *testing.T) {
	c := newCluster(t)
	if outcome := c.tick(qwenByDNS()); outcome.State != store.Down || !strings.Contains(outcome.Detail, "DNS has no address for qwen") {
		t.Errorf("got %+v", outcome)
	}
	// Pods that start after that are counted from zero.
	c.clock.Advance(time.Minute)
	generate(100, c.startListed(2, sim.Config{})...)
	c.tick(qwenByDNS())
	c.wantGenerated(200)
}

func TestRequestsToAReplicaCarryTheServicesName(t *testing.T) {
	simulated := sim.New(sim.Config{})
	var seen []string
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen = append(seen, r.TLS.ServerName+" "+r.Host)
		if r.URL.Path == "/metrics" && r.URL.RawQuery == "" {
			http.Redirect(w, r, "https://"+r.Host+"/metrics?again", http.StatusTemporaryRedirect)
			return
		}
		simulated.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // the last handshake is meant to fail
	server.StartTLS()
	defer server.Close()
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	ip, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	ledger := newTestLedger(t, t.TempDir(), nil)
	ledger.LookupHost = func(context.Context, string) ([]string, error) { return []string{ip}, nil }

	// The test server's certificate is for example.com, which is never looked up.
	outcome := ledger.tick(recorder.Target{Address: "dns+https://example.com:" + port, CAFile: caFile})
	if want := []string{"example.com example.com:" + port}; outcome.ReplicasUp != 1 || !slices.Equal(slices.Compact(seen), want) {
		t.Errorf("the server saw %q, and the outcome is %+v", seen, outcome)
	}
	if outcome := ledger.tick(recorder.Target{Name: outcome.Target, Address: "dns+https://other.invalid:" + port, CAFile: caFile}); outcome.State != store.Unreachable {
		t.Errorf("a certificate for another name gave %+v", outcome)
	}
}

func TestAServerIsNotCountedTwiceInSilence(t *testing.T) {
	c := newCluster(t)
	c.startListed(3, sim.Config{})
	alone := recorder.Target{Name: "alone", Address: "127.0.1.2:8000"}
	if _, err := c.Record(t.Context(), alone, recorder.Target{Name: "qwen", Replicas: []string{"127.0.1.1:8000", "http://127.0.1.2:8000/"}}); !errors.Is(err, recorder.ErrBadTarget) {
		t.Errorf("an address that is written twice gave %v", err)
	}

	c.tick(qwenByDNS())
	if got := warningsOf(c.tick(alone)); !strings.Contains(got, "the target qwen already reads its server") {
		t.Errorf("the address was warned of %s", got)
	}
	generate(100, c.network["127.0.1.2:8000"])
	c.tick(alone, qwenByDNS())
	c.wantGenerated(100)
	// A replica's address does not stand for its target, whose other replicas would seem to have left.
	if outcome := c.tick(recorder.Target{Address: "127.0.1.3:8000"}); outcome.Target != "127.0.1.3:8000" {
		t.Errorf("a replica's address was recorded as %s", outcome.Target)
	}
}

func TestReplicasThatCannotBeRecorded(t *testing.T) {
	for want, target := range map[string]recorder.Target{
		"only one of":        {Name: "a", Address: ":1", FileSD: "a.json"},
		"needs a name":       {Replicas: []string{":1"}},
		"cannot be combined": {Address: "dns+http://qwen:1", Log: "a.log"},
		"not in urls":        {Name: "a", Replicas: []string{"dns+http://qwen:1"}},
		"given twice":        {Name: "a", Replicas: []string{":1", "127.0.0.1:1"}},
		"not YAML":           {Name: "a", FileSD: "a.yml"},
		"syntax error":       {Name: "a", FileSD: "a[.json"},
	} {
		if _, err := newCluster(t).Record(t.Context(), target); !errors.Is(err, recorder.ErrBadTarget) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", target, err, want)
		}
	}
}

func TestTheOutcomeGroupsReplicas(t *testing.T) {
	c := newCluster(t)
	servers := c.startListed(200, sim.Config{Model: "m"})
	c.tick(qwenByDNS())
	c.clock.Advance(time.Minute)
	for _, server := range servers[:30] {
		server.Restart()
	}
	generate(1, servers...)
	for _, server := range servers[190:] {
		server.Stop()
	}
	c.start("127.0.1.200", sim.Config{Engine: sim.LlamaCpp, APIKey: "secret"})

	outcome := c.tick(qwenByDNS())
	counts := map[string]int{}
	for _, group := range outcome.Groups {
		counts[string(group.State)+" "+string(group.Event)] = group.Count
	}
	want := map[string]int{"up ": 160, "up restart": 30, "down ": 9, "unauthorized ": 1}
	if !maps.Equal(counts, want) || outcome.Replicas != 200 || outcome.ReplicasUp != 190 || outcome.GenerationTokens != 190 || len(outcome.Models) != 1 {
		t.Errorf("got %+v", outcome)
	}
	if got := warningsOf(outcome); !strings.Contains(got, "unauthorized at 127.0.1.200:8000: the server wants a key") {
		t.Errorf("warned %s", got)
	}
}

func TestATickProbesOneReplicaInTurn(t *testing.T) {
	c := newCluster(t)
	servers := c.startListed(4, sim.Config{})
	servers[2].Stop()
	target := qwenByDNS()
	target.Probe = true
	var requests [][]int64
	for range 4 {
		c.tick(target)
		requests = append(requests, []int64{servers[0].Counters().Requests, servers[1].Counters().Requests, servers[3].Counters().Requests})
	}
	if got, _ := json.Marshal(requests); string(got) != "[[1,0,0],[1,1,0],[1,1,1],[2,1,1]]" {
		t.Errorf("the replicas' requests went %s", got)
	}
	generate(100, servers...)
	c.tick(qwenByDNS())
	c.wantGenerated(300)
}

func TestAProbeSessionKeepsToOneReplica(t *testing.T) {
	c := newCluster(t)
	servers := c.startListed(3, sim.Config{})
	servers[0].Stop()
	c.tick(qwenByDNS())
	generate(100, servers...)
	c.clock.Advance(time.Minute)
	if err := c.WaitHealthy(t.Context(), qwenByDNS()); err != nil {
		t.Fatal(err)
	}

	options := recorder.ProbeOptions{Runs: 3, MaxTokens: 8, PromptWords: 20, OnRun: func(recorder.ProbeRun) { servers[0].Start() }}
	runs, err := c.Probe(t.Context(), qwenByDNS(), options)
	if err != nil || len(runs) != 3 || runs[2].Replica != "127.0.1.2:8000" || servers[1].Counters().Requests != 4 {
		t.Fatalf("got %+v, %v", runs, err)
	}
	c.tick(qwenByDNS())
	c.wantGenerated(200)

	c.dns["qwen"] = nil
	if _, err := c.Probe(t.Context(), qwenByDNS(), options); err == nil || !strings.Contains(err.Error(), "DNS has no address") {
		t.Errorf("an empty list gave %v", err)
	}
}
