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
	"strings"
	"syscall"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/internal/plain"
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

// workspace fails for a config that is wrong, so commands that need none use database.
func (a *app) workspace() (*workspace, error) {
	db, err := a.database()
	if err != nil {
		return nil, err
	}
	w := &workspace{a, db, &config.Config{}}
	path := cmp.Or(a.flags.Config, os.Getenv("TOKREC_CONFIG"))
	if path == "" {
		folder := xdgFolder("XDG_CONFIG_HOME", ".config")
		path = filepath.Join(folder, "tokrec", "config.toml")
		if _, err := os.Stat(path); folder == "" || errors.Is(err, fs.ErrNotExist) {
			return w, nil
		}
	}
	if w.config, err = config.Load(expandHome(path)); err != nil {
		return nil, usagef("%w", err)
	}
	return w, nil
}

func (a *app) database() (store.DB, error) {
	path := expandHome(cmp.Or(a.flags.DB, os.Getenv("TOKREC_DB")))
	if path == "" {
		folder := xdgFolder("XDG_DATA_HOME", ".local/share")
		if folder == "" {
			return store.DB{}, usagef("there is no home folder to keep the database in; name a file with --db")
		}
		path = filepath.Join(folder, "tokrec", "tokrec.db")
	}
	return store.DB{Path: path, LockWait: time.Duration(a.flags.LockWait)}, nil
}

func (w *workspace) recorder() recorder.Recorder { return recorder.Recorder{DB: w.db, Now: w.now} }

// xdgFolder returns "" if there is neither the variable nor a home folder.
func xdgFolder(variable, inHome string) string {
	if folder := os.Getenv(variable); filepath.IsAbs(folder) {
		return folder
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, inHome)
	}
	return ""
}

// expandHome does what a shell leaves undone in --db=~/x.
func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[2:])
	}
	return path
}

// interruptible gives a command the chance to clean up. A second signal kills it.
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

func (a *app) printError(err error) {
	fmt.Fprintln(a.stderr, "tokrec: "+plain.Lines(err.Error()))
}

func example(lines string) string { return "Examples:\n\n  " + lines }

func fileSize(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return "unknown size"
	}
	return plain.Bytes(info.Size())
}

// asMessage gives a report's footnote the lower-case start and open end of other messages.
func asMessage(note string) string {
	for _, word := range []string{"No ", "Nothing ", "One "} {
		if rest, ok := strings.CutPrefix(note, word); ok {
			note = strings.ToLower(word) + rest
		}
	}
	return strings.TrimSuffix(note, ".")
}
