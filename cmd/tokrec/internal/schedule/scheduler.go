// Package schedule plans what `cron install` writes, and checks that it will keep working.
package schedule

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/paths"
	"github.com/tokrec/tokrec/cron"
)

// The kinds of scheduler, as `status` prints them.
const (
	Crontab = "crontab"
	Systemd = "systemd"
)

// Scheduler is the crontab or systemd.
type Scheduler struct {
	cron.Scheduler
	Kind string
}

// Schedulers returns the crontab, then systemd if there is a folder for its units.
func Schedulers() []Scheduler {
	all := []Scheduler{{cron.Crontab{}, Crontab}}
	if folder := paths.XDGFolder("XDG_CONFIG_HOME", ".config"); folder != "" {
		all = append(all, Scheduler{cron.Systemd{UnitDir: filepath.Join(folder, "systemd", "user")}, Systemd})
	}
	return all
}

// Entry is a database's installed job.
type Entry struct {
	// Kind is Crontab or Systemd.
	Kind string
	cron.Job
}

// Find returns the database's entry, or nil. If one scheduler cannot be read,
// it returns that error along with what the other has.
func Find(ctx context.Context, database string) (entry *Entry, err error) {
	for _, s := range Schedulers() {
		job, found, findErr := s.Find(ctx, paths.Absolute(database))
		err = errors.Join(err, findErr)
		if found {
			entry = &Entry{s.Kind, job}
		}
	}
	return entry, err
}
