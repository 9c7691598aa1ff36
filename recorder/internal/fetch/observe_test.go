package fetch

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// watcher reads one address again and again, as ticks do, and notes what is asked of the server.
type watcher struct {
	t      *testing.T
	client *Client
	hints  observed.Hints

	mu      sync.Mutex
	handler http.Handler
	// failures gives the status with which a path is refused.
	failures map[string]int
	asked    []string
}

func watch(t *testing.T, handler http.Handler) *watcher {
	w := &watcher{t: t, handler: handler}
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	w.client = clientFor(t, server.URL, "")
	return w
}

func clientFor(t *testing.T, text, key string) *Client {
	t.Helper()
	address, err := endpoint.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	client, err := NewClient(address, key, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func (w *watcher) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = append(w.asked, r.URL.Path)
	if status := w.failures[r.URL.Path]; status != 0 {
		response.WriteHeader(status)
		return
	}
	w.handler.ServeHTTP(response, r)
}

// change replaces the server, and the paths that fail.
func (w *watcher) change(handler http.Handler, failures map[string]int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handler = handler
	w.failures = failures
}

// tick reads the server and checks the state, and the paths that were asked unless wantAsked is empty.
func (w *watcher) tick(wantState store.State, wantAsked string) observed.Answer {
	w.t.Helper()
	answer := w.client.Observe(w.t.Context(), w.hints)
	stored, _ := json.Marshal(answer.Hints)
	w.hints = observed.Hints{}
	if err := json.Unmarshal(stored, &w.hints); err != nil {
		w.t.Fatal(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	asked := strings.Join(w.asked, " ")
	w.asked = nil
	if answer.State != wantState || wantAsked != "" && asked != wantAsked {
		w.t.Fatalf("%s (%s) after asking %q; want %s after %q", answer.State, answer.Detail, asked, wantState, wantAsked)
	}
	return answer
}

// read is a tick that gives one reading.
func (w *watcher) read(wantAsked string) *observed.Reading {
	w.t.Helper()
	return w.tick(store.Up, wantAsked).Sources[0].Reading
}

// pages is a server with a fixed body for each path.
type pages map[string]string

func (p pages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if body, ok := p[r.URL.Path]; ok {
		_, _ = io.WriteString(w, body)
	} else {
		http.NotFound(w, r)
	}
}

func TestVersionIsAskedOnlyOfANewProcess(t *testing.T) {
	for engine, test := range map[sim.Engine]struct{ usual, further, modelFile string }{
		sim.VLLM:        {"/metrics /health", " /version /v1/models", "b-Q4_K_M.gguf"},
		sim.SGLang:      {"/metrics", " /server_info", "b-Q4_K_M.gguf"},
		sim.TGI:         {"/metrics /info", "", "model"},
		sim.LlamaCppOld: {"/props /metrics", "", "b-Q4_K_M.gguf"},
	} {
		t.Run(string(engine), func(t *testing.T) {
			server := sim.New(sim.Config{Engine: engine, Software: sim.Software{Version: "1"}})
			server.Serve(sim.Request{Prompt: 70, Generation: 7})
			w := watch(t, server)
			w.read("")
			if r := w.read(test.usual); r.Version != "1" || r.ModelFile != "model" {
				t.Errorf("the process runs %q with %q", r.Version, r.ModelFile)
			}
			server.SetSoftware(sim.Software{Version: "2", ModelFile: "b-Q4_K_M.gguf"})
			server.Restart()
			if r := w.read(test.usual + test.further); r.Version != "2" || r.ModelFile != test.modelFile {
				t.Errorf("the next process runs %q with %q", r.Version, r.ModelFile)
			}
		})
	}
}

func TestAVLLMWithNoStartTimeIsAskedForAPathThatItCounts(t *testing.T) {
	const tokens = `vllm:prompt_tokens_total{model_name="m"} 5` + "\n"
	const counted = `http_requests_total{handler="/v1/models",method="GET",status="2xx"} 2
http_requests_total{handler="/v1/chat/completions",method="POST",status="2xx"} 90
`
	w := watch(t, pages{"/metrics": tokens})
	w.read("/props /metrics /health /version /v1/models")
	w.read("/metrics /health /v1/models")
	w.change(pages{"/metrics": tokens + counted}, nil)
	if got := w.read("/metrics /health").OwnRequests; got != 2 {
		t.Errorf("the reading shows %d of tokrec's requests, want 2", got)
	}
}

func TestOnlyAFailingHealthShowsADeadEngine(t *testing.T) {
	server := sim.New(sim.Config{})
	w := watch(t, server)
	for status, want := range map[int]bool{0: false, 404: false, 401: false, 502: false, 500: true, 503: true} {
		w.change(server, map[string]int{"/health": status})
		if got := w.read("").EngineDead; got != want {
			t.Errorf("with /health at %d, EngineDead is %t", status, got)
		}
	}
}

func TestAVersionThatFailsIsAskedAgainAFewTimes(t *testing.T) {
	server := sim.New(sim.Config{Software: sim.Software{Version: "1"}})
	w := watch(t, server)
	w.change(server, map[string]int{"/version": http.StatusBadGateway})
	w.read("")
	for range versionRetries {
		w.read("/metrics /health /version /v1/models")
	}
	w.read("/metrics /health")

	server.Restart()
	w.read("")
	w.change(server, nil)
	if got := w.read("").Version; got != "1" {
		t.Errorf("the version is %q once it can be asked", got)
	}
}

func TestANameNeverComesFromAnotherEndpointForOneTick(t *testing.T) {
	const other = `{"data":[{"id":"another spelling"}]}`
	for path, server := range map[string]pages{
		"/info":  {"/metrics": "tgi_request_input_length_sum 5\n", "/info": `{"model_id":"m"}`, "/v1/models": other},
		"/props": {"/metrics": "llamacpp:prompt_tokens_total 5\n", "/props": `{"model_path":"C:\\models\\m"}`, "/v1/models": other},
	} {
		for _, status := range []int{http.StatusNotFound, http.StatusInternalServerError} {
			w := watch(t, server)
			before := w.read("").Name
			w.change(server, map[string]int{path: status})
			if during := w.read("").Name; before != "m" || during != "" {
				t.Errorf("the name was %q, and %q while %s gave %d", before, during, path, status)
			}
		}
		w := watch(t, server)
		w.change(server, map[string]int{path: http.StatusNotFound})
		if got := w.read("").Name; got != "another spelling" {
			t.Errorf("a server that never had %s is named %q", path, got)
		}
	}
}

func TestOnlyLlamaCppsOwnErrorIsLoading(t *testing.T) {
	for body, want := range map[string]store.State{
		`{"error":{"message":"Loading model","type":"unavailable_error","code":503}}`: store.Loading,
		`<html><img loading="lazy" src="down.png"></html>`:                            store.BadResponse,
		`{"error":{"message":"loading the upstream failed","type":"proxy_error"}}`:    store.BadResponse,
		`{"error":{"message":"no slot available","type":"unavailable_error"}}`:        store.BadResponse,
	} {
		watch(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, body, http.StatusServiceUnavailable)
		})).tick(want, "")
	}
}

func TestAServerWithNoTokenCountersNeedsAPerson(t *testing.T) {
	for _, body := range []string{
		`vllm:tool_call_parser_invocations_total{model_name="m"} 10`,
		`vllm:num_requests_running{server="s"} 0` + "\n" + `vllm:input_tokens_total{model="m",server="s"} 1000`,
	} {
		answer := watch(t, pages{"/metrics": body + "\n"}).tick(store.NoMetrics, "")
		if !answer.NeedsPerson || !strings.Contains(answer.Detail, "no token counters") {
			t.Errorf("%s gave %+v", body, answer.Status)
		}
	}
}

func TestMetricsInOtherPlaces(t *testing.T) {
	const body = `prompt_tokens_total{model_name="m"} 5` + "\n"
	w := watch(t, pages{"/v1/metrics": body})
	w.read("")
	w.read("/v1/metrics /health /v1/models")
	w.change(pages{"/metrics": body}, nil)
	w.read("/v1/metrics /metrics /health /v1/models")
	w.read("/metrics /health /v1/models")

	for page, query := range map[string]string{"/engine_metrics": "", "/federate": `?match[]={job="llm"}`} {
		w := watch(t, pages{page: body})
		w.client = clientFor(t, w.client.Address.String()+page+query, "")
		w.read(page)
	}
}

func TestAnEmptyFederationNamesItsMatch(t *testing.T) {
	w := watch(t, pages{"/federate": ""})
	w.client = clientFor(t, w.client.Address.String()+`/federate?match[]={job="none"}`, "")
	if detail := w.tick(store.NoMetrics, "/federate").Detail; !strings.Contains(detail, "match[]") {
		t.Error(detail)
	}
}

func TestEnginesWithNoMetricsAreRecognised(t *testing.T) {
	const version = `{"version":"7"}`
	swapModels := `{"running":[{"model":"b","state":"ready"},{"model":"c","state":"starting"},{"model":"a","state":"ready"}]}`
	for name, test := range map[string]struct {
		server     pages
		failures   map[string]int
		want, path string
	}{
		"Ollama": {
			server: pages{"/api/version": version, "/api/ps": `{"models":[{"name":"a:latest"}]}`},
			want:   "ollama 7 [a:latest] dormant=false", path: "/api/ps",
		},
		"Ollama with nothing loaded": {
			server: pages{"/api/version": version, "/api/ps": `{"models":[]}`},
			want:   "ollama 7 [] dormant=true", path: "/api/ps",
		},
		"llama-swap": {
			server: pages{"/api/version": version, "/running": swapModels, "/metrics": "llamaswap_cpu_util_percent 1\n"},
			want:   "llama-swap 7 [a b] dormant=false", path: "/running",
		},
		"llama-swap just after its start": {
			server: pages{"/api/version": version, "/running": `{"running":[]}`, "/metrics": ""},
			want:   "llama-swap 7 [] dormant=true", path: "/running",
		},
		"llama-swap with its monitor off": {
			server: pages{"/api/version": version, "/running": swapModels}, failures: map[string]int{"/metrics": http.StatusServiceUnavailable},
			want: "llama-swap 7 [a b] dormant=false", path: "/running",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := watch(t, test.server)
			w.change(test.server, test.failures)
			w.read("")
			r := w.read(test.path + " /api/version")
			var labels []string
			for _, model := range r.Models {
				labels = append(labels, model.Label)
			}
			if got := fmt.Sprintf("%s %s %s dormant=%t", r.Engine, r.Version, labels, r.Dormant); got != test.want || len(r.Counters) > 0 {
				t.Errorf("got %s with %d counters, want %s", got, len(r.Counters), test.want)
			}
			if w.client.IsReady(t.Context(), r.Engine, "a", false) == r.Dormant || w.client.IsReady(t.Context(), r.Engine, "c", false) {
				t.Error("a model that is loaded is not ready, or one that is not loaded is")
			}

			asleep := sim.New(sim.Config{Engine: sim.LlamaCppOld})
			asleep.SetAsleep(true)
			w.change(asleep, nil)
			w.tick(store.Asleep, "")
		})
	}
}

func TestNoDetailHoldsAnyPartOfTheKey(t *testing.T) {
	key := strings.Repeat("sk0123456789", 14)
	for name, handler := range map[string]http.Handler{
		"a malformed series": pages{"/metrics": "vllm:prompt_tokens_total{" + key + "} 1\n"},
		"a redirect":         http.RedirectHandler("http://"+key+".invalid/metrics", http.StatusFound),
	} {
		w := watch(t, handler)
		w.client = clientFor(t, w.client.Address.String(), key)
		if detail := w.tick(store.BadResponse, "").Detail; strings.Contains(detail, key[:12]) {
			t.Errorf("%s: %s", name, detail)
		}
	}
}

func TestAReplicaIsReachedAtItsIPUnderTheHostsName(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s %s", r.TLS.ServerName, r.Host)
	}))
	defer server.Close()
	listening := netip.MustParseAddrPort(server.Listener.Addr().String())
	name := server.Certificate().DNSNames[0]
	host := fmt.Sprintf("%s:%d", name, listening.Port())
	address, err := endpoint.Parse("dns+https://" + host)
	if err != nil {
		t.Fatal(err)
	}
	client, err := NewClient(address.AtIP(listening.Addr()), "", writeCA(t, server.Certificate()), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if got, err := client.getSmall(t.Context(), "/"); err != nil || string(got) != name+" "+host {
		t.Errorf("the server saw %q; %v", got, err)
	}
}

func writeCA(t *testing.T, certificate *x509.Certificate) string {
	path := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
