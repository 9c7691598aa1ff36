package engine

import (
	"testing"

	"github.com/tokrec/tokrec/store"
)

const llamaBody = `llamacpp:prompt_tokens_total 1054
llamacpp:prompt_seconds_total 0.125
llamacpp:tokens_predicted_total 40
llamacpp:tokens_predicted_seconds_total 2
llamacpp:prompt_tokens_seconds inf
llamacpp:requests_processing 2
llamacpp:requests_deferred 1
`

func TestLlamaCppCountsComputedTokensAndNoRequests(t *testing.T) {
	want := figures{
		store.UncachedTokens: 1054, store.CachedTokens: store.Unknown, store.GenerationTokens: 40, store.Requests: store.Unknown,
		store.PrefillMs: 125, store.DecodeMs: 2000, store.Running: 2, store.Waiting: 1,
	}
	expect(t, served(t, llamaBody), "target", want)

	want[store.CachedTokens] = 525
	expect(t, served(t, llamaBody+"llamacpp:prompt_tokens_cached_total 525\n"), "target", want)
}

func TestOnlyAnOlderLlamaCppNeedsALog(t *testing.T) {
	for body, want := range map[string]bool{llamaBody: true, llamaBody + "llamacpp:prompt_tokens_cached_total 0\n": false, vllmBody: false} {
		if got := mustRead(t, body)[0].Reading.NeedsLog; got != want {
			t.Errorf("NeedsLog is %t for\n%s", got, body)
		}
	}
}

func TestRoundedStepsMakeNoTokenInexact(t *testing.T) {
	r := mustRead(t, llamaBody+"llamacpp:n_decode_total 1.23457e+06\n")[0].Reading
	if steps := total(r, store.ProgressSteps); steps != 1_234_570 || r.Rounded {
		t.Errorf("%d steps, and Rounded is %t", steps, r.Rounded)
	}
}
