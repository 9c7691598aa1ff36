package show

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/store"
)

// RepairedEvents writes a row for each event that `db accept` or `db void` returns.
func RepairedEvents(w io.Writer, events []store.Event, zone *time.Location, style table.Style) error {
	columns := []table.Column{
		{Title: "From", Key: true}, {Title: "Until"}, {Title: "Model", Name: true}, {Title: "Source", Name: true},
		{Title: "Prompt", Right: true}, {Title: "Generated", Right: true},
	}
	format := func(ms int64) string { return time.UnixMilli(ms).In(zone).Format(time.DateTime) }
	count := func(n int64) string {
		if n == store.Unknown {
			return unknown(style)
		}
		return plain.Int(n)
	}
	for _, e := range events {
		addRow(columns, format(e.FromMs), format(e.UntilMs), cmp.Or(e.Model, unknown(style)), cmp.Or(e.Source, unknown(style)),
			count(e.PromptTokens), count(e.GenerationTokens))
	}
	if !slices.ContainsFunc(events, func(e store.Event) bool { return e.Source != "" }) {
		columns = slices.DeleteFunc(columns, func(c table.Column) bool { return c.Title == "Source" })
	}
	if err := table.Write(w, columns, false, style); err != nil {
		return err
	}
	_, err := fmt.Fprintln(w)
	return err
}

// TokensOf adds up events' known tokens: "1,200 prompt and 300 generated tokens".
func TokensOf(events []store.Event) string {
	var prompt, generation int64
	for _, e := range events {
		prompt += max(e.PromptTokens, 0)
		generation += max(e.GenerationTokens, 0)
	}
	return fmt.Sprintf("%s prompt and %s generated tokens", plain.Int(prompt), plain.Int(generation))
}
