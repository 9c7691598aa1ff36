package render

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

// Dialect is a variant of CSV. The zero value is RFC 4180 with RFC 3339 times. Any other
// is for a spreadsheet: it has a byte-order mark, and times as a wall clock shows them.
type Dialect string

// excelEU also writes 0,5 for 0.5, and so parts cells with semicolons.
const excelEU Dialect = "excel-eu"

// CSV writes a header and the rows.
func CSV(w io.Writer, s *Sheet, style Style) error {
	separator := ","
	if style.Dialect == excelEU {
		separator = ";"
	}
	var columns []csvColumn
	var names []string
	for _, index := range s.columnsWith(hasName) {
		c := s.Columns[index]
		columns = append(columns, csvColumn{index: index, kind: c.Kind, style: style})
		if c.Parent != "" {
			c.Name = c.Parent + "_" + c.Name
		}
		names = append(names, c.Name)
	}

	// The writer keeps its first error, and each later write returns it.
	const bufferBytes = 64 << 10
	out := bufio.NewWriterSize(w, bufferBytes)
	if style.Dialect != "" {
		fmt.Fprint(out, "\uFEFF")
	}
	fmt.Fprint(out, strings.Join(names, separator), "\r\n")
	err := s.eachBatch(func(batch *Sheet) error {
		for row := range batch.Rows {
			line := out.AvailableBuffer()
			for i := range columns {
				if i > 0 {
					line = append(line, separator...)
				}
				cell := batch.Cell(row, columns[i].index)
				line = columns[i].appendCell(line, &cell)
			}
			if _, err := out.Write(append(line, "\r\n"...)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

func hasName(c Column) bool { return c.Name != "" }

// csvColumn writes the cells of one of a sheet's columns.
type csvColumn struct {
	index int
	kind  Kind
	style Style
	// The rows of one period repeat its times, so the last one's text is kept.
	lastTime     time.Time
	lastTimeText string
}

func (c *csvColumn) appendCell(line []byte, cell *Cell) []byte {
	switch {
	case !cell.Known:
		return line
	case c.kind.isText() && c.style.Terminal:
		return append(line, csvText(plain.Text(cell.Text))...)
	case c.kind.isText():
		return append(line, csvText(cell.Text)...)
	case c.kind == Time:
		return append(line, c.timeText(cell.Time)...)
	case c.style.Dialect == excelEU:
		return append(line, bytes.Replace(appendValue(nil, c.kind, cell), []byte("."), []byte(","), 1)...)
	}
	return appendValue(line, c.kind, cell)
}

func (c *csvColumn) timeText(t time.Time) string {
	if c.lastTimeText != "" && t.Equal(c.lastTime) {
		return c.lastTimeText
	}
	layout := time.RFC3339Nano
	if c.style.Dialect != "" {
		layout = time.DateTime
	}
	c.lastTime = t
	c.lastTimeText = t.Format(layout)
	return c.lastTimeText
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

// appendValue appends a known cell that is no text, as CSV and JSON have it.
func appendValue(line []byte, kind Kind, cell *Cell) []byte {
	switch kind {
	case Time:
		return cell.Time.AppendFormat(line, time.RFC3339Nano)
	case Bool:
		return strconv.AppendBool(line, cell.Int != 0)
	case Count:
		return strconv.AppendInt(line, cell.Int, 10)
	case Price, Money:
		return append(line, cell.Text...)
	}
	rounded := math.Round(cell.Float*1e6) / 1e6
	if kind == Share && cell.Float < 1 {
		rounded = min(rounded, 0.999999) // only a share that is whole may look whole
	}
	return strconv.AppendFloat(line, rounded, 'f', -1, 64)
}
