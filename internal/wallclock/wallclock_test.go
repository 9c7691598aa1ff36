package wallclock

import (
	"testing"
	"time"
)

func TestHoursAndDaysTileAllTime(t *testing.T) {
	// These zones change at midnight, by half an hour, a minute after midnight, and never.
	for _, name := range []string{"America/Santiago", "Australia/Lord_Howe", "America/St_Johns", "Asia/Kathmandu"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		start := time.Date(2010, 1, 1, 0, 0, 0, 0, zone)
		for atMs := start.UnixMilli(); atMs < start.AddDate(1, 0, 0).UnixMilli(); {
			hour := Hour(atMs, zone)
			if hour.FromMs != atMs || hour.Ms() <= 0 || Hour(hour.UntilMs-1, zone) != hour || hour.Within(Day(atMs, zone)) != hour {
				t.Fatalf("%s: the hour from %v is %v", name, time.UnixMilli(atMs).In(zone), hour)
			}
			atMs = hour.UntilMs
		}
	}
}
