package llamatest

import (
	"net/http"
	"strings"
	"testing"
)

func TestRestartBeginsNewCounters(t *testing.T) {
	for name, o := range map[string]Options{
		"port":   {},
		"socket": {Socket: true},
		"key":    {Args: []string{"--api-key", "secret"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := Start(t, o)
			// A capital is one token, and the chat template adds 20.
			if got, want := s.Chat("ABCDE", 50), (Timings{PromptN: 25, PredictedN: 50}); got != want {
				t.Errorf("Chat = %+v, want %+v", got, want)
			}
			if got := s.Metric("tokens_predicted_total"); got != 50 {
				t.Errorf("the server counted %v tokens, want 50", got)
			}
			s.Restart()
			if got := s.Metric("tokens_predicted_total"); got != 0 {
				t.Errorf("the new server counted %v tokens, want 0", got)
			}
			s.Stop()
			if _, err := s.fetch(http.MethodGet, "/health", nil); err == nil {
				t.Error("the stopped server still answers")
			}
		})
	}
}

func TestRouterLoadsAModel(t *testing.T) {
	s := Start(t, Options{RouterModels: []string{"alpha", "beta"}})
	if got := s.ChatModel("beta", "A", 3).PredictedN; got != 3 {
		t.Errorf("generated %d tokens, want 3", got)
	}
}

func TestNoMetrics(t *testing.T) {
	_, err := Start(t, Options{NoMetrics: true}).fetch(http.MethodGet, "/metrics", nil)
	if err == nil || !strings.Contains(err.Error(), "501") {
		t.Errorf("/metrics gave %v, want status 501", err)
	}
}
