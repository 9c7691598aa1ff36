package calendar

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

// berlinNoon is on a Monday, the day after the clocks went back.
func berlinNoon(t testing.TB) time.Time {
	return instant(t, "2026-10-26T12:00:00+01:00").In(zoneNamed(t, "Europe/Berlin"))
}

func spellings() map[string]string {
	return map[string]string{
		"now":                         "2026-10-26T12:00:00+01:00",
		"90m":                         "2026-10-26T10:30:00+01:00",
		"1h30m":                       "2026-10-26T10:30:00+01:00",
		"1.5H ago":                    "2026-10-26T10:30:00+01:00",
		"7d":                          "2026-10-19T13:00:00+02:00",
		"2w":                          "2026-10-12T13:00:00+02:00",
		"3mo":                         "2026-07-26T12:00:00+02:00",
		"1Y ago":                      "2025-10-26T12:00:00+01:00",
		"today":                       "2026-10-26T00:00:00+01:00",
		"Yesterday":                   "2026-10-25T00:00:00+02:00",
		" yesterday   22:00 ":         "2026-10-25T22:00:00+01:00",
		"today 8:05":                  "2026-10-26T08:05:00+01:00",
		"12:00":                       "2026-10-26T12:00:00+01:00",
		"22:00":                       "2026-10-25T22:00:00+01:00",
		"8:05:30":                     "2026-10-26T08:05:30+01:00",
		"monday":                      "2026-10-26T00:00:00+01:00",
		"Monday 22:00":                "2026-10-19T22:00:00+02:00",
		"tuesday":                     "2026-10-20T00:00:00+02:00",
		"SUN 22:00":                   "2026-10-25T22:00:00+01:00",
		"2026-11-01":                  "2026-11-01T00:00:00+01:00",
		"2026-11-01 08:00":            "2026-11-01T08:00:00+01:00",
		"2026-11-01T08:00:30":         "2026-11-01T08:00:30+01:00",
		"2026-11-01t08:00:00z":        "2026-11-01T09:00:00+01:00",
		"2026-11-01 08:00+05:45":      "2026-11-01T03:15:00+01:00",
		"2026-11-01T08:00:00.123456Z": "2026-11-01T09:00:00.123+01:00",
		"2026-10-25 02:30":            "2026-10-25T02:30:00+02:00", // the first of two
		"2026-03-29 02:30":            "2026-03-29T03:00:00+02:00", // skipped
	}
}

func TestParseTime(t *testing.T) {
	for text, want := range spellings() {
		if got, err := ParseTime(text, berlinNoon(t)); err != nil || got.Format(time.RFC3339Nano) != want {
			t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestParseTime_AMonthBeforeThe31stEndsTheShorterMonth(t *testing.T) {
	got, err := ParseTime("1mo", instant(t, "2026-03-31T08:00:00Z"))
	if want := instant(t, "2026-02-28T08:00:00Z"); err != nil || !got.Equal(want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestParseTime_RefusesWithTheText(t *testing.T) {
	for _, text := range []string{
		"", "24", "-1h", "1M", "mo", "1.5y", "99999y", "h", "1e9h", "99999999w", "1..2h", "tomorrow", "today 25:00", "25:00", "tuesday 22", "tues",
		"2026-02-30", "2026-11", "01/11/2026", "0026-11-01", "9999-01-01",
	} {
		if got, err := ParseTime(text, berlinNoon(t)); err == nil || !strings.Contains(err.Error(), strconv.Quote(text)) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestParseMonth(t *testing.T) {
	lastOfJanuary := instant(t, "2027-01-31T23:30:00+01:00").In(zoneNamed(t, "Europe/Berlin"))
	for text, want := range map[string]string{
		"this":    "2027-01-01T00:00:00+01:00 2027-02-01T00:00:00+01:00",
		"last":    "2026-12-01T00:00:00+01:00 2027-01-01T00:00:00+01:00",
		"2026-10": "2026-10-01T00:00:00+02:00 2026-11-01T00:00:00+01:00",
	} {
		since, until, err := ParseMonth(text, lastOfJanuary)
		if got := since.Format(time.RFC3339) + " " + until.Format(time.RFC3339); err != nil || got != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "next", "2026-13", "2026-11-01", "11", "0026-11"} {
		if _, _, err := ParseMonth(text, lastOfJanuary); err == nil {
			t.Errorf("%q was taken for a month", text)
		}
	}
}

// FuzzParseTime holds that a time which is accepted is in whole milliseconds and reads back as itself.
func FuzzParseTime(f *testing.F) {
	for text := range spellings() {
		f.Add(text)
	}
	f.Add("2026-11")
	f.Add("9000-12-31T23:59:59-23:00")
	now := berlinNoon(f)
	f.Fuzz(func(t *testing.T, text string) {
		if length, err := ParseDuration(text); err == nil && (length < 0 || length%time.Millisecond != 0) {
			t.Errorf("the length is %v", length)
		}
		if since, until, err := ParseMonth(text, now); err == nil && (since.Day() != 1 || until.Day() != 1 || !since.Before(until)) {
			t.Errorf("the month runs from %v to %v", since, until)
		}
		got, err := ParseTime(text, now)
		if err != nil {
			return
		}
		again, err := ParseTime(got.UTC().Format(time.RFC3339Nano), now)
		if err != nil || !again.Equal(got) || got.Location() != now.Location() || got.Nanosecond()%1e6 != 0 {
			t.Errorf("%v reads back as %v, %v", got, again, err)
		}
	})
}
