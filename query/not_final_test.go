package query_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

func TestNotFinal_AdvisesRetiringOnlyWhatIsNotRead(t *testing.T) {
	s := newSite(t)
	whyNotFinal := func() string {
		now := time.UnixMilli(msAt("10:11"))
		report, err := query.Usage(t.Context(), s.db, query.Request{Now: now, Until: now.Add(time.Hour)})
		if err != nil {
			t.Fatal(err)
		}
		return report.WhyNotFinal()
	}
	history := []store.Interval{served("qwen", "10:00", "10:10", 1000)}
	s.plant(store.Target{Name: "brain", State: store.Up}, history)
	if got := whyNotFinal(); got == "" || strings.Contains(got, "retire") {
		t.Errorf("got %q", got)
	}
	s.plant(store.Target{Name: "attic", State: store.Down}, history)
	if got := whyNotFinal(); !strings.HasSuffix(got, "`tokrec db retire attic`") {
		t.Errorf("got %q", got)
	}
}
