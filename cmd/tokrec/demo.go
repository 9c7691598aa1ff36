package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

type demoCmd struct{}

func (*demoCmd) Help() string {
	return `Two simulated servers go through the real recorder, store and query code. Nothing is kept, unless --db names a new file.

Examples:

  tokrec demo
  tokrec demo --db demo.db && tokrec report --db demo.db --since 7d -o demo.html`
}

func (*demoCmd) Run(a *app) error {
	ctx, stop := interruptible()
	defer stop()
	// Only the flag counts: simulated data must never reach the usual database.
	db := store.DB{Path: expandHome(a.flags.DB), Scratch: true}
	if db.Path == "" {
		folder, err := os.MkdirTemp("", "tokrec-demo-")
		if err != nil {
			return fmt.Errorf("cannot make a temporary folder: %w; name a new file with --db", err)
		}
		defer os.RemoveAll(folder)
		db.Path = filepath.Join(folder, "demo.db")
	} else if _, err := os.Lstat(db.Path); err == nil {
		return fmt.Errorf("%s exists, and the demo writes only to a new database; choose another name", db.Path)
	}
	now := a.now().In(config.SystemZone())
	week := sim.NewWeek(now, now.Location())
	if err := a.recordWeek(ctx, db, week); err != nil {
		return err
	}

	w := &workspace{a, db, &config.Config{}}
	w.printf("SIMULATED DATA: a week of a busy vLLM (%s) and a quiet llama.cpp (%s),", week.Brain.Name, week.Attic.Name)
	w.printf("read every 10 minutes into %s. It has restarts, an outage, a slow night", fileSize(db.Path))
	w.printf("and an upgrade that went wrong.")
	for _, step := range demoSteps(week, now) {
		step.request.Now = now
		step.request.Zone = now.Location()
		fmt.Fprintf(w.stdout, "\n\n%s\n\n", w.style().Paint(table.Green, "$ tokrec query "+step.command))
		if err := reportNamed(step.report).answer(ctx, w, question{request: step.request, format: query.Table}); err != nil {
			return err
		}
	}
	w.printf("")
	w.printf("All of that was simulated. For a real server: tokrec record :8000")
	if a.flags.DB != "" {
		w.printf("To explore this week further: tokrec query --db %s --since 7d", db.Path)
	}
	return nil
}

func (a *app) recordWeek(ctx context.Context, db store.DB, week *sim.Week) error {
	defer a.progress("")
	r := recorder.Recorder{DB: db, Now: week.Clock.Now, Transport: week.Network}
	for tick := 0; week.Next(); tick++ {
		if tick%24 == 0 {
			a.progress("simulating " + week.Clock.Now().Format("Monday 15:04"))
		}
		// The servers share a clock, so they take turns at being probed.
		outcomes, err := r.Record(ctx,
			recorder.Target{Name: week.Brain.Name, Address: week.Brain.URL, Probe: tick%3 != 0},
			recorder.Target{Name: week.Attic.Name, Address: week.Attic.URL, Probe: tick%3 == 0})
		if err != nil {
			return err
		}
		if err := cmp.Or(outcomes[0].Err, outcomes[1].Err); err != nil {
			return err
		}
	}
	return nil
}

type demoStep struct {
	command, report string
	request         query.Request
}

func demoSteps(week *sim.Week, now time.Time) []demoStep {
	dayAgo := wholeSecond(now).Add(-24 * time.Hour)
	weekAgo := wholeSecond(now).Add(-7 * 24 * time.Hour)
	price := query.Price{Prompt: new(decimal.New(2, -1)), Cached: new(decimal.New(2, -2)), Generation: new(decimal.New(6, -1))}
	return []demoStep{
		{"--since 24h", "summary", query.Request{Since: dayAgo}},
		{"usage --since 7d --by day \\\n    --price prompt=0.2,cached=0.02,generation=0.6", "usage", query.Request{
			Since: weekAgo, By: []query.Dimension{query.Day}, Prices: []query.Price{price},
		}},
		{"incidents --since 7d", "incidents", query.Request{Since: weekAgo}},
		{"runs --since 7d --target " + week.Attic.Name, "runs", query.Request{Since: weekAgo, Targets: []string{week.Attic.Name}}},
		{"events --since 7d", "events", query.Request{Since: weekAgo}},
	}
}
