package gateway

import (
	"bytes"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tokrec/tokrec/store"
)

func TestAGatewaysLocalhostIsItsOwnHost(t *testing.T) {
	for _, c := range []struct{ gateway, server, want string }{
		{"localhost:4000", "localhost:8000", "localhost:8000"},
		{"proxy:443/llm", "localhost:8000/a", "proxy:8000/a"},
		{"[fd00::1]:4000", "localhost:8000", "[fd00::1]:8000"},
		{"proxy:4000", "vllm:8000", "vllm:8000"},
		{"/run/litellm.sock", "localhost:8000", "localhost:8000"},
		{"", "localhost:8000", "localhost:8000"},
	} {
		if got := seenFrom(c.gateway, c.server); got != c.want {
			t.Errorf("%s, seen from %s, is %s", c.server, c.gateway, got)
		}
	}
}

func FuzzReadLiteLLM(f *testing.F) {
	f.Add([]byte("process_start_time_seconds 1e9\nlitellm_deployment_state{api_base=\"http://a:1/v1\",model_id=\"a\"} 0\r\n" +
		"litellm_input_tokens_metric_total{model_id=\"a\",user=\"zoë\"} 5.0\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		shown, err := ReadLiteLLM(bytes.NewReader(body), true, "end_user")
		if err != nil {
			return
		}
		for _, c := range shown.Counters {
			if c.PromptTokens < 0 || c.GenerationTokens < 0 || !utf8.ValidString(c.User+c.Team+c.Model) {
				t.Errorf("read %+v", c)
			}
		}
	})
}

func FuzzReadRows(f *testing.F) {
	f.Add("time;user;model;prompt_tokens;generation_tokens\n2026-11-03 10:00+01:00;\"a;b\";m;1,0;2\n1793662200;c;m;0;0")
	f.Fuzz(func(t *testing.T, file string) {
		_ = readRows(strings.NewReader(file), time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC), func(w store.Weight) error {
			if w.User == "" || w.FromMs <= 0 || w.UntilMs <= w.FromMs || w.PromptTokens < 0 || w.GenerationTokens < 0 {
				t.Errorf("read %+v", w)
			}
			return nil
		})
	})
}
