package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/testutil/llamatest"
	"github.com/tokrec/tokrec/internal/testutil/vllmtest"
)

// A vLLM takes long to start, so each test here shares one among its parts.

// steady is a forward pass that is slow enough for a loaded machine to keep up with.
var steady = vllmtest.Behaviour{StepMs: 40}

// watchVLLM returns a sandbox that has recorded a server as brain, and clients that have sent it nothing yet.
func watchVLLM(t *testing.T, server *vllmtest.Server) (*sandbox, *clients) {
	s := newSandbox(t)
	s.run("record", "--strict", "--timeout", "2m", "brain="+server.URL)
	return s, &clients{t: t, url: server.URL}
}

func (s *sandbox) tickBrain(flags ...string) {
	s.t.Helper()
	s.run(append([]string{"record", "--strict", "--timeout", "2m", "brain"}, flags...)...)
}

// tickDuring ticks again and again until some work is done, and once more then.
func (s *sandbox) tickDuring(work func()) {
	s.t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for isDone := false; !isDone; s.tickBrain() {
		select {
		case <-done:
			isDone = true
		default:
		}
	}
}

// sharedPrompt returns a prompt that begins like the others.
func sharedPrompt(words, i int) string {
	return strings.Repeat("the value of ", words/3) + fmt.Sprint(i)
}

// wantExactThroughAKill serves a batch job and probes, kills the server, and serves a little more.
func wantExactThroughAKill(t *testing.T, server *vllmtest.Server) {
	s, c := watchVLLM(t, server)
	server.Set(vllmtest.Behaviour{StepMs: 5, TokenUs: 20})
	c.atOnce(2, func(i int) (string, int, int) { return sharedPrompt(60, i), 10, 0 })
	s.tickBrain("--probe")
	s.tickDuring(func() { c.atOnce(60, func(i int) (string, int, int) { return sharedPrompt(3000, i), 40, 0 }) })
	s.run("probe", "brain", "--runs", "2")
	server.Restart()
	server.Set(steady)
	c.atOnce(3, func(i int) (string, int, int) { return sharedPrompt(90, i), 10, 0 })
	s.tickBrain("--probe")
	s.tickBrain()
	if got := s.usage(); got != c.usage {
		t.Errorf("the usage is %+v, and the responses had %+v\n%s", got, c.usage, s.run("query", "events"))
	}
	usage := s.queryJSON("usage")
	if got := usage.Get("total.cached_tokens").Int(); got != c.cached || strings.Contains(usage.Get("notes").Raw, "cached tokens") {
		t.Errorf("the responses had %d cached tokens, but the report is %s", c.cached, usage)
	}
}

func TestVLLMWithOneAPIProcess(t *testing.T) {
	server := vllmtest.Start(t, "--enable-sleep-mode")
	server.Set(steady)
	runs, firstRun := watchVLLM(t, server)
	firstRun.atOnce(6, func(i int) (string, int, int) { return sharedPrompt(60, i), 60, 0 })
	runs.tickBrain()

	t.Run("totals equal the responses'", func(t *testing.T) { wantExactThroughAKill(t, server) })

	t.Run("cancelled streams change no speed or mean", func(t *testing.T) {
		s, c := watchVLLM(t, server)
		s.tickDuring(func() {
			c.atOnce(9, func(i int) (string, int, int) {
				if i%3 == 0 {
					return sharedPrompt(600, i), 1000, 100
				}
				return sharedPrompt(60, i), 60, 0
			})
		})
		wantWithin(t, "the decode speed", s.queryJSON("throughput").Get("total.decode_tokens_per_second").Float(), c.decodeSpeed(), 0.1)
		means := s.queryJSON("requests").Get("total")
		wantWithin(t, "the mean reply", means.Get("mean_generation_tokens").Float(), 60, 0)
		wantWithin(t, "the mean prompt", means.Get("mean_prompt_tokens").Float(), float64(c.usage.Prompt)/6, 0.001)

		runs.tickBrain()
		speeds := runs.queryJSON("runs").Get("rows.#.decode_tokens_per_second").Array()
		if len(speeds) != 2 {
			t.Fatalf("the runs' speeds are %v", speeds)
		}
		// Whatever else the machine does can slow one run, and the clients see that too.
		wantWithin(t, "the second run, in percent of the first,", 100*speeds[1].Float()/speeds[0].Float(), 100*c.decodeSpeed()/firstRun.decodeSpeed(), 0.1)
	})

	t.Run("a sleeping server is not probed", func(t *testing.T) {
		s, _ := watchVLLM(t, server)
		post(t, server.URL+"/sleep?level=1")
		defer post(t, server.URL+"/wake_up")
		s.tickBrain("--probe")
		if manual := s.try("probe", "brain"); manual.status == 0 || !strings.Contains(manual.stderr, "asleep") {
			t.Errorf("a manual probe gave %+v", manual)
		}
		if probes := s.queryJSON("probes").Get("rows"); len(probes.Array()) > 0 {
			t.Errorf("it was probed: %s", probes)
		}
	})

	t.Run("a long prefill is no hang, but a stop in it is", func(t *testing.T) {
		s, c := watchVLLM(t, server)
		// The prompt takes over ten steps, and the server is held during each tick.
		server.Set(vllmtest.Behaviour{StepMs: 500})
		inBackground(t, c, "Long "+sharedPrompt(30_000, 0))
		for range 4 {
			before := gauge(t, server, "kv_cache_usage_perc")
			llamatest.WaitUntil(t, "the prefill goes on", func() bool { return gauge(t, server, "kv_cache_usage_perc") > before })
			server.Set(vllmtest.Behaviour{Hang: true})
			s.tickEveryFiveMinutes(1, "2m")
			s.wantFindings("")
			server.Set(vllmtest.Behaviour{StepMs: 500})
		}
		server.Set(vllmtest.Behaviour{Hang: true})
		if got := s.usage(); got != (counts{}) {
			t.Fatalf("the prefill has ended: %+v", got)
		}
		s.wantIncidents("[]")

		llamatest.WaitUntil(t, "the hang is announced", func() bool { return strings.Contains(s.tickEveryFiveMinutes(1, "2m"), "1 running") })
		s.wantFindings("", "hung brain")
		s.wantIncidents(`["hung"]`)
	})

	t.Run("a dead engine fails the check", func(t *testing.T) {
		s, c := watchVLLM(t, server)
		server.Set(vllmtest.Behaviour{Die: true})
		if err := c.chat(t.Context(), "Hello", 10, 0); err == nil {
			t.Fatal("the engine answered")
		}
		wantMatches(t, s.tickEveryFiveMinutes(2, "2m"), `\Atokrec: warning: brain: a dead engine.*restart it\n\z`)
		s.wantFindings("", "hung brain")
	})
}

// inBackground sends a request for a long reply, which ends with the test.
func inBackground(t *testing.T, c *clients, prompt string) {
	go func() { _ = c.chat(t.Context(), prompt, 2000, 0) }()
}

// gauge returns the value of a gauge's first series.
func gauge(t *testing.T, server *vllmtest.Server, name string) float64 {
	t.Helper()
	response, err := http.Get(server.URL + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	found := regexp.MustCompile(`(?m)^vllm:` + name + `\S* (\S+)`).FindSubmatch(body)
	if found == nil {
		t.Fatalf("no %s in:\n%s", name, body)
	}
	value, _ := strconv.ParseFloat(string(found[1]), 64)
	return value
}

func post(t *testing.T, url string) {
	t.Helper()
	response, err := http.Post(url, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s answered %s", url, response.Status)
	}
}

func TestVLLMWithTwoAPIProcesses(t *testing.T) {
	server := vllmtest.Start(t, "--api-server-count", "2")
	wantExactThroughAKill(t, server)

	t.Run("its gauges prove no hang", func(t *testing.T) {
		s, c := watchVLLM(t, server)
		inBackground(t, c, "Hello")
		llamatest.WaitUntil(t, "the request runs", func() bool { return gauge(t, server, "num_requests_running") > 0 })
		server.Set(vllmtest.Behaviour{Hang: true})
		llamatest.WaitUntil(t, "status names --probe", func() bool {
			if warnings := s.tickEveryFiveMinutes(1, "2m"); warnings != "" {
				t.Fatal(warnings)
			}
			return strings.Contains(s.run("status"), "--probe")
		})
		s.wantFindings("")
		s.wantIncidents("[]")
	})
}

func TestVLLMThatIsShortOfKVSpace(t *testing.T) {
	server := vllmtest.Start(t, "--num-gpu-blocks-override", "64", "--max-model-len", "1000")
	server.Set(vllmtest.Behaviour{StepMs: 5})
	s, c := watchVLLM(t, server)
	s.tickDuring(func() {
		c.atOnce(6, func(i int) (string, int, int) { return sharedPrompt(300, i) + sharedPrompt(300, i), 150, 0 })
	})
	usage := s.queryJSON("usage")
	if got := usage.Get("total.cached_tokens").Int(); got > c.cached || !strings.Contains(usage.Get("notes").Raw, "cached tokens") {
		t.Errorf("the responses had %d cached tokens, but the report is %s", c.cached, usage)
	}
	if got := s.usage(); got != c.usage {
		t.Errorf("the usage is %+v, and the responses had %+v", got, c.usage)
	}

	// Once the shortage is over, none of its excess is left.
	before := usage.Get("total.cached_tokens").Int()
	c = &clients{t: t, url: server.URL}
	for i := range 2 {
		c.atOnce(1, func(int) (string, int, int) { return "Then " + sharedPrompt(300, i), 5, 0 })
	}
	s.tickBrain()
	if got := s.queryJSON("usage").Get("total.cached_tokens").Int() - before; got != c.cached || got == 0 {
		t.Errorf("the next interval has %d cached tokens, and its responses had %d", got, c.cached)
	}
}
