package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

func (c *importCmd) importUsers(a *app) error {
	if len(c.Files)+len(c.Model) > 0 || c.Prefix+c.Prometheus != "" || c.SkipBad || c.Replace || c.TrustRestarts || c.hasQueryFlags() {
		return usagef("--users takes one file, and no other flag of import; give it alone")
	}
	w, err := a.workspace()
	if err != nil {
		return err
	}
	name := "standard input"
	content := w.stdin
	if c.Users != "-" {
		file, err := os.Open(c.Users)
		if err != nil {
			return fmt.Errorf("cannot import: %w; nothing was stored", err)
		}
		defer file.Close()
		name = c.Users
		content = file
	}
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
