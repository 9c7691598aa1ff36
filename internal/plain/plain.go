// Package plain makes text and numbers fit for a person to read in a terminal.
//
// Numbers are formatted here and not by go-humanize, which would replace some
// twenty lines but compiles a regular expression at start-up: v1.1.0 costs every
// tick 0.12 to 0.19 ms (GODEBUG=inittrace=1), beside about 3 ms for all other packages.
package plain

import (
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Text returns s with everything that a terminal would act on, such as
// newlines, escape sequences and direction overrides, spelled out as an escape.
func Text(s string) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	if !strings.ContainsFunc(s, IsActive) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if IsActive(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Lines is Text for a passage that keeps its line breaks.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Text(line)
	}
	return strings.Join(lines, "\n")
}

// IsActive reports whether a terminal would act on a character instead of showing it.
func IsActive(r rune) bool {
	if r < unicode.MaxASCII {
		return r < ' '
	}
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Excerpt returns the start of a server's or file's text, on one line, for quoting in a message.
func Excerpt(s string) string {
	const maxRunes = 160
	s = s[:min(len(s), 8*maxRunes)]
	runes := []rune(strings.Join(strings.Fields(s), " "))
	if len(runes) > maxRunes {
		return Text(string(runes[:maxRunes])) + "..."
	}
	return Text(string(runes))
}

// Int returns n with commas between the thousands.
func Int(n int64) string {
	return Grouped(strconv.FormatInt(n, 10))
}

// Grouped puts commas between the thousands of a decimal number.
func Grouped(number string) string {
	end := strings.IndexByte(number, '.')
	if end < 0 {
		end = len(number)
	}
	for i := end - 3; i > 0 && number[i-1] != '-'; i -= 3 {
		number = number[:i] + "," + number[i:]
	}
	return number
}

// Count returns n and a regular noun: "1 target", "1,200 targets".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Int(int64(n)) + " " + noun
}

// Duration returns d in at most two units: "250ms", "45s", "1h30m", "3d".
func Duration(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	units := []struct {
		length time.Duration
		suffix string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}}
	for i, major := range units[:len(units)-1] {
		minor := units[i+1]
		if d.Round(time.Second) >= major.length {
			rounded := d.Round(minor.length)
			text := strconv.Itoa(int(rounded/major.length)) + major.suffix
			if rest := rounded % major.length; rest > 0 {
				text += strconv.Itoa(int(rest/minor.length)) + minor.suffix
			}
			return text
		}
	}
	return d.Round(time.Second).String()
}

// Minutes is [Duration] without the seconds by which ticks miss their minute: "45s", "22m".
func Minutes(d time.Duration) string {
	if d > time.Minute {
		d = d.Round(time.Minute)
	}
	return Duration(d)
}

// Bytes returns a size in decimal units: "512 B", "6.9 MB".
func Bytes(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10) + " B"
	}
	size := float64(n) / 1000
	unit := 0
	for ; size >= 1000 && unit < 3; unit++ {
		size /= 1000
	}
	return strconv.FormatFloat(size, 'f', 1, 64) + " " + "kMGT"[unit:unit+1] + "B"
}

// Number returns a measured value with about three digits, or all that are before the point.
func Number(v float64) string {
	switch {
	case v == 0:
		return "0"
	case v < 0.005:
		return "<0.01"
	case v < 9.995:
		return strconv.FormatFloat(v, 'f', 2, 64)
	case v < 99.95:
		return strconv.FormatFloat(v, 'f', 1, 64)
	}
	return Grouped(strconv.FormatFloat(v, 'f', 0, 64))
}
