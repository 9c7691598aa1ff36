package page

import (
	"bufio"
	"fmt"
	"html"
	"math"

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

func classIf(holds bool, class markup) markup {
	if !holds {
		return ""
	}
	return ` class="` + class + `"`
}
