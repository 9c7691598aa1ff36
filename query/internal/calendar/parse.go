package calendar

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/wallclock"
)

// ParseDuration reads a duration such as 90m, 1h30m, 7d or 2w. A day is 24 hours.
func ParseDuration(text string) (time.Duration, error) {
	const longest = 200 * 365 * 24 * time.Hour
	isNumber := func(r rune) bool { return r == '.' || '0' <= r && r <= '9' }
	var total time.Duration
	rest := strings.TrimSpace(text)
	for {
		afterNumber := strings.TrimLeftFunc(rest, isNumber)
		afterUnit := strings.TrimLeft(afterNumber, "smhdw")
		number, err := strconv.ParseFloat(strings.TrimSuffix(rest, afterNumber), 64)
		unit := unitNamed(strings.TrimSuffix(afterNumber, afterUnit))
		if err != nil || unit == 0 || number*float64(unit) > float64(longest-total) {
			return 0, fmt.Errorf("%q is not a duration; write one like 30s, 90m, 1h30m, 7d or 2w", text)
		}
		total += time.Duration(number * float64(unit)).Round(time.Millisecond)
		rest = afterUnit
		if rest == "" {
			return total, nil
		}
	}
}

// unitNamed returns 0 for a name that is no unit.
func unitNamed(name string) time.Duration {
	switch name {
	case "ms":
		return time.Millisecond
	case "s":
		return time.Second
	case "m":
		return time.Minute
	case "h":
		return time.Hour
	case "d":
		return 24 * time.Hour
	case "w":
		return 7 * 24 * time.Hour
	}
	return 0
}

// ParseTime reads a time in now's zone.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(text), " ")
	t, ok := parseTime(text, now)
	if !ok {
		return time.Time{}, fmt.Errorf("%q is not a time; write one like 24h, 7d, 3mo, 22:00, yesterday, "+
			"\"tuesday 22:00\", 2026-11-01, \"2026-11-01 08:00\" or 2026-11-01T08:00:00Z", text)
	}
	if year := t.In(now.Location()).Year(); year < 1800 || year > 9000 {
		return time.Time{}, fmt.Errorf("%q lies in the year %d; check its digits", text, year)
	}
	return t.Truncate(time.Millisecond).In(now.Location()), nil
}

func parseTime(text string, now time.Time) (time.Time, bool) {
	length := strings.TrimSuffix(strings.ToLower(text), " ago")
	if months, ok := parseMonths(length); ok {
		return monthsBefore(now, months), true
	}
	ago, err := ParseDuration(length)
	// A capital M may be meant for months, so it is not taken for minutes.
	if err == nil && !strings.Contains(text, "M") {
		return now.Add(-ago), true
	}
	text = strings.ToUpper(text)
	day, clock, _ := strings.Cut(text, " ")
	weekday, isWeekday := weekdayNamed(day)
	switch {
	case text == "NOW":
		return now, true
	case day == "TODAY":
		return parseDaysAgo(0, clock, now)
	case day == "YESTERDAY":
		return parseDaysAgo(1, clock, now)
	case isWeekday:
		return parseLatestPassed(int(now.Weekday()-weekday+7)%7, 7, clock, now)
	case !strings.Contains(text, "-"):
		// A time of day alone. Every date has a hyphen.
		t, ok := parseLatestPassed(0, 1, text, now)
		return t, ok && text != ""
	}
	return parseDate(day, clock, now.Location())
}

// parseMonths reads a whole number of months or years: 3mo, 1y.
func parseMonths(text string) (months int, ok bool) {
	unit := strings.TrimLeft(text, "0123456789")
	count, err := strconv.ParseUint(strings.TrimSuffix(text, unit), 10, 16)
	if unit == "y" {
		return 12 * int(count), err == nil
	}
	return int(count), err == nil && unit == "mo"
}

// monthsBefore returns the same day and time of day in an earlier month, or that month's last day if it is shorter.
func monthsBefore(t time.Time, months int) time.Time {
	year, month, day := t.Date()
	month -= time.Month(months)
	lastDay := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
	return wallclock.Local(time.Date(year, month, min(day, lastDay), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), time.UTC), t.Location())
}

// weekdayNamed reads a weekday's name in capitals, whole or as three letters.
func weekdayNamed(name string) (time.Weekday, bool) {
	for weekday := time.Sunday; weekday <= time.Saturday; weekday++ {
		whole := strings.ToUpper(weekday.String())
		if name == whole || name == whole[:3] {
			return weekday, true
		}
	}
	return 0, false
}

// parseLatestPassed reads a time of day that recurs every so many days, and
// last fell or falls daysAgo days before today. It returns the latest that is not after now.
func parseLatestPassed(daysAgo, everyDays int, clock string, now time.Time) (time.Time, bool) {
	t, ok := parseDaysAgo(daysAgo, clock, now)
	if t.After(now) {
		return parseDaysAgo(daysAgo+everyDays, clock, now)
	}
	return t, ok
}

func parseDaysAgo(days int, clock string, now time.Time) (time.Time, bool) {
	year, month, today := now.Date()
	date := time.Date(year, month, today-days, 0, 0, 0, 0, time.UTC)
	return parseDate(date.Format(time.DateOnly), clock, now.Location())
}

// parseDate reads a date and an optional time of day, which may also be joined to the date by a T.
func parseDate(date, clock string, zone *time.Location) (time.Time, bool) {
	text := date
	if clock != "" {
		text += "T" + clock
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05"} {
		if wall, err := time.Parse(layout, text); err == nil {
			return wallclock.Local(wall, zone), true
		}
	}
	return time.Time{}, false
}

// ParseMonth reads 2026-11, "this" or "last" in now's zone.
func ParseMonth(text string, now time.Time) (since, until time.Time, err error) {
	year, month, _ := now.Date()
	switch text {
	case "this":
	case "last":
		month--
	default:
		t, err := time.Parse("2006-01", text)
		if err != nil || t.Year() < 1800 || t.Year() > 9000 {
			return since, until, fmt.Errorf("%q is not a month; write one like 2026-11, this or last", text)
		}
		year, month, _ = t.Date()
	}
	return Midnight(year, month, 1, now.Location()), Midnight(year, month+1, 1, now.Location()), nil
}
