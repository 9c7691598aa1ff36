package render

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

// Member is a further member of a report's JSON object.
type Member struct {
	Name string
	// Sheet is called after the rows have been written, since it may depend on them.
	Sheet func() *Sheet
	// IsObject writes the sheet's one row by itself, not in a list.
	IsObject bool
}

// JSON writes one object. Its layout is made here, to give each row a line of its
// own with the columns in order, and to write the rows as they come.
func JSON(w io.Writer, s *Sheet) error {
	// The writer keeps its first error, and Flush returns it.
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprintf(out, "{\n  \"since\": %q,\n  \"until\": %q,\n  \"timezone\": %s,\n  \"rows\": ",
		s.Since.Format(time.RFC3339Nano), s.Until.Format(time.RFC3339Nano), jsonText(s.Since.Location().String()))
	if err := JSONRows(out, s); err != nil {
		return err
	}
	if s.HasTotal {
		columns := s.columnsWith(func(c Column) bool { return hasName(c) && !c.Key })
		fmt.Fprint(out, ",\n  \"total\": ", jsonRow(s, s.Rows, columns))
	}
	for _, member := range s.Members {
		fmt.Fprintf(out, ",\n  %q: ", member.Name)
		sheet := member.Sheet()
		if member.IsObject {
			fmt.Fprint(out, jsonRow(sheet, 0, sheet.columnsWith(hasName)))
		} else if err := JSONRows(out, sheet); err != nil {
			return err
		}
	}
	fmt.Fprint(out, "\n}\n")
	return out.Flush()
}

// JSONRows writes the rows as a list that is a member of an object.
func JSONRows(out io.Writer, s *Sheet) error {
	columns := s.columnsWith(hasName)
	isEmpty := true
	err := s.eachRow(func(batch *Sheet, row int) error {
		before := ",\n    "
		if isEmpty {
			before = "[\n    "
		}
		isEmpty = false
		_, err := io.WriteString(out, before+jsonRow(batch, row, columns))
		return err
	})
	if err != nil {
		return err
	}
	end := "\n  ]"
	if isEmpty {
		end = "[]"
	}
	_, err = io.WriteString(out, end)
	return err
}

// jsonRow returns a row as an object. The object of the columns with a parent is null if all of them are unknown.
func jsonRow(s *Sheet, row int, columns []int) string {
	members := make([]string, 0, len(columns))
	var nested []string
	var parent string
	var hasNestedValue bool
	for _, column := range columns {
		c := &s.Columns[column]
		cell := s.Cell(row, column)
		member := `"` + c.Name + `": ` + jsonValue(c.Kind, cell)
		if c.Parent == "" {
			members = append(members, member)
			continue
		}
		parent = c.Parent
		nested = append(nested, member)
		hasNestedValue = hasNestedValue || cell.Known
	}
	if hasNestedValue {
		members = append(members, `"`+parent+`": `+jsonObject(nested))
	} else if parent != "" {
		members = append(members, `"`+parent+`": null`)
	}
	return jsonObject(members)
}

func jsonObject(members []string) string { return "{" + strings.Join(members, ", ") + "}" }

func jsonValue(kind Kind, cell Cell) string {
	switch {
	case !cell.Known:
		return "null"
	case kind == List:
		return jsonList(cell.Items)
	case kind.isText():
		return jsonText(cell.Text)
	case kind == Time || kind == Price || kind == Money:
		return `"` + string(appendValue(nil, kind, &cell)) + `"`
	}
	return string(appendValue(nil, kind, &cell))
}

func jsonList(items []string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = jsonText(item)
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

// jsonText returns a JSON string. It also escapes what JSON allows but a terminal would act on.
func jsonText(text string) string {
	var encoded, escaped strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // any string can be encoded
	for _, r := range strings.TrimSuffix(encoded.String(), "\n") {
		if plain.IsActive(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
