package recorder_test

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

func serveOnLoopback(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func expectState(t *testing.T, o recorder.Outcome, state store.State, advice string) {
	t.Helper()
	if o.State != state || !strings.Contains(o.Detail, advice) {
		t.Errorf("%s: %s; want %s, with %q", o.State, o.Detail, state, advice)
	}
}

func TestEachTroubleHasItsStateAndAdvice(t *testing.T) {
	for _, test := range []struct {
		name    string
		handler http.Handler
		state   store.State
		advice  string
	}{
		{"loading", answering(503, `{"error":{"message":"Loading model","type":"unavailable_error"}}`), store.Loading, "a later tick"},
		{"a proxy with nothing behind it", answering(503, "Service Unavailable"), store.BadResponse, "HTTP 503"},
		{"no --metrics", answering(501, `{"error":{"type":"not_supported_error"}}`), store.NoMetrics, "with --metrics"},
		{"no --enable-metrics", answering(404, `{"detail":"Not Found"}`), store.NoMetrics, "--enable-metrics"},
		{"another exporter", answering(200, "node_load1 0.5\n"), store.NoMetrics, "--disable-log-stats"},
		{"wants a key", answering(401, ""), store.Unauthorized, "set TOKREC_API_KEY"},
		{"a web page", answering(200, "<!doctype html>\n<p>Hello\n"), store.BadResponse, "a web page"},
		{"a web server", answering(404, "<h1>Not Found</h1>"), store.BadResponse, "a web server"},
		{"a redirect loop", http.RedirectHandler("/metrics", http.StatusFound), store.BadResponse, "in a circle"},
	} {
		t.Run(test.name, func(t *testing.T) {
			o := newTestLedger(t, t.TempDir(), nil).tick(recorder.Target{Address: serveOnLoopback(t, test.handler)})
			expectState(t, o, test.state, test.advice)
		})
	}
	t.Run("no socket", func(t *testing.T) {
		t.Chdir(t.TempDir())
		socket := filepath.Join(os.TempDir(), "tokrec-test-absent.sock") // short enough for a socket's name
		expectState(t, newTestLedger(t, ".", nil).tick(recorder.Target{Address: "unix://" + socket}), store.Down, "start the server")
	})
	t.Run("https to http", func(t *testing.T) {
		address := strings.Replace(serveOnLoopback(t, answering(200, "")), "http", "https", 1)
		expectState(t, newTestLedger(t, t.TempDir(), nil).tick(recorder.Target{Address: address}), store.Unreachable, "with http://")
	})
}

func TestAPrivateCA(t *testing.T) {
	server := httptest.NewUnstartedServer(sim.New(sim.Config{}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ledger := newTestLedger(t, t.TempDir(), nil)
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	expectState(t, ledger.tick(recorder.Target{Address: server.URL}), store.Unreachable, "set the target's ca_file")
	expectState(t, ledger.tick(recorder.Target{Address: server.URL, CAFile: caFile}), store.Unreachable, "cannot read ca_file")

	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(caFile, certificate, 0o600); err != nil {
		t.Fatal(err)
	}
	expectState(t, ledger.tick(recorder.Target{Address: server.URL, CAFile: caFile}), store.Up, "")
}

func TestAKeyIsUsedButNeitherStoredNorPassedOn(t *testing.T) {
	const key = "sk-test-0123456789"
	ledger := newTestLedger(t, t.TempDir(), nil)
	guarded := serveOnLoopback(t, sim.New(sim.Config{Engine: sim.LlamaCpp, APIKey: key}))
	expectState(t, ledger.tick(recorder.Target{Address: guarded, APIKey: "wrong"}), store.Unauthorized, "the key was refused")

	keyFile := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(keyFile, []byte("\uFEFF"+key+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	expectState(t, ledger.tick(recorder.Target{Address: guarded, APIKeyFile: keyFile}), store.Up, "")

	var reached atomic.Bool
	elsewhere := serveOnLoopback(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	redirecting := serveOnLoopback(t, http.RedirectHandler(elsewhere+"/metrics", http.StatusFound))
	expectState(t, ledger.tick(recorder.Target{Address: redirecting, APIKey: key}), store.BadResponse, "not followed")
	if reached.Load() {
		t.Error("a redirect to another server was followed")
	}

	echoing := serveOnLoopback(t, answering(200, "vllm:prompt_tokens_total{a="+key+"} 1\n"))
	expectState(t, ledger.tick(recorder.Target{Address: echoing, APIKey: key}), store.BadResponse, "")
	if file, err := os.ReadFile(ledger.DB.Path); err != nil || bytes.Contains(file, []byte(key)) {
		t.Errorf("the database holds the key, or cannot be read: %v", err)
	}
}

// The hung server comes first, and hangs until the other has been read.
func TestAHungServerDelaysNoOther(t *testing.T) {
	healthy := sim.New(sim.Config{})
	healthy.Serve(sim.Request{Prompt: 70, Generation: 7})
	read := make(chan struct{})
	markRead := sync.OnceFunc(func() { close(read) })
	var waitedInVain atomic.Bool
	ledger := newTestLedger(t, t.TempDir(), nil)
	o := ledger.tick(
		recorder.Target{Timeout: time.Minute, Address: serveOnLoopback(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			select {
			case <-read:
			case <-r.Context().Done():
				waitedInVain.Store(true)
			}
		}))},
		recorder.Target{Name: "mute", Timeout: 50 * time.Millisecond, Address: serveOnLoopback(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
		}))},
		recorder.Target{Name: "healthy", Address: serveOnLoopback(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			healthy.ServeHTTP(w, r)
			if r.URL.Path == "/metrics" {
				markRead()
			}
		}))})
	if waitedInVain.Load() || o.State == store.Timeout {
		t.Error("the healthy server was not read while the first one hung")
	}
	if got := ledger.opening("healthy").Prompt; got != 70 {
		t.Errorf("the healthy server's reading has %d prompt tokens, want 70", got)
	}
}

func TestMinIntervalSkipsTicksWithoutAGap(t *testing.T) {
	network := sim.Network{}
	ledger := newTestLedger(t, t.TempDir(), network)
	network["attic:8080"] = sim.New(sim.Config{Engine: sim.LlamaCppOld, Now: ledger.clock.Now})
	var pattern string
	for range 13 {
		if ledger.tick(recorder.Target{Address: "attic:8080", MinInterval: 30 * time.Minute}).Skipped {
			pattern += "."
		} else {
			pattern += "r"
		}
	}
	coverage := ledger.usage().Total.Coverage
	if pattern != "r.....r.....r" || *coverage != 1 {
		t.Errorf("ticks went %s with coverage %v; want a reading at every sixth, and 1", pattern, *coverage)
	}
}

// serveInTurn returns an address, and a function that changes what answers there.
func serveInTurn(t *testing.T) (address string, become func(http.Handler)) {
	var current atomic.Pointer[http.Handler]
	address = serveOnLoopback(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*current.Load()).ServeHTTP(w, r) }))
	return address, func(handler http.Handler) { current.Store(&handler) }
}

func TestAProxysErrorPageIsNotTheStartOfAServer(t *testing.T) {
	ledger := newTestLedger(t, t.TempDir(), nil)
	address, become := serveInTurn(t)
	become(answering(503, `<html><img loading="lazy" src="down.png"></html>`))
	expectState(t, ledger.tick(recorder.Target{Address: address}), store.BadResponse, "HTTP 503")
	become(answering(200, `sglang:prompt_tokens_total{model_name="m"} 9000000`+"\n"))
	ledger.tick(recorder.Target{Address: address})
	if usage, opening := ledger.total().Prompt, ledger.opening().Prompt; usage != 0 || opening != 9_000_000 {
		t.Errorf("usage is %d and the opening balance %d, want 0 and 9,000,000", usage, opening)
	}
}

func TestTGIKeepsItsNameWhileInfoFails(t *testing.T) {
	ledger := newTestLedger(t, t.TempDir(), nil)
	address, become := serveInTurn(t)
	for i, info := range []http.Handler{answering(200, `{"model_id":"org/m"}`), answering(500, ""), answering(200, `{"model_id":"org/m"}`)} {
		server := http.NewServeMux()
		server.Handle("/info", info)
		server.Handle("/v1/models", answering(200, `{"data":[{"id":"/data/m"}]}`))
		server.Handle("/metrics", answering(200, fmt.Sprintf("tgi_request_input_length_sum %d\n", 5000+100*i)))
		become(server)
		if o := ledger.tick(recorder.Target{Name: "tgi", Address: address}); fmt.Sprint(o.Models) != "[org/m]" {
			t.Errorf("tick %d has the models %s", i, o.Models)
		}
	}
	if usage := ledger.total().Prompt; usage != 200 || ledger.hasEvent("tgi", store.Restart) {
		t.Errorf("usage is %d, want 200 and no restart", usage)
	}
}

func TestANewerLlamaCppIsCountedInItsSleep(t *testing.T) {
	network := sim.Network{}
	ledger := newTestLedger(t, t.TempDir(), network)
	server := sim.New(sim.Config{Engine: sim.LlamaCpp, Now: ledger.clock.Now})
	network["attic:8080"] = server
	target := recorder.Target{Address: "attic:8080"}
	ledger.tick(target)
	server.Serve(sim.Request{Prompt: 70, Generation: 7})
	server.SetAsleep(true)
	target.Probe = true
	o := ledger.tick(target)
	if usage := ledger.total().Prompt; usage != 70 || o.Probe != nil || !server.Asleep() {
		t.Errorf("usage is %d, want 70; the probe is %v and the sleep %t", usage, o.Probe, server.Asleep())
	}
}
