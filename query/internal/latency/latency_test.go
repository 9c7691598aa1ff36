package latency

import (
	"slices"
	"testing"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

func TestLabelsAreInTheOrderInWhichTheyWereMade(t *testing.T) {
	probes := []*store.Probe{
		{AtMs: 1, Source: store.FromTick}, {AtMs: 4, Source: "after"}, {AtMs: 5, Source: "before"},
		{AtMs: 3, Source: store.FromManual}, {AtMs: 2, Source: "before"},
	}
	want := []string{"before", store.FromManual, "after", store.FromServer, store.FromTick}
	if got := Sources(probes); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRequestRecordsGivePrefillInPlaceOfTheFirstToken(t *testing.T) {
	interval := store.Interval{EndMs: 1000}
	interval.Add(store.GenerationTokens, 10)
	for _, metric := range []store.Metric{store.EndToEnd, store.PerOutputToken, store.Prefill} {
		interval.Histograms = append(interval.Histograms,
			store.Histogram{Metric: metric, BoundsNs: []int64{100e6, 200e6}, Counts: []int64{0, 2, 0}, SumMs: 300})
	}
	row := &aggregate.Row{Probes: []*store.Probe{{Source: store.FromTick, TTFTUs: 1, TPOTUs: -1, EndToEndUs: -1, MaxGapUs: -1}}}
	row.Add(&interval, timerange.Range{UntilMs: 2000}, tally.Options{})

	var got []string
	for _, stats := range All(row, []float64{50}) {
		got = append(got, stats.Source+" "+stats.Metric)
	}
	if want := []string{"server prefill", "server tpot", "server e2e", "tick ttft"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if first := FirstToken(row, []float64{50}); first.Metric != Prefill || *first.Percentiles[0].Ms != 150 {
		t.Errorf("the first token is %+v", first)
	}
}
