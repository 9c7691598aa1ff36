package main

import (
	"context"
	"fmt"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
)

type dbCmd struct {
	Check   dbCheckCmd   `cmd:"" help:"Read everything; exit 1 on damage, naming the target and days."`
	Backup  dbBackupCmd  `cmd:"" help:"Write a compact copy, verifying all that goes into it."`
	Compact dbCompactCmd `cmd:"" help:"Give unused space back."`
	Salvage dbSalvageCmd `cmd:"" help:"Copy all that is intact into a new database."`
	Rewind  dbRewindCmd  `cmd:"" help:"Move readings with timestamps in the future back to the present."`
	Rename  dbRenameCmd  `cmd:"" help:"Give a target another name."`
	Retire  dbRetireCmd  `cmd:"" help:"Mark targets as gone for good, keeping their history."`
	Accept  dbAcceptCmd  `cmd:"" help:"Count tokens that were left out."`
	Void    dbVoidCmd    `cmd:"" help:"Take the usage of a time out, such as a load test."`
	Forget  dbForgetCmd  `cmd:"" help:"Delete a target, or what is older than a time."`
}

func (*dbCmd) Help() string {
	return `Each is safe while ticks go on.

Examples:

  tokrec db check
  tokrec db backup tokrec-2026-11.db
  tokrec db retire old-server`
}

// withDatabase runs a command that needs no config, and that cleans up if it is interrupted.
func (a *app) withDatabase(work func(context.Context, store.DB) error) error {
	db, err := a.database()
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	return work(ctx, db)
}

// newDatabasePath checks the FILE argument of a copy.
func newDatabasePath(file string) (string, error) {
	if file == "" || file == "-" {
		return "", usagef("a database cannot be written to standard output; name a new file")
	}
	return expandHome(file), nil
}

type dbCheckCmd struct{}

func (*dbCheckCmd) Help() string { return example("tokrec db check --db backup.db") }

func (*dbCheckCmd) Run(a *app) error {
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		findings, err := db.Check(ctx)
		if err != nil {
			return err
		}
		for _, damage := range findings.Damage {
			a.printf("damaged: %s", damage.String())
		}
		if len(findings.Damage) > 0 {
			return fmt.Errorf("%s is damaged; `tokrec db salvage NEW.db` copies all that is intact", db.Path)
		}
		a.printf("%s is ok: %s, %s, %s.", db.Path, plain.Count(findings.Targets, "target"), plain.Count(findings.Records, "record"), fileSize(db.Path))
		return nil
	})
}

type dbBackupCmd struct {
	File string `arg:"" help:"The copy; it must not exist."`
}

func (*dbBackupCmd) Help() string { return example("tokrec db backup tokrec-2026-11.db") }

func (c *dbBackupCmd) Run(a *app) error {
	path, err := newDatabasePath(c.File)
	if err != nil {
		return err
	}
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		if err := db.Backup(ctx, path); err != nil {
			return err
		}
		a.printf("Wrote %s (%s).", path, fileSize(path))
		return nil
	})
}

type dbCompactCmd struct{}

func (*dbCompactCmd) Help() string { return example("tokrec db compact") }

func (*dbCompactCmd) Run(a *app) error {
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		before := fileSize(db.Path)
		if err := db.Compact(ctx); err != nil {
			return err
		}
		a.printf("Compacted %s from %s to %s.", db.Path, before, fileSize(db.Path))
		return nil
	})
}

type dbSalvageCmd struct {
	File string `arg:"" help:"The new database; it must not exist."`
}

func (*dbSalvageCmd) Help() string { return example("tokrec db salvage saved.db") }

func (c *dbSalvageCmd) Run(a *app) error {
	path, err := newDatabasePath(c.File)
	if err != nil {
		return err
	}
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		findings, err := db.Salvage(ctx, path)
		if err != nil {
			return err
		}
		for _, damage := range findings.Damage {
			a.printf("lost: %s", damage.String())
		}
		if len(findings.Damage) == 0 {
			a.printf("Nothing is known to be lost.")
		}
		a.printf("Saved %s of %s in %s.", plain.Count(findings.Records, "record"), plain.Count(findings.Targets, "target"), path)
		a.printf("Look at it with --db, then move it over %s to go on recording into it.", db.Path)
		return nil
	})
}
