package render

import (
	"bufio"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

// Dialect is a variant of CSV. The zero value is RFC 4180 with RFC 3339 times.
type Dialect struct {
	// ForSpreadsheet adds a byte-order mark, and writes times as a wall clock shows them.
	ForSpreadsheet bool
	// DecimalComma writes 0,5 for 0.5, and so parts cells with semicolons.
	DecimalComma bool
}

// CSV writes a header and the rows.
func CSV(w io.Writer, s *Sheet, style Style) error {
	out := bufio.NewWriterSize(w, 64<<10)
	separator := ","
	if style.Dialect.DecimalComma {
		separator = ";"
	}
	if style.Dialect.ForSpreadsheet {
		_, _ = out.WriteString("\uFEFF") // the writer keeps its first error, and Flush returns it
	}
	columns := s.columnsWith(hasName)
	cells := make([]string, len(columns))
	writeCells := func() error {
		_, err := out.WriteString(strings.Join(cells, separator) + "\r\n")
		return err
	}
	for i, column := range columns {
		cells[i] = s.Columns[column].Name
		if parent := s.Columns[column].Parent; parent != "" {
			cells[i] = parent + "_" + cells[i]
		}
	}
	if err := writeCells(); err != nil {
		return err
	}
	err := s.eachRow(func(batch *Sheet, row int) error {
		for i, column := range columns {
			cells[i] = csvCell(s.Columns[column].Kind, batch.Cell(row, column), style)
		}
		return writeCells()
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

func hasName(c Column) bool { return c.Name != "" }

func csvCell(kind Kind, cell Cell, style Style) string {
	switch {
	case !cell.Known:
		return ""
	case kind.isText() && style.Terminal:
		return csvText(plain.Text(cell.Text))
	case kind.isText():
		return csvText(cell.Text)
	case kind == Time && style.Dialect.ForSpreadsheet:
		return cell.Time.Format(time.DateTime)
	case kind.IsNumber() && style.Dialect.DecimalComma:
		return strings.Replace(forPrograms(kind, cell), ".", ",", 1)
	}
	return forPrograms(kind, cell)
}

// csvText keeps a text from being run as a formula, and quotes it if need be.
//
// encoding/csv cannot do the quoting. It leaves semicolons and tabs unquoted, at which
// some spreadsheets split and would then run what follows. With CRLF line ends
// it also changes the line breaks inside a text.
func csvText(text string) string {
	trimmed := strings.TrimLeft(text, " ")
	if strings.IndexAny(trimmed, "=+-@\t\r\n") == 0 {
		text = "'" + text
	}
	if strings.ContainsAny(text, ",\"\r\n;\t") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

// forPrograms returns a known cell that is no text, as CSV and JSON have it.
func forPrograms(kind Kind, cell Cell) string {
	switch kind {
	case Time:
		return cell.Time.Format(time.RFC3339Nano)
	case Bool:
		return strconv.FormatBool(cell.Int != 0)
	case Count:
		return strconv.FormatInt(cell.Int, 10)
	case Price, Money:
		return cell.Text
	}
	rounded := math.Round(cell.Float*1e6) / 1e6
	if kind == Share && cell.Float < 1 {
		rounded = min(rounded, 0.999999) // only a share that is whole may look whole
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}
