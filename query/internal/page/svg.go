package page

import (
	"fmt"
	"html"
	"html/template"
	"math"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
)

func escape(text string) template.HTML { return template.HTML(html.EscapeString(plain.Text(text))) }

// svg builds a drawing. A template would hide the geometry, which is most of it.
type svg struct{ out strings.Builder }

// printf escapes every value that is neither template.HTML nor a number, so text is
// safe in an element and in a quoted attribute. Fractions keep two decimals.
func (s *svg) printf(format string, values ...any) {
	for i, value := range values {
		switch value := value.(type) {
		case template.HTML, int:
		case float64:
			values[i] = math.Round(value*100) / 100
		default:
			values[i] = escape(fmt.Sprint(value))
		}
	}
	fmt.Fprintf(&s.out, format, values...)
}

func (s *svg) html() template.HTML { return template.HTML(s.out.String()) }
