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

// Import writes what an import took and skipped. unit is what it counts: "line" or "step".
func Import(w io.Writer, imported recorder.Imported, unit string, zone *time.Location, style table.Style) error {
	if len(imported.Targets) == 0 {
		paragraph(w, "There are no "+unit+"s to import.", style)
		return nil
	}
	columns := []table.Column{
		{Title: "Target", Key: true, Name: true}, {Title: "First " + unit}, {Title: "Last " + unit},
		{Title: "Taken", Right: true}, {Title: "Skipped:\nstored", Right: true}, {Title: "Skipped:\nlive", Right: true},
	}
	var total recorder.ImportedTarget
	for _, t := range imported.Targets {
		addRow(columns, t.Name, time.UnixMilli(t.FirstMs).In(zone).Format(minuteLayout), time.UnixMilli(t.LastMs).In(zone).Format(minuteLayout),
			plain.Int(int64(t.Taken)), plain.Int(int64(t.AlreadyStored)), plain.Int(int64(t.Live)))
		total.Taken += t.Taken
		total.AlreadyStored += t.AlreadyStored
		total.Live += t.Live
	}
	if err := table.Write(w, columns, false, style); err != nil {
		return err
	}
	fmt.Fprintln(w)
	paragraph(w, "Imported "+plain.Count(total.Taken, unit)+skippedClause(total, imported.BadLines)+".", style)
	if total.Taken > 0 {
		paragraph(w, "See it with `tokrec query usage --since all --by month`.", style)
	}
	return nil
}

// skippedClause returns a text like "; skipped 2 already stored, 1 bad", or "" if nothing was skipped.
func skippedClause(total recorder.ImportedTarget, badLines int) string {
	var skipped []string
	add := func(count int, reason string) {
		if count > 0 {
			skipped = append(skipped, plain.Int(int64(count))+" "+reason)
		}
	}
	add(total.AlreadyStored, "already stored")
	add(total.Live, "from the first live reading on")
	add(badLines, "bad")
	if len(skipped) == 0 {
		return ""
	}
	return "; skipped " + strings.Join(skipped, ", ")
}

const minuteLayout = "2006-01-02 15:04"
