package calendar

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads a length of time such as 90m, 1h30m, 7d or 2w. A day is 24 hours.
func ParseDuration(text string) (time.Duration, error) {
	const day, longest = 24 * time.Hour, 200 * 365 * 24 * time.Hour
	invalid := fmt.Errorf("%q is not a length of time; write one like 30s, 90m, 1h30m, 7d or 2w", text)
	isNumber := func(r rune) bool { return r == '.' || '0' <= r && r <= '9' }
	var total time.Duration
	for rest := strings.TrimSpace(text); ; {
		unitOnward := strings.TrimLeftFunc(rest, isNumber)
		next := strings.TrimLeft(unitOnward, "smhdw")
		number, err := strconv.ParseFloat(rest[:len(rest)-len(unitOnward)], 64)
		var unit time.Duration
		switch unitOnward[:len(unitOnward)-len(next)] {
		case "ms":
			unit = time.Millisecond
		case "s":
			unit = time.Second
		case "m":
			unit = time.Minute
		case "h":
			unit = time.Hour
		case "d":
			unit = day
		case "w":
			unit = 7 * day
		}
		if err != nil || unit == 0 || number*float64(unit) > float64(longest-total) {
			return 0, invalid
		}
		total += time.Duration(number * float64(unit)).Round(time.Millisecond)
		if rest = next; rest == "" {
			return total, nil
		}
	}
}

// ParseTime reads a time in now's zone.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(text), " ")
	t, ok := parseTime(text, now)
	if !ok {
		return time.Time{}, fmt.Errorf("%q is not a time; write one like 24h, 7d, yesterday, "+
			"\"yesterday 22:00\", 2026-11-01, \"2026-11-01 08:00\" or 2026-11-01T08:00:00Z", text)
	}
	if year := t.In(now.Location()).Year(); year < 1800 || year > 9000 {
		return time.Time{}, fmt.Errorf("%q lies in the year %d; check its digits", text, year)
	}
	return t.Truncate(time.Millisecond).In(now.Location()), nil
}

func parseTime(text string, now time.Time) (time.Time, bool) {
	// A capital M may be meant for months, so it is not taken for minutes.
	if ago, err := ParseDuration(strings.TrimSuffix(strings.ToLower(text), " ago")); err == nil && !strings.Contains(text, "M") {
		return now.Add(-ago), true
	}
	if text = strings.ToUpper(text); text == "NOW" {
		return now, true
	}
	day, clock, _ := strings.Cut(text, " ")
	year, month, today := now.Date()
	switch day {
	case "TODAY":
		day = time.Date(year, month, today, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
	case "YESTERDAY":
		day = time.Date(year, month, today-1, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
	}
	if text = day; clock != "" {
		text += "T" + clock
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05"} {
		if wall, err := time.Parse(layout, text); err == nil {
			return Local(wall, now.Location()), true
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
