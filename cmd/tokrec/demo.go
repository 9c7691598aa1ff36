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
	w.printf("read every 10 minutes through restarts, an outage and a slow night, into %s.", fileSize(db.Path))
	for _, step := range demoSteps(week, now) {
		step.request.Now, step.request.Zone = now, now.Location()
		fmt.Fprintf(w.stdout, "\n\n%s\n\n", w.style().Paint(table.Green, "$ tokrec query "+step.command))
		if err := w.printReport(ctx, step.report, step.request, query.Table); err != nil {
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
	weekAgo := now.Truncate(time.Second).Add(time.Second - 7*24*time.Hour)
	price := query.Price{Prompt: new(decimal.New(2, -1)), Cached: new(decimal.New(2, -2)), Generation: new(decimal.New(6, -1))}
	night := query.Request{
		Since: week.SlowStart.Add(-2 * time.Hour), Until: week.SlowEnd.Add(2 * time.Hour),
		By: []query.Dimension{query.Hour}, Targets: []string{week.Brain.Name},
	}
	const minute = "2006-01-02T15:04"
	nightFlags := fmt.Sprintf("--since %s --until %s --by hour --target %s",
		night.Since.In(now.Location()).Format(minute), night.Until.In(now.Location()).Format(minute), week.Brain.Name)
	ttft := night
	ttft.Sources, ttft.Metrics = []string{"server"}, []string{"ttft"}
	return []demoStep{
		{"--since 7d", "summary", query.Request{Since: weekAgo}},
		{"usage --since 7d --by day --price prompt=0.2,cached=0.02,generation=0.6", "usage", query.Request{
			Since: weekAgo, By: []query.Dimension{query.Day}, Billing: query.Billing{Prices: []query.Price{price}},
		}},
		{"events --since 7d", "events", query.Request{Since: weekAgo}},
		{"latency " + nightFlags + " \\\n    --source server --metric ttft", "latency", ttft},
		{"load " + nightFlags, "load", night},
	}
}
