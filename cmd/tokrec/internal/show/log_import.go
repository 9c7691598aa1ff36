package show

import (
	"fmt"
	"io"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/recorder"
)

// LogImport writes what was counted from a log.
func LogImport(w io.Writer, imported recorder.LogImport, zone *time.Location, style table.Style) {
	name := plain.Text(imported.Target)
	if imported.Requests == 0 {
		paragraph(w, name+": its log has no uncounted request from before its first tick.", style)
		return
	}
	from := imported.From.In(zone).Format(minuteLayout)
	when := "They begin at " + from + "."
	if imported.EstimatedTokens > 0 && imported.EstimatedTokens == imported.PromptTokens+imported.GenerationTokens {
		when = "The log gives no times, so they are booked at the first tick, " + from + ", as estimated."
	}
	var cached string
	if imported.CachedTokens > 0 { // 0 may be unknown
		cached = " (" + plain.Int(imported.CachedTokens) + " cached)"
	}
	paragraph(w, fmt.Sprintf("%s: imported %s, with %s prompt tokens%s and %s generated. %s", name, plain.Count(imported.Requests, "request"),
		plain.Int(imported.PromptTokens), cached, plain.Int(imported.GenerationTokens), when), style)
	paragraph(w, "See it with `tokrec query usage --since all --by day`.", style)
}
