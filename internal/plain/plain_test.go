package plain_test

import (
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

func TestSpellings(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{plain.Text("通义 \x1b[31mred\n\u202e\x7f\xff"), `通义 \x1b[31mred\n\u202e\x7f` + "\uFFFD"},
		{plain.Lines("a\tb\nc"), "a\\tb\nc"},
		{plain.Excerpt(" <html>\n  <body>\a"), `<html> <body>\a`},
		{plain.Int(-123456), "-123,456"},
		{plain.Grouped("1234567.8901"), "1,234,567.8901"},
		{plain.Count(1, "tick") + " " + plain.Count(1200, "tick"), "1 tick 1,200 ticks"},
		{plain.Duration(250 * time.Millisecond), "250ms"},
		{plain.Duration(59700 * time.Millisecond), "1m"},
		{plain.Duration(90*time.Minute + 10*time.Second), "1h30m"},
		{plain.Duration(72*time.Hour + time.Minute), "3d"},
		{plain.Bytes(6_940_000), "6.9 MB"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
