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
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

type demoCmd struct{}

func (*demoCmd) Help() string {
	return `Two simulated servers and a gateway go through the real recorder, store and query code. Nothing is kept, unless --db names a new file.

Examples:

  tokrec demo
  tokrec demo --db demo.db && tokrec report --db demo.db --since 7d -o demo.html`
}

func (*demoCmd) Run(a *app) error {
	ctx, stop := interruptible()
	defer stop()
	folder, err := os.MkdirTemp("", "tokrec-demo-")
	if err != nil {
		return fmt.Errorf("cannot make a temporary folder: %w; set TMPDIR to one that you can write to", err)
	}
	defer os.RemoveAll(folder)
	// Only the flag counts: simulated data must never reach the usual database.
	db := store.DB{Path: cmp.Or(expandHome(a.flags.DB), filepath.Join(folder, "demo.db")), Scratch: true}
	if _, err := os.Lstat(db.Path); err == nil {
		return fmt.Errorf("%s exists, and the demo writes only to a new database; choose another name", db.Path)
	}
	now := a.now().In(config.SystemZone())
	week := sim.NewWeek(now, now.Location())
	if err := a.recordWeek(ctx, db, week, filepath.Join(folder, "attic.log")); err != nil {
		return err
	}

	w := &workspace{a, db, &config.Config{}}
	w.printf("SIMULATED DATA: a week of a busy vLLM behind a gateway (%s) and a quiet", week.Brain.Name)
	w.printf("llama.cpp with a log (%s), read every 10 minutes into %s.", week.Attic.Name, fileSize(db.Path))
	w.printf("The users and the API's prices are invented.")
	for _, step := range demoSteps(week, now) {
		step.request.Now = now
		step.request.Zone = now.Location()
		fmt.Fprintf(w.stdout, "\n\n%s\n\n", w.style().Paint(table.Green, "$ "+step.command))
		if err := reportNamed(step.report).answer(ctx, w, question{request: step.request, format: query.Table}); err != nil {
			return err
		}
	}
	w.printf("")
	w.printf("All of that was simulated. For your own servers: tokrec setup")
	if a.flags.DB != "" {
		w.printf("To explore this week further: tokrec query --db %s --since 7d", plain.Quoted(db.Path))
	}
	return nil
}

func (a *app) recordWeek(ctx context.Context, db store.DB, week *sim.Week, logPath string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	week.Attic.SetLog(log)
	defer a.progress("")
	r := recorder.Recorder{DB: db, Now: week.Clock.Now, Zone: config.SystemZone(), Transport: week.Network}
	for tick := 0; week.Next(); tick++ {
		if tick%24 == 0 {
			a.progress("simulating " + week.Clock.Now().Format("Monday 15:04"))
		}
		// The servers share a clock, so they take turns at being probed.
		outcomes, err := r.Record(ctx,
			recorder.Target{Name: week.Brain.Name, Address: week.Brain.URL, Probe: tick%3 != 0},
			recorder.Target{Name: week.Attic.Name, Address: week.Attic.URL, Log: logPath, Probe: tick%3 == 0},
			recorder.Target{Name: "gateway", Saved: week.Gateway.Metrics()})
		if err != nil {
			return err
		}
		if err := cmp.Or(outcomes[0].Err, outcomes[1].Err, outcomes[2].Err); err != nil {
			return err
		}
	}
	return nil
}

// demoStep is a command, and the request that it makes.
type demoStep struct {
	command, report string
	request         query.Request
}

func demoSteps(week *sim.Week, now time.Time) []demoStep {
	weekAgo := wholeSecond(now).Add(-7 * 24 * time.Hour)
	price := query.Price{Prompt: new(decimal.New(3, 0)), Cached: new(decimal.New(3, -1)), Generation: new(decimal.New(15, 0))}
	return []demoStep{
		{"tokrec", overviewName, query.Request{APIs: []query.API{{Name: "an API", Price: price}}}},
		{"tokrec query incidents --since 7d", "incidents", query.Request{Since: weekAgo}},
		{"tokrec query runs --since 7d --target " + week.Attic.Name, "runs", query.Request{Since: weekAgo, Targets: []string{week.Attic.Name}}},
		{"tokrec query usage --since 7d --by day", "usage", query.Request{Since: weekAgo, By: []query.Dimension{query.Day}}},
		{"tokrec query usage --since 7d --by user", "usage", query.Request{Since: weekAgo, By: []query.Dimension{query.User}}},
	}
}
