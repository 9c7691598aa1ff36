package jsonl

import (
	"errors"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/store"
)

// asNumber returns a JSON number, or the one that a string holds.
func asNumber(value gjson.Result) (gjson.Result, bool) {
	if value.Type == gjson.String {
		if text := strings.TrimSpace(value.Str); gjson.Valid(text) {
			value = gjson.Parse(text)
		}
	}
	return value, value.Type == gjson.Number
}

// splitDigits returns a number's digits before and after its point. Counts and
// times are read from these, because a float64 would round both.
func splitDigits(number gjson.Result) (whole, fraction string) {
	text := number.Raw
	if strings.IndexByte(text, 'e') >= 0 || strings.IndexByte(text, 'E') >= 0 {
		if exact, ok := new(big.Rat).SetString(text); ok {
			decimals, _ := exact.FloatPrec()
			text = exact.FloatString(decimals)
		}
	}
	whole, fraction, _ = strings.Cut(text, ".")
	return whole, fraction
}

func parseCount(value gjson.Result) (int64, error) {
	const maxCount = 1 << 53
	number, ok := asNumber(value)
	switch {
	case !ok:
		return 0, errors.New("not a plain number; write digits with no separators or units, or null if it is unknown")
	case number.Num < 0:
		return 0, errors.New("a count cannot be negative; write null if it is unknown")
	case number.Num > maxCount:
		return 0, errTooLarge
	}
	whole, fraction := splitDigits(number)
	count, err := strconv.ParseInt(whole, 10, 64)
	switch {
	case count > maxCount:
		return 0, errTooLarge
	case err != nil || strings.TrimRight(fraction, "0") != "":
		return 0, errors.New("not a whole number; write the counter as the server gave it, with no separators")
	case value.Type == gjson.String && count > 0 && count < 1000 && strings.HasSuffix(number.Raw, ".000"):
		return 0, errors.New("the point could mark thousands or decimals; write digits only")
	}
	return count, nil
}

var errTooLarge = errors.New("above 2^53, which no counter reaches; write null if it is unknown")

// The years 2001 to 2199. So narrow a range leaves a number only one possible unit.
const earliestMicros, latestMicros = 978307200e6, 7258118400e6

// parseTimeMs rounds to microseconds first, as programs do when they turn a
// float into a date, so that both spellings of a time give the same millisecond.
func parseTimeMs(value gjson.Result) (int64, error) {
	var micros int64
	if number, ok := asNumber(value); ok {
		micros = unixMicros(number)
	} else {
		t, err := parseDate(strings.TrimSpace(value.String()))
		if err != nil {
			return 0, err
		}
		micros = t.Round(time.Microsecond).UnixMicro()
	}
	if micros < earliestMicros || micros >= latestMicros {
		return 0, errors.New("not a time between the years 2001 and 2199; give Unix seconds, milliseconds or RFC 3339")
	}
	return (micros + 500) / 1000, nil
}

// parseStartTimeMs takes 0 as unknown, since that is what scripts write for a metric that is missing.
func parseStartTimeMs(value gjson.Result) (int64, error) {
	if number, ok := asNumber(value); ok && number.Num == 0 {
		return store.Unknown, nil
	}
	return parseTimeMs(value)
}

// unixMicros reads seconds, milliseconds, microseconds or nanoseconds. It
// returns 0 for a number that is too small or too large to be any of them.
func unixMicros(number gjson.Result) int64 {
	if number.Num < earliestMicros/1e6 || number.Num > latestMicros*1e3 {
		return 0
	}
	whole, fraction := splitDigits(number)
	// Seconds have 9 or 10 digits, and each smaller unit has three more.
	secondsDigits := 9 + len(whole)%3
	const decimalsKept = 7
	digits := whole + fraction[:min(len(fraction), decimalsKept)] + "0000000"
	tenths, _ := strconv.ParseInt(digits[:secondsDigits+decimalsKept], 10, 64)
	return (tenths + 5) / 10
}

// parseDate reads RFC 3339 and the similar forms that date(1) and databases print.
func parseDate(text string) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, clock := range [...]string{"T15:04:05", "T15:04", ""} {
		for _, zone := range [...]string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC"} {
			if t, err := time.Parse(time.DateOnly+clock+zone, text); err == nil && clock != "" {
				return t, nil
			}
		}
		if _, err := time.Parse(time.DateOnly+clock, text); err == nil {
			return time.Time{}, errors.New("the time has no zone; write it like 2026-11-01T08:00:00Z or 2026-11-01T08:00:00+01:00")
		}
	}
	return time.Time{}, errors.New("not a time; give Unix seconds, milliseconds or RFC 3339, like 2026-11-01T08:00:00Z")
}
