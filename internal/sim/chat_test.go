package sim

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const chatPrompt = TemplateTokens + 3

// openChat asks for four tokens.
func openChat(t *testing.T, s *Server, stream bool) io.ReadCloser {
	t.Helper()
	body := fmt.Sprintf(`{"messages":[{"content":"one two three"}],"max_tokens":4,"stream":%t,"stream_options":{"include_usage":true}}`, stream)
	response, err := clientOf(s).Post("http://sim:1/v1/chat/completions", "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = response.Body.Close() })
	return response.Body
}

type reply struct {
	Choices []struct{ Delta struct{ Content string } }
	Usage   struct {
		Prompt     int64 `json:"prompt_tokens"`
		Generation int64 `json:"completion_tokens"`
	}
	Timings struct {
		Generation int64 `json:"predicted_n"`
	}
}

func TestStreamsAreTimedExactly(t *testing.T) {
	eachEngine(t, func(t *testing.T, e Engine, s *Server, clock *Clock) {
		idle := s.Delays(chatPrompt)
		s.SetLoad(20, 5, 0.8)
		d := s.Delays(chatPrompt)
		equal(t, "load slows", d.Queue > idle.Queue && d.Prefill > idle.Prefill && d.PerToken > idle.PerToken, true)
		var got []time.Duration
		var last reply
		for lines := bufio.NewScanner(openChat(t, s, true)); lines.Scan() && lines.Text() != "data: [DONE]"; {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				last = reply{}
				equal(t, "decoding", json.Unmarshal([]byte(data), &last), nil)
				if len(last.Choices) > 0 && last.Choices[0].Delta.Content != "" {
					got = append(got, clock.Now().Sub(monday()))
				}
			}
		}
		ttft := d.Queue + d.Prefill
		if want := []time.Duration{ttft, ttft + d.PerToken, ttft + 2*d.PerToken, ttft + 3*d.PerToken}; !slices.Equal(got, want) {
			t.Errorf("tokens came at %v, want %v", got, want)
		}
		equal(t, "Counters", s.Counters(), Counters{last.Usage.Prompt, 0, last.Usage.Generation, 1})
		equal(t, "timings", last.Timings.Generation == 4, e.isLlama())
	})
}

func TestUnstreamedChatFollowsSlowness(t *testing.T) {
	eachEngine(t, func(t *testing.T, _ Engine, s *Server, clock *Clock) {
		usual := s.Delays(chatPrompt)
		s.SetSlowness(2)
		var got reply
		equal(t, "decoding", json.NewDecoder(openChat(t, s, false)).Decode(&got), nil)
		equal(t, "time", clock.Now().Sub(monday()).Round(time.Microsecond), (2 * (usual.Prefill + 3*usual.PerToken)).Round(time.Microsecond))
		equal(t, "usage", [2]int64{got.Usage.Prompt, got.Usage.Generation}, [2]int64{chatPrompt, 4})
	})
}

func TestStreamsThatEndEarly(t *testing.T) {
	s := New(Config{})
	body := openChat(t, s, true)
	_, _ = body.Read(make([]byte, 1))
	equal(t, "Counters in mid-stream", s.Counters(), Counters{chatPrompt, 0, 1, 0})
	equal(t, "running in mid-stream", read(t, s).sum("vllm:num_requests_running"), 1)
	equal(t, "closing", body.Close(), nil)
	equal(t, "aborts", s.process.tallies[0].finished[FinishAbort], 1)
	equal(t, "running", read(t, s).sum("vllm:num_requests_running"), 0)

	body = openChat(t, s, true)
	s.Restart()
	_, err := io.ReadAll(body)
	equal(t, "error after a restart", err, io.ErrUnexpectedEOF)
	equal(t, "the new process's Counters", s.Counters(), Counters{})
}

func TestStoppedServersRefuse(t *testing.T) {
	listener, err := Listen(New(Config{}))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Stop()
	health := func(client *http.Client, url string) error {
		response, err := client.Get(url + "/health")
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	for url, client := range map[string]*http.Client{listener.URL: {}, "http://sim:1": clientOf(listener.Server)} {
		equal(t, "running", health(client, url), nil)
		listener.Stop()
		// Windows has another number for a real refusal.
		if err := health(client, url); err == nil || !errors.Is(err, syscall.ECONNREFUSED) && runtime.GOOS != "windows" {
			t.Errorf("%s when stopped: %v", url, err)
		}
		equal(t, "Start", listener.Start(), nil)
		equal(t, "started again", health(client, url), nil)
	}
}
