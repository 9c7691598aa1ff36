package render

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

// appendBare appends a known cell that is no text, as programs read it.
func appendBare(b []byte, kind Kind, cell Cell) []byte {
	switch kind {
	case Time:
		return cell.Time.AppendFormat(b, time.RFC3339Nano)
	case Bool:
		return strconv.AppendBool(b, cell.Int != 0)
	case Count:
		return strconv.AppendInt(b, cell.Int, 10)
	case Price, Money:
		return append(b, cell.Text...)
	}
	rounded := math.Round(cell.Float*1e6) / 1e6
	if kind == Share && cell.Float < 1 {
		rounded = min(rounded, 0.999999) // only what is whole may look it
	}
	return strconv.AppendFloat(b, rounded, 'f', -1, 64)
}

func hasName(c Column) bool { return c.Name != "" }

// CSV writes a header and the rows, by RFC 4180.
func CSV(w io.Writer, s *Sheet, style Style) error {
	out, columns := bufio.NewWriterSize(w, 64<<10), s.columnsWith(hasName)
	times := make([]timeText, len(columns))
	for row := -1; row < s.Rows; row++ {
		line := out.AvailableBuffer()
		for i, column := range columns {
			if i > 0 {
				line = append(line, ',')
			}
			if row < 0 {
				line = append(line, s.Columns[column].Name...)
			} else if kind, cell := s.Columns[column].Kind, s.Cell(row, column); cell.Known && kind <= Words {
				line = append(line, csvText(cell.Text, style)...)
			} else if cell.Known && kind == Time {
				line = append(line, times[i].of(cell)...)
			} else if cell.Known {
				line = appendBare(line, kind, cell)
			}
		}
		if _, err := out.Write(append(line, "\r\n"...)); err != nil {
			return err
		}
	}
	return out.Flush()
}

// timeText remembers a column's last time, which most rows repeat.
type timeText struct {
	time time.Time
	text []byte
}

func (t *timeText) of(cell Cell) []byte {
	if !cell.Time.Equal(t.time) || t.text == nil {
		t.time, t.text = cell.Time, appendBare(t.text[:0], Time, cell)
	}
	return t.text
}

func csvText(text string, style Style) string {
	if style.Terminal {
		text = plain.Text(text)
	}
	// A spreadsheet runs a cell that begins so, also after white space.
	if trimmed := strings.TrimLeft(text, " "); trimmed != "" && strings.IndexByte("=+-@\t\r\n", trimmed[0]) >= 0 {
		text = "'" + text
	}
	// Some spreadsheets also split at semicolons and tabs, and would run what follows one.
	if strings.ContainsAny(text, ",\"\r\n;\t") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

// JSON writes one object, with each row on a line of its own.
func JSON(w io.Writer, s *Sheet) error {
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprintf(out, "{\n  \"since\": %q,\n  \"until\": %q,\n  \"timezone\": %s,\n  \"rows\": ",
		s.Since.Format(time.RFC3339Nano), s.Until.Format(time.RFC3339Nano), appendJSONText(nil, s.Since.Location().String()))
	JSONRows(out, s)
	if s.HasTotal {
		columns := s.columnsWith(func(c Column) bool { return hasName(c) && !c.Key })
		_, _ = out.Write(appendJSONRow([]byte(",\n  \"total\": "), s, s.Rows, columns))
	}
	if s.Opening != nil {
		fmt.Fprint(out, ",\n  \"opening\": ")
		JSONRows(out, s.Opening)
	}
	fmt.Fprint(out, "\n}\n")
	return out.Flush()
}

// JSONRows writes the rows as a list that is a member of an object. Flush reports any error.
func JSONRows(out *bufio.Writer, s *Sheet) {
	if s.Rows == 0 {
		fmt.Fprint(out, "[]")
		return
	}
	columns, before := s.columnsWith(hasName), "[\n    "
	for row := range s.Rows {
		_, _ = out.Write(appendJSONRow(append(out.AvailableBuffer(), before...), s, row, columns))
		before = ",\n    "
	}
	fmt.Fprint(out, "\n  ]")
}

func appendJSONRow(b []byte, s *Sheet, row int, columns []int) []byte {
	before := `{"`
	for _, column := range columns {
		b = append(append(append(b, before...), s.Columns[column].Name...), `": `...)
		before = `, "`
		switch kind, cell := s.Columns[column].Kind, s.Cell(row, column); {
		case !cell.Known:
			b = append(b, "null"...)
		case kind == Words:
			b = append(b, '[')
			for i, word := range strings.Fields(cell.Text) {
				if i > 0 {
					b = append(b, ", "...)
				}
				b = appendJSONText(b, word)
			}
			b = append(b, ']')
		case kind < Words:
			b = appendJSONText(b, cell.Text)
		case kind == Time || kind == Price || kind == Money:
			b = append(appendBare(append(b, '"'), kind, cell), '"')
		default:
			b = appendBare(b, kind, cell)
		}
	}
	return append(b, '}')
}

// appendJSONText escapes all that a terminal would act on, which is more than JSON asks for.
func appendJSONText(b []byte, text string) []byte {
	b = append(b, '"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case plain.IsActive(r):
			b = fmt.Appendf(b, `\u%04x`, r)
		default:
			b = append(b, string(r)...)
		}
	}
	return append(b, '"')
}
