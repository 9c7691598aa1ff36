package page

import (
	"bufio"
	"fmt"
	"html"
	"math"
	"regexp"
	"sync"

	"github.com/tokrec/tokrec/internal/plain"
)

// markup is HTML that is written as it is. Only constants and escape make it.
type markup string

func escape(text string) markup { return markup(html.EscapeString(plain.Text(text))) }

// writer writes the page by hand. With html/template in its place the stripped binary
// was 463 kB (3%) larger. Its first error comes back from out.Flush.
type writer struct{ out *bufio.Writer }

// printf escapes every value that is neither markup nor a number, so text is
// safe in an element and in a quoted attribute. Fractions keep two decimals.
func (w writer) printf(format string, values ...any) {
	for i, value := range values {
		switch value := value.(type) {
		case markup, int:
		case float64:
			values[i] = math.Round(value*100) / 100
		default:
			values[i] = escape(fmt.Sprint(value))
		}
	}
	fmt.Fprintf(w.out, format, values...)
}

// datePattern matches the dates that a page has, with their weekdays and times: "Mon 2026-11-02 08:00", "2–8 November 2026".
var datePattern = sync.OnceValue(func() *regexp.Regexp {
	const month = `(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*`
	const date = `\d{4}-\d\d-\d\d|(\d\d?–)?\d\d? ` + month + `( \d{4})?|` + month + ` \d{4}`
	return regexp.MustCompile(`\b((Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]* )?(` + date + `)(,? (at )?\d\d:\d\d)?\b`)
})

// prose is escape for the text of an HTML element. It keeps each date on one line.
func prose(text string) markup {
	return markup(datePattern().ReplaceAllString(string(escape(text)), `<span class="date">$0</span>`))
}

func classIf(holds bool, class markup) markup {
	if !holds {
		return ""
	}
	return ` class="` + class + `"`
}
