package engine

import (
	"testing"

	"github.com/tokrec/tokrec/store"
)

const tgiBody = `tgi_request_count 24
tgi_request_success 10
tgi_request_failure{err="validation"} 1
tgi_request_failure{err="overloaded"} 1
tgi_request_input_length_sum 500
tgi_request_generated_tokens_sum 300
tgi_queue_size 3
tgi_request_duration_bucket{le="0.00022500000000000002"} 0
tgi_request_duration_bucket{le="+Inf"} 10
tgi_request_duration_sum 12.5
tgi_request_duration_count 10
`

func TestTGICountsSuccessesAsRequests(t *testing.T) {
	expect(t, served(t, tgiBody), "target", figures{
		store.UncachedTokens: 500, store.CachedTokens: store.Unknown, store.GenerationTokens: 300,
		store.Requests: 10, store.Failed: 2, store.Waiting: 3, store.Running: store.Unknown,
	}, store.Histogram{Metric: store.EndToEnd, BoundsNs: []int64{225_000}, Counts: []int64{0, 10}, SumMs: 12500})
}
