package htmlreport

import (
	"testing"
	"time"

	"github.com/tokrec/tokrec/query/internal/notes"
)

func TestResolutionOfCharts(t *testing.T) {
	const minute, day = time.Minute, 24 * time.Hour
	for _, c := range []struct {
		length, betweenReadings time.Duration
		want                    string
	}{
		{0, 0, "minute"},
		{time.Hour, 15 * time.Second, "minute"},
		{time.Hour, 5 * minute, "5 minutes"},
		{day, 5 * minute, "15 minutes"},
		{day, 10 * minute, "30 minutes"},
		{7 * day, 5 * minute, "hour"},
		{14 * day, 5 * minute, "3 hours"},
		{31 * day, 5 * minute, "day"},
		{365 * day, 5 * minute, "week"},
		{3650 * day, 5 * minute, "month"},
	} {
		if got := resolutionFor(c.length, c.betweenReadings, false).name; got != c.want {
			t.Errorf("%s read every %s is drawn by %s, want %s", c.length, c.betweenReadings, got, c.want)
		}
	}
}

func TestDaysInThePageTitle(t *testing.T) {
	for _, c := range []struct{ since, until, want string }{
		{"2026-11-02 00:00", "2026-11-03 00:00", "2 November 2026"},
		{"2026-11-02 09:00", "2026-11-03 09:00", "2–3 November 2026"},
		{"2026-11-01 00:00", "2026-12-01 00:00", "November 2026"},
		{"2026-11-01 00:01", "2026-12-01 00:00", "1–30 November 2026"},
		{"2026-10-01 00:00", "2026-12-01 00:00", "1 October – 30 November 2026"},
		{"2025-11-02 00:00", "2026-11-03 00:00", "2 November 2025 – 2 November 2026"},
	} {
		since, _ := time.Parse(notes.MinuteLayout, c.since)
		until, _ := time.Parse(notes.MinuteLayout, c.until)
		if got := describeDays(since, until); got != c.want {
			t.Errorf("%s to %s is %q, want %q", c.since, c.until, got, c.want)
		}
	}
}
