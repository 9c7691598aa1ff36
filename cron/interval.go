package cron

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

const day = 24 * time.Hour

// evenIntervals lists what cron can keep, shortest first. Its steps start
// again each hour and each day, so they must divide those.
func evenIntervals() []time.Duration {
	var intervals []time.Duration
	for _, minutes := range []time.Duration{1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30} {
		intervals = append(intervals, minutes*time.Minute)
	}
	for _, hours := range []time.Duration{1, 2, 3, 4, 6, 8, 12, 24} {
		intervals = append(intervals, hours*time.Hour)
	}
	return intervals
}

// timeFields returns the five fields of a crontab line for one of evenIntervals.
func timeFields(every time.Duration) string {
	switch {
	case every == time.Minute:
		return "* * * * *"
	case every < time.Hour:
		return fmt.Sprintf("*/%d * * * *", every/time.Minute)
	case every == time.Hour:
		return "0 * * * *"
	case every < day:
		return fmt.Sprintf("0 */%d * * *", every/time.Hour)
	}
	return "0 0 * * *"
}

func checkEven(every time.Duration) error {
	var nearest []string
	for _, even := range evenIntervals() {
		if even == every {
			return nil
		}
		name := plain.Duration(even)
		if even == day {
			name = "24h"
		}
		if even > every {
			nearest = append(nearest, name)
			break
		}
		nearest = []string{name}
	}
	advice := "use --every " + strings.Join(nearest, " or ")
	switch {
	case every <= 0:
		return fmt.Errorf("cannot run every %v: the interval must be above zero; %s", every, advice)
	case checkWholeSeconds(every) == nil:
		advice += ", or keep the interval with --systemd or `tokrec record --every`"
	default:
		advice += ", or keep the interval with `tokrec record --every`"
	}
	return fmt.Errorf("cron cannot run evenly every %s: it takes whole minutes that divide an hour, or hours that divide a day; %s",
		exactDuration(every), advice)
}

func checkWholeSeconds(every time.Duration) error {
	if every < time.Second || every%time.Second != 0 {
		return fmt.Errorf("cannot set a timer for every %s: it takes whole seconds, 1s at least; use --every %s",
			exactDuration(every), exactDuration(max(every.Round(time.Second), time.Second)))
	}
	return nil
}

// exactDuration is d.String without trailing zero units. Unlike plain.Duration, it never rounds.
func exactDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// parseTimeFields returns the interval of a crontab schedule, or zero if it has no even one.
func parseTimeFields(fields []string) time.Duration {
	switch strings.Join(fields, " ") {
	case "@hourly":
		return time.Hour
	case "@daily", "@midnight":
		return day
	}
	if len(fields) != 5 || strings.Join(fields[2:], " ") != "* * *" {
		return 0
	}
	minutes := parseStep(fields[0], 60)
	hours := parseStep(fields[1], 24)
	switch {
	case hours == 1:
		return time.Duration(minutes) * time.Minute
	case minutes == 60:
		return time.Duration(hours) * time.Hour
	}
	return 0
}

// parseStep returns the even distance between the values of a field that counts to cycle, or zero.
func parseStep(field string, cycle int) int {
	if field == "*" {
		return 1
	}
	if _, err := strconv.Atoi(field); err == nil {
		return cycle
	}
	span, stepText, _ := strings.Cut(field, "/")
	step, err := strconv.Atoi(stepText)
	if err != nil || step < 1 || cycle%step != 0 {
		return 0
	}
	firstText, lastText, _ := strings.Cut(span, "-")
	first, err := strconv.Atoi(firstText)
	if span == "*" || err == nil && first < step && lastText == strconv.Itoa(cycle-1) {
		return step
	}
	return 0
}

// parseTimeSpan reads systemd's usual spellings, such as "300" and "1h 30min", and gives zero for others.
func parseTimeSpan(span string) time.Duration {
	if seconds, err := strconv.Atoi(span); err == nil {
		return time.Duration(seconds) * time.Second
	}
	every, _ := time.ParseDuration(strings.NewReplacer(" ", "", "min", "m", "sec", "s").Replace(span))
	return every
}
