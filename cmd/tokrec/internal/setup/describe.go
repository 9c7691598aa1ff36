package setup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/paths"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// Describe writes a paragraph for each item. Of those that are changed it takes a
// trial reading, into a database that it then deletes, to tell how exact each will be.
func Describe(ctx context.Context, w io.Writer, items []Item, style table.Style) error {
	trials, err := tryChanged(ctx, items)
	if err != nil {
		return err
	}
	for _, item := range items {
		var heading, command string
		var lines []string
		switch label := targets.Label(item.Target); {
		case item.IsChanged:
			heading = trials[0].Target + ": " + cmp.Or(item.Title, trials[0].Engine, "the server") + " at " + item.Address
			lines = trials[0].describe(item)
			trials = trials[1:]
		case label != "":
			heading = label + ": " + cmp.Or(item.Title, "the server") + " at " + item.Address + " is in the config already."
			lines = item.adviceOnLog()
		default:
			heading = item.Title + " " + item.Obstacle + ", so it is left out."
			lines = []string{"To add it, check the address and type:"}
			command = item.Command()
		}
		fmt.Fprintln(w, style.Paint(table.Bold, plain.Text(heading)))
		for _, line := range lines {
			fmt.Fprintln(w, "  "+strings.Join(table.Paragraph(plain.Text(line), style.Columns()-2), "\n  "))
		}
		if command != "" {
			fmt.Fprintln(w, "    "+plain.Text(command))
		}
		fmt.Fprintln(w)
	}
	return nil
}

// adviceOnLog has a line for a target that could have a log and has none, or whose log is not the one that was found or given.
func (i Item) adviceOnLog() []string {
	unit := func(log string) string { return strings.TrimSuffix(log, ".service") }
	switch {
	case i.Obstacle != "" || config.HasReplicas(i.Target):
	case i.CanLog && i.Target.Log == "":
		return []string{"To make it exact, start it with its output in a file of its own, as with `>>server.log 2>&1`, " +
			"or as a systemd service. Then run `tokrec setup` again."}
	case i.Log != "" && unit(i.Log) != unit(i.Target.Log) && !paths.Same(i.Log, i.Target.Log):
		return []string{"Its `log` there is " + i.Target.Log + ", and not " + i.Log + ". If that is out of date, change it in the config."}
	}
	return nil
}

// trial is what a first reading showed of a target.
type trial struct {
	recorder.Outcome
	restartSign string
}

// tryChanged returns a trial for each item that is changed, in order.
func tryChanged(ctx context.Context, items []Item) (trials []trial, _ error) {
	var changed []recorder.Target
	for _, item := range items {
		if item.IsChanged {
			changed = append(changed, item.Target)
		}
	}
	if len(changed) == 0 {
		return nil, nil
	}
	folder, err := os.MkdirTemp("", "tokrec-setup-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a temporary folder: %w; set TMPDIR to one that you can write to", err)
	}
	defer os.RemoveAll(folder)
	db := store.DB{Path: filepath.Join(folder, "trial.db"), Scratch: true}
	outcomes, err := recorder.Recorder{DB: db}.Record(ctx, changed...)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	err = db.View(ctx, func(tx *store.Tx) error {
		for _, outcome := range outcomes {
			stored, err := tx.Target(outcome.Target)
			if err := cmp.Or(outcome.Err, err); err != nil {
				return err
			}
			trials = append(trials, trial{outcome, stored.RestartSign})
		}
		return nil
	})
	return trials, err
}

// describe says what a target serves, how exact its figures will be, and what would make them exact.
func (t trial) describe(item Item) (lines []string) {
	models := slices.Clone(t.Models)
	for _, routed := range t.Routed {
		models = plain.AppendNew(models, routed.Models[0])
	}
	if len(models) > 0 {
		lines = append(lines, "Serves "+plain.List(models)+".")
	}
	if item.Target.Log != "" {
		lines = append(lines, "Log: "+item.Target.Log)
	}
	var faults []string
	for _, p := range t.Problems {
		switch {
		case p.Kind == problem.NeedsLog && item.CanLog: // the advice on the log follows
			faults = append(faults, "Not exact: "+p.Cause()+".")
		case p.Kind == problem.NoTokenCounters:
			faults = append(faults, "Cannot be counted yet: "+p.On(t.Target).Text()+".")
		default:
			faults = append(faults, "Not exact: "+p.On(t.Target).Text()+".")
		}
	}
	switch {
	case t.State == store.Unauthorized:
		lines = append(lines, "Cannot be counted yet: it wants a key. Put that in a file, and name the file as the target's api_key_file in the config.")
	case t.State != store.Up && t.State != store.Asleep:
		lines = append(lines, fmt.Sprintf("Cannot be counted yet (%s): %s.", t.State, t.Detail))
	case len(faults) > 0:
		lines = append(lines, faults...)
	default:
		lines = append(lines, t.exactness(item))
	}
	return append(lines, item.adviceOnLog()...)
}

// exactness is for a target that was read with no problem.
func (t trial) exactness(item Item) string {
	switch {
	case item.Target.Log != "":
		return "Exact: each request is counted from the log."
	case t.Engine == "llama.cpp" || t.Router:
		return "Not exact: with no log, requests are not counted, and tokens only to six digits."
	case t.Engine == "llama-swap":
		return "Exact, but for cancelled requests: each is counted from llama-swap's own records."
	case t.IsGateway:
		return "A gateway: it tells who used the servers behind it, and has no usage of its own."
	case t.restartSign == store.ByCounters:
		return "Exact from now on, but for restarts: it shows no start time, so one can go unseen."
	}
	return "Exact from now on, but for what it serves between a tick and a restart."
}
