package query_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

func TestStatus_NamesAReplicaThatComesAndGoesWhileThatStopsABill(t *testing.T) {
	const hourMs = 3_600_000
	for name, c := range map[string]struct {
		outages, daysSince int64
		want               string
	}{
		"often":          {outages: 20, want: "its replica gpu2 has not been read for 4h of the last day"},
		"a few times":    {outages: 10},
		"but not lately": {outages: 20, daysSince: 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			interval := served("qwen", "10:00", "10:50", 0)
			interval.EndMs = interval.StartMs + (6*c.outages+24*c.daysSince)*hourMs
			var events []store.Event
			for i := range c.outages {
				fromMs := interval.StartMs + 6*i*hourMs
				events = append(events, store.Event{Kind: store.Uncovered, FromMs: fromMs, UntilMs: fromMs + hourMs, Source: "gpu2", Sources: 2})
			}
			s.plant(store.Target{Name: "pool", State: store.Up, Models: []string{"qwen"}}, []store.Interval{interval}, events...)
			all, err := query.Status(t.Context(), s.db, time.UnixMilli(interval.EndMs))
			if err != nil {
				t.Fatal(err)
			}
			got := strings.Join(problem.Lines(all[0].Lasting), "\n")
			if !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("got %q", got)
			}
		})
	}
}
