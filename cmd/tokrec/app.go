package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/paths"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// app is what every command is given.
type app struct {
	stdin          io.Reader
	stdout, stderr *os.File
	now            func() time.Time
	flags          globalFlags
}

// workspace is the database and config that the flags and the environment choose.
type workspace struct {
	*app
	db     store.DB
	config *config.Config
}

// workspace fails for any mistake in the config. Commands that need no config use database instead.
func (a *app) workspace() (*workspace, error) {
	w, err := a.recordingWorkspace()
	if err != nil {
		return nil, err
	}
	if warning := w.config.ZoneWarning(); warning != "" {
		a.warn("%s", warning)
	}
	return w, w.billingError()
}

// recordingWorkspace is workspace, but it lets a mistake in a price or an owner pass.
func (a *app) recordingWorkspace() (*workspace, error) {
	db, err := a.database()
	if err != nil {
		return nil, err
	}
	path := a.configPath()
	if path == "" {
		return &workspace{a, db, &config.Config{}}, nil
	}
	loaded, err := config.Load(path)
	if err != nil {
		return nil, usagef("%w", err)
	}
	return &workspace{a, db, loaded}, nil
}

func (w *workspace) billingError() error {
	if w.config.BillingErr == nil {
		return nil
	}
	return usagef("%w", w.config.BillingErr)
}

// configPath returns "" if no config is named and the default one does not exist.
func (a *app) configPath() string {
	if named := cmp.Or(a.flags.Config, os.Getenv("TOKREC_CONFIG")); named != "" {
		return expandHome(named)
	}
	path := defaultConfigPath()
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return path
}

// defaultConfigPath returns "" if there is no home folder.
func defaultConfigPath() string {
	folder := paths.XDGFolder("XDG_CONFIG_HOME", ".config")
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, "tokrec", "config.toml")
}

func (a *app) database() (store.DB, error) {
	path := expandHome(cmp.Or(a.flags.DB, os.Getenv("TOKREC_DB")))
	if path == "" {
		folder := paths.XDGFolder("XDG_DATA_HOME", ".local/share")
		if folder == "" {
			return store.DB{}, usagef("there is no home folder to keep the database in; name a file with --db")
		}
		path = filepath.Join(folder, "tokrec", "tokrec.db")
	}
	return store.DB{Path: path, LockWait: time.Duration(a.flags.LockWait)}, nil
}

func (w *workspace) recorder() recorder.Recorder {
	return recorder.Recorder{DB: w.db, Now: w.now, Zone: w.config.Zone, Aliases: w.config.Aliases}
}

// resolver returns the resolver for a command's target arguments.
func (w *workspace) resolver(command string) *targets.Resolver {
	return &targets.Resolver{Config: w.config, DB: w.db, Command: command, Stdin: w.stdin}
}

// parseTime reads a flag's time in the config's zone.
func (w *workspace) parseTime(flag, text string) (time.Time, error) {
	parsed, err := query.ParseTime(text, w.now().In(w.config.ZoneOrSystem()))
	if err != nil {
		return parsed, usagef("%s: %w", flag, err)
	}
	return parsed, nil
}

// expandHome is short for [paths.ExpandHome], which every flag with a path goes through.
func expandHome(path string) string { return paths.ExpandHome(path) }

// interruptible returns a context that SIGINT or SIGTERM ends, so that a command
// can clean up. A second signal kills the process.
func interruptible() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// printf writes one line to standard output, with control characters escaped.
func (a *app) printf(format string, values ...any) {
	fmt.Fprintln(a.stdout, plain.Text(fmt.Sprintf(format, values...)))
}

func (a *app) warn(format string, values ...any) {
	fmt.Fprintln(a.stderr, "tokrec: warning: "+plain.Text(fmt.Sprintf(format, values...)))
}

// printError writes an error, or each of several that were joined, after the program's name.
func (a *app) printError(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && isJoined(err, joined.Unwrap()) {
		for _, part := range joined.Unwrap() {
			a.printError(part)
		}
		return
	}
	fmt.Fprintln(a.stderr, "tokrec: "+plain.Lines(err.Error()))
}

// isJoined tells the result of [errors.Join] from a message that wraps several errors in words of its own.
func isJoined(err error, parts []error) bool { return err.Error() == errors.Join(parts...).Error() }

func example(lines string) string { return "Examples:\n\n  " + lines }

func fileSize(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return "unknown size"
	}
	return plain.Bytes(info.Size())
}
