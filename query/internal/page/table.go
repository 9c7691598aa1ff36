package page

import (
	"strings"

	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query/internal/render"
)

func unicodeStyle() render.Style { return render.Style{Style: table.Style{Unicode: true}} }

// shownTable is a sheet as the template shows it.
type shownTable struct {
	Head []shownCell
	Rows []shownRow
}

type shownRow struct {
	IsTotal bool
	Cells   []shownCell
}

type shownCell struct {
	// Title is the column's, and Mark stands after the Text.
	Title, Text, Mark          string
	IsKey, IsNumber, IsFlagged bool
}

func tableOf(sheet *render.Sheet) (t shownTable) {
	columns := sheet.ShownColumns()
	for _, column := range columns {
		c := sheet.Columns[column]
		t.Head = append(t.Head, shownCell{Title: strings.ReplaceAll(c.Title, "\n", " "), IsKey: c.Key, IsNumber: c.Kind.IsNumber()})
	}
	for row := range sheet.ShownRows() {
		shown := shownRow{IsTotal: row == sheet.Rows}
		for nth, column := range columns {
			text, value := sheet.ShownText(row, nth, column, unicodeStyle())
			cell := t.Head[nth]
			cell.Text = text
			cell.Mark = value.After
			cell.IsFlagged = value.Flagged
			shown.Cells = append(shown.Cells, cell)
		}
		t.Rows = append(t.Rows, shown)
	}
	return t
}
