package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"
)

const (
	// marker ends the lines that tokrec may replace. Installed crontabs hold it, so it must never change.
	marker = "# managed by tokrec"
	// maxLineBytes is just under the 1,000 bytes past which crons refuse or cut a command.
	maxLineBytes = 990
)

// Crontab schedules jobs in the user's crontab, and changes no line but their own.
type Crontab struct {
	// command is the crontab program. The default is "crontab", on PATH.
	command string
}

var _ Scheduler = Crontab{}

// Render returns the job's line, with its newline.
func (Crontab) Render(job Job) (string, error) {
	args, err := job.arguments()
	if err != nil {
		return "", err
	}
	if err := checkEven(job.Every); err != nil {
		return "", err
	}
	for i, arg := range args {
		args[i] = quoteForCron(arg)
	}
	line := timeFields(job.Every) + " " + strings.Join(args, " ") + " " + marker
	if len(line) > maxLineBytes {
		return "", fmt.Errorf("the crontab line is too long: %d bytes, and cron takes %d; list the targets in the config file, or use --systemd",
			len(line), maxLineBytes)
	}
	return line + "\n", nil
}

// Install puts the job's line in place of the database's earlier one, or else at the end.
func (c Crontab) Install(ctx context.Context, job Job) error {
	entry, err := c.Render(job)
	if err != nil {
		return err
	}
	old, err := c.read(ctx)
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("cannot install the entry: there is no crontab program on PATH; install cron, use --systemd, or keep `tokrec record --every 5m` running")
	} else if err != nil {
		return err
	}
	table, found := replaceEntries(old, job.Database, entry)
	if !found {
		if table != "" && !strings.HasSuffix(table, "\n") {
			table += "\n"
		}
		table += entry
	}
	if table == old {
		return nil
	}
	return c.write(ctx, table)
}

// Find returns the database's job. If its line was copied, that is the first
// one, with the targets of all. With no crontab program there is no job.
func (c Crontab) Find(ctx context.Context, database string) (Job, bool, error) {
	table, err := c.read(ctx)
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return Job{}, false, err
	}
	var first Job
	var found bool
	for line := range strings.Lines(table) {
		job, ok := parseEntry(line, database)
		if ok && !found {
			first = job
			found = true
		}
		for _, target := range job.Targets {
			if !slices.Contains(first.Targets, target) {
				first.Targets = append(first.Targets, target)
			}
		}
	}
	return first, found, nil
}

// Remove deletes the database's line.
func (c Crontab) Remove(ctx context.Context, database string) (bool, error) {
	old, err := c.read(ctx)
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return false, err
	}
	table, found := replaceEntries(old, database, "")
	if !found {
		return false, nil
	}
	err = c.write(ctx, table)
	return err == nil, err
}

func (c Crontab) read(ctx context.Context) (string, error) {
	table, err := run(ctx, "", cmp.Or(c.command, "crontab"), "-l")
	if err == nil || table == "" && saysNoCrontab(err.Error()) {
		return table, nil
	}
	return "", fmt.Errorf("cannot read the crontab: %w; see that `crontab -l` works, or use --systemd", err)
}

// saysNoCrontab reports whether an error only means that the user has no crontab
// yet, in the words of Debian's cron, cronie, macOS or BusyBox.
func saysNoCrontab(message string) bool {
	return strings.Contains(message, "no crontab for ") ||
		strings.Contains(message, "can't open '") && strings.Contains(message, "': No such file or directory")
}

func (c Crontab) write(ctx context.Context, table string) error {
	if _, err := run(ctx, table, cmp.Or(c.command, "crontab"), "-"); err != nil {
		return fmt.Errorf("cannot write the crontab: %w; try `crontab -e`, where `tokrec cron print` gives the line", err)
	}
	return nil
}

// replaceEntries puts entry in place of the database's first line and drops its others.
func replaceEntries(table, database, entry string) (replaced string, found bool) {
	var b strings.Builder
	for line := range strings.Lines(table) {
		if _, ok := parseEntry(line, database); !ok {
			b.WriteString(line)
		} else if !found {
			b.WriteString(entry)
			found = true
		}
	}
	return b.String(), found
}

// parseEntry returns the job on a line that is live, has the marker and records into database.
func parseEntry(line, database string) (Job, bool) {
	commands, comment := splitCommands(strings.ReplaceAll(line, quotedHash, "#"))
	if !strings.Contains(comment, marker) {
		return Job{}, false
	}
	for _, words := range commands {
		if job, ok := parseArguments(words); ok && path.Clean(job.Database) == path.Clean(database) {
			fields := strings.Fields(line)
			if strings.HasPrefix(fields[0], "@") {
				fields = fields[:1]
			}
			job.Every = parseTimeFields(fields[:min(5, len(fields))])
			return job, true
		}
	}
	return Job{}, false
}
