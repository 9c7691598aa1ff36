package query

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
)

// minuteColumn shows people a time without its seconds.
func minuteColumn[Row any](title string, get func(*Row) time.Time) render.ColumnOf[Row] {
	return render.TextColumn("", title, func(r *Row) string { return get(r).Format(notes.MinuteLayout) })
}

// lengthColumn shows people how long something lasted.
func lengthColumn[Row any](get func(*Row) time.Duration) render.ColumnOf[Row] {
	return render.TextColumn("", "For", func(r *Row) string { return plain.Minutes(get(r)) })
}

// showModelIfNeeded gives a list's table its model column only where a target does not imply the model.
func showModelIfNeeded[Row any](report *Report[Row], names func(*Row) (target, model string)) {
	models := map[string]string{}
	for i := range report.Rows {
		target, model := names(&report.Rows[i])
		if other, seen := models[target]; seen && other != model {
			at := slices.IndexFunc(report.columns, func(c render.ColumnOf[Row]) bool { return c.Name == "model" })
			report.columns[at].Title = "Model"
			return
		}
		models[target] = model
	}
}
