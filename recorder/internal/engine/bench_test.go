package engine

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/sim"
)

func fullSizeBody() string {
	recorder := httptest.NewRecorder()
	sim.New(sim.Config{FullSize: true}).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return recorder.Body.String()
}

func BenchmarkRead(b *testing.B) {
	var atLimit strings.Builder
	for i := range maxSeries {
		fmt.Fprintf(&atLimit, "vllm:prompt_tokens_total{model_name=\"m\",user=\"%0110d\"} 1\n", i)
	}
	for name, body := range map[string]string{"vLLM": fullSizeBody(), "at the limit": atLimit.String()} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				mustRead(b, body)
			}
		})
	}
}

func BenchmarkAnswer(b *testing.B) {
	sorted := withoutRepeats(samplesOf(b, fullSizeBody()))
	b.ReportAllocs()
	for b.Loop() {
		Answer(slices.Clone(sorted))
	}
}
