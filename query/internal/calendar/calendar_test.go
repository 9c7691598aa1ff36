package calendar

import (
	"errors"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
)

func zoneNamed(t testing.TB, name string) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func instant(t testing.TB, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestEdges(t *testing.T) {
	for _, test := range []struct {
		title, zone string
		unit        Unit
		// The first and last are the window.
		edges []string
	}{
		{"a day of 23 hours", "Europe/Berlin", Day, []string{
			"2026-03-28T12:00:00+01:00", "2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00", "2026-03-30T06:00:00+02:00",
		}},
		{"an hour twice", "Europe/Berlin", Hour, []string{
			"2026-10-25T01:30:00+02:00", "2026-10-25T02:00:00+02:00", "2026-10-25T02:00:00+01:00", "2026-10-25T03:00:00+01:00",
		}},
		{"midnight skipped", "America/Santiago", Day, []string{
			"2025-09-06T00:00:00-04:00", "2025-09-07T01:00:00-03:00", "2025-09-08T00:00:00-03:00",
		}},
		{"the hour before midnight twice", "America/Santiago", Day, []string{
			"2025-04-05T00:00:00-03:00", "2025-04-06T00:00:00-04:00", "2025-04-07T00:00:00-04:00",
		}},
		{"midnight twice", "America/Havana", Day, []string{
			"2025-11-01T00:00:00-04:00", "2025-11-02T00:00:00-04:00", "2025-11-03T00:00:00-05:00",
		}},
		{"a month whose first midnight is skipped", "America/Asuncion", Month, []string{
			"2023-09-15T00:00:00-04:00", "2023-10-01T01:00:00-03:00", "2023-11-01T00:00:00-03:00",
		}},
		{"a day skipped", "Pacific/Apia", Day, []string{
			"2011-12-29T00:00:00-10:00", "2011-12-31T00:00:00+14:00", "2012-01-01T00:00:00+14:00",
		}},
		{"hours at a quarter to", "Asia/Kathmandu", Hour, []string{
			"2026-11-01T05:45:00+05:45", "2026-11-01T06:00:00+05:45", "2026-11-01T07:00:00+05:45",
		}},
		{"half an hour forward", "Australia/Lord_Howe", Hour, []string{
			"2025-10-05T01:00:00+10:30", "2025-10-05T02:30:00+11:00", "2025-10-05T03:00:00+11:00", "2025-10-05T04:00:00+11:00",
		}},
		{"weeks from Monday, over the new year", "UTC", Week, []string{
			"2026-12-27T23:00:00Z", "2026-12-28T00:00:00Z", "2027-01-04T00:00:00Z", "2027-01-05T00:00:00Z",
		}},
		{"a leap February", "UTC", Month, []string{
			"2028-01-31T00:00:00Z", "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z", "2028-03-31T00:00:00Z",
		}},
	} {
		t.Run(test.title, func(t *testing.T) {
			p := Periods{
				SinceMs: instant(t, test.edges[0]).UnixMilli(), UntilMs: instant(t, test.edges[len(test.edges)-1]).UnixMilli(),
				Zone: zoneNamed(t, test.zone), Unit: test.unit,
			}
			edgesMs, err := p.EdgesMs(p.SinceMs, p.UntilMs, 100)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, ms := range edgesMs {
				got = append(got, time.UnixMilli(ms).In(p.Zone).Format(time.RFC3339))
			}
			if diff := cmp.Diff(test.edges, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestEdges_StepsCountFromSinceAndCoverOnlyTheHistory(t *testing.T) {
	p := Periods{SinceMs: 5, UntilMs: 1000, StepMs: 100}
	got, err := p.EdgesMs(250, 420, 100)
	if diff := cmp.Diff([]int64{205, 305, 405, 505}, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if _, err := p.EdgesMs(0, 1000, 9); !errors.Is(err, ErrTooMany) {
		t.Errorf("ten periods with a limit of nine: %v", err)
	}
}

func TestEdges_EachDayHoldsOneDate(t *testing.T) {
	var zones []*time.Location
	for _, name := range []string{
		"Europe/Berlin", "America/Santiago", "America/Havana", "America/Sao_Paulo", "Asia/Beirut", "Africa/Cairo",
		"Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Apia", "Pacific/Chatham",
	} {
		zones = append(zones, zoneNamed(t, name))
	}
	seeded.Check(t, func(t *rapid.T) {
		zone := zones[rapid.IntRange(0, len(zones)-1).Draw(t, "zone")]
		since := time.Date(rapid.IntRange(2005, 2035).Draw(t, "year"), 1, 1, 12, 0, 0, 0, zone)
		p := Periods{SinceMs: since.UnixMilli(), UntilMs: since.AddDate(1, 0, 0).UnixMilli(), Zone: zone, Unit: Day}
		edgesMs, err := p.EdgesMs(p.SinceMs, p.UntilMs, 400)
		if err != nil {
			t.Fatal(err)
		}
		date := func(ms int64) string { return time.UnixMilli(ms).In(zone).Format(time.DateOnly) }
		for i := 1; i < len(edgesMs)-1; i++ {
			if date(edgesMs[i]-1) >= date(edgesMs[i]) || date(edgesMs[i]) != date(edgesMs[i+1]-1) {
				t.Fatalf("a day runs from %v to %v", time.UnixMilli(edgesMs[i]).In(zone), time.UnixMilli(edgesMs[i+1]).In(zone))
			}
		}
	})
}

func TestIsRepeat(t *testing.T) {
	for text, want := range map[string]bool{
		"2026-10-25T02:00:00+02:00": false, "2026-10-25T02:00:00+01:00": true, "2026-10-25T02:59:59+01:00": true,
		"2026-10-25T03:00:00+01:00": false, "2026-03-29T03:00:00+02:00": false,
	} {
		if got := IsRepeat(instant(t, text).In(zoneNamed(t, "Europe/Berlin"))); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}
