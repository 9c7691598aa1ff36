package page

import (
	"strings"

	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query/internal/render"
)

func unicodeStyle() render.Style { return render.Style{Style: table.Style{Unicode: true}} }

// table gives each cell its column's title too: a phone shows rows as cards, with no header.
func (w writer) table(s *render.Sheet) {
	shown := s.ShownColumns()
	title := func(column int) string { return strings.ReplaceAll(s.Columns[column].Title, "\n", " ") }
	w.printf(`<div class="table"><table>` + "\n<thead><tr>")
	for _, column := range shown {
		w.printf(`<th%s>%s</th>`, classIf(s.Columns[column].Kind.IsNumber(), "number"), title(column))
	}
	w.printf("</tr></thead>\n<tbody>\n")
	for row := range s.ShownRows() {
		w.printf("<tr%s>", classIf(row == s.Rows, "total"))
		for nth, column := range shown {
			text, cell := s.ShownText(row, nth, column, unicodeStyle())
			c := s.Columns[column]
			switch {
			case c.Key:
				w.printf(`<th scope="row">%s</th>`, prose(text))
			case !c.Kind.IsNumber():
				w.printf(`<td%s data-title="%s">%s</td>`, classIf(cell.Flagged, "flagged"), title(column), prose(text))
			default:
				w.printf(`<td class="number" data-title="%s"><span%s>%s<i>%s</i></span></td>`,
					title(column), classIf(cell.Flagged, "flagged"), text, cell.After)
			}
		}
		w.printf("</tr>\n")
	}
	w.printf("</tbody></table></div>\n")
}
