package show

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/recorder"
)

// Import writes what was taken and skipped.
func Import(w io.Writer, imported recorder.Imported, zone *time.Location, style table.Style) error {
	columns := []table.Column{
		{Title: "Target", Key: true, Name: true}, {Title: "First line"}, {Title: "Last line"},
		{Title: "Taken", Right: true}, {Title: "Skipped:\nstored", Right: true}, {Title: "Skipped:\nlive", Right: true},
	}
	var taken, stored, live int
	for _, t := range imported.Targets {
		addRow(columns, t.Name, t.First.In(zone).Format(minuteLayout), t.Last.In(zone).Format(minuteLayout),
			plain.Int(int64(t.Taken)), plain.Int(int64(t.AlreadyStored)), plain.Int(int64(t.Live)))
		taken, stored, live = taken+t.Taken, stored+t.AlreadyStored, live+t.Live
	}
	if len(imported.Targets) == 0 {
		paragraph(w, "There are no lines to import.", style)
		return nil
	}
	if err := table.Write(w, columns, false, style); err != nil {
		return err
	}
	var skipped []string
	for _, kind := range []struct {
		lines int
		why   string
	}{{stored, "already stored"}, {live, "from the first live reading on"}, {imported.BadLines, "bad"}} {
		if kind.lines > 0 {
			skipped = append(skipped, plain.Int(int64(kind.lines))+" "+kind.why)
		}
	}
	summary := "Imported " + plain.Count(taken, "line")
	if len(skipped) > 0 {
		summary += "; skipped " + strings.Join(skipped, ", ")
	}
	fmt.Fprintln(w)
	paragraph(w, summary+".", style)
	if taken > 0 {
		paragraph(w, "See it with `tokrec query usage --since all --by month`.", style)
	}
	return nil
}

const minuteLayout = "2006-01-02 15:04"
