// Package show prints what the commands have done, for people and for scripts.
package show

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// JSON writes a value, indented.
func JSON[T recorder.Stall | statusJSON | checkJSON | monthsJSON](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func stateColour(state store.State) table.Colour {
	switch state {
	case store.Up:
		return table.Green
	case store.Asleep, store.Loading:
		return table.Yellow
	}
	return table.Red
}

func unknown(style table.Style) string { return style.Choose("–", "-") }

func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-table.Width(text)))
}

// paragraph writes a text wrapped to the terminal.
func paragraph(w io.Writer, text string, style table.Style) {
	fmt.Fprintln(w, strings.Join(table.Paragraph(plain.Text(text), style.Columns()), "\n"))
}

// addRow adds one text to each column.
func addRow(columns []table.Column, texts ...string) {
	for i, text := range texts {
		columns[i].Cells = append(columns[i].Cells, table.Cell{Text: plain.Text(text)})
	}
}
