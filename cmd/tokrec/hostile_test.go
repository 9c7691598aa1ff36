package main

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
)

// hostileAnswer is a way to answer every request that must cost only its own target's reading.
type hostileAnswer struct {
	name    string
	handler http.HandlerFunc
	// outcome is a pattern for the rest of the target's line.
	timeout, outcome string
}

// writeUntilRefused writes numbered texts until the reader has gone.
func writeUntilRefused(w io.Writer, text func(n int) string) {
	for n := 0; ; n++ {
		if _, err := io.WriteString(w, text(n)); err != nil {
			return
		}
	}
}

func hostileAnswers() []hostileAnswer {
	comment := "# " + strings.Repeat("x", 4093) + "\n"
	labelled := func(count, padding int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for n := range count {
				if _, err := fmt.Fprintf(w, "vllm:prompt_tokens_total{model_name=\"m\",user=\"%0*d\"} 1\n", padding, n); err != nil {
					return
				}
			}
		}
	}
	return []hostileAnswer{
		{"endless", func(w http.ResponseWriter, _ *http.Request) {
			writeUntilRefused(w, func(int) string { return comment })
		}, "5m", "bad_response .* over 32 MiB"},
		{"gzip-bomb", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			zipper, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			writeUntilRefused(zipper, func(int) string { return comment })
		}, "5m", "bad_response .* over 32 MiB"},
		{"trickle", func(w http.ResponseWriter, r *http.Request) {
			for ; r.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
				_, _ = io.WriteString(w, "#")
				w.(http.Flusher).Flush()
			}
		}, "500ms", "timeout"},
		{"redirect-loop", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.Path, http.StatusFound)
		}, "5m", "bad_response .* in a circle"},
		{"many-labels", labelled(1_000_000, 8), "5m", "bad_response .* 100,000 series"},
		{"long-labels", labelled(1_000_000, 1000), "5m", "bad_response .* 16 MiB"},
		{"labels-just-within-the-limits", labelled(99_999, 110), "5m", "up"},
	}
}

// configureHostile writes a config with a hostile server and a healthy one, which it returns.
func (s *sandbox) configureHostile(answer hostileAnswer) *sim.Server {
	healthy := sim.New(sim.Config{})
	good := httptest.NewServer(healthy)
	bad := httptest.NewServer(answer.handler)
	s.t.Cleanup(good.Close)
	s.t.Cleanup(bad.Close)
	s.env = append(s.env, "TOKREC_CONFIG="+s.write("config.toml", fmt.Sprintf(
		"[[target]]\nname = 'bad'\nurl = '%s'\ntimeout = '%s'\n[[target]]\nname = 'good'\nurl = '%s'\ntimeout = '5m'\n",
		bad.URL, answer.timeout, good.URL)))
	return healthy
}

func TestAHostileAnswerIsOneTargetsFailure(t *testing.T) {
	for _, answer := range hostileAnswers() {
		t.Run(answer.name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			healthy := s.configureHostile(answer)
			s.run("record", "good")
			healthy.Serve(sim.Request{Prompt: 70, Generation: 7})
			if out := s.run("record"); !regexp.MustCompile(`^bad +` + answer.outcome).MatchString(out) {
				t.Errorf("want %q in\n%s", answer.outcome, out)
			}
			if got, want := s.usage(), (counts{70, 7, 1}); got != want {
				t.Errorf("the healthy server has %+v, want %+v", got, want)
			}
		})
	}
}
