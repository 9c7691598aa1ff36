package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

func (c *importCmd) importUsers(w *workspace) error {
	name, content, err := w.openImport(c.Users)
	if err != nil {
		return err
	}
	defer content.Close()
	imported, err := w.recorder().ImportUsers(context.Background(), content)
	if err != nil {
		return fmt.Errorf("nothing was stored from %s: %w", name, err)
	}
	for _, warning := range imported.Warnings {
		w.warn("%s", warning)
	}
	days := "on " + imported.First.Format(time.DateOnly)
	if last := imported.Last.Format(time.DateOnly); last != imported.First.Format(time.DateOnly) {
		days = "from " + imported.First.Format(time.DateOnly) + " to " + last
	}
	w.printf("Imported %s of %s, for %s, %s.", plain.Count(imported.Rows, "row"), plain.Count(imported.Users, "user"),
		plain.Text(plain.List(append(imported.Targets, imported.Models...))), days)
	w.printf("See `tokrec query usage --since %s --by user`.", imported.First.Format(time.DateOnly))
	return nil
}
