package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/atomicfile"
)

// Systemd schedules each job as a service and a timer of the user's systemd.
// Those run only while the user is logged in, unless lingering is enabled.
type Systemd struct {
	// UnitDir is the folder of user units, usually ~/.config/systemd/user. It is required.
	UnitDir string
	// command is the systemctl program. The default is "systemctl", on PATH.
	command string
}

var _ Scheduler = Systemd{}

// Render returns both units, each under a comment with its file's name.
func (Systemd) Render(job Job) (string, error) {
	units, err := renderUnits(job)
	if err != nil {
		return "", err
	}
	var texts []string
	for _, unit := range units {
		texts = append(texts, "# "+unit.name+"\n"+unit.text)
	}
	return strings.Join(texts, "\n"), nil
}

// Install writes the units, and starts and enables the timer. If that fails,
// the files are put back as they were.
func (s Systemd) Install(ctx context.Context, job Job) error {
	units, err := renderUnits(job)
	if err != nil {
		return err
	}
	old, err := s.existing(job.Database)
	if err != nil {
		return err
	}
	// Whether there is a systemd to talk to shows before anything is written.
	if err := s.systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	if err := s.activate(ctx, units, job.Database); err != nil {
		return errors.Join(err, s.restore(ctx, old, job.Database))
	}
	return nil
}

func (s Systemd) activate(ctx context.Context, units []unitFile, database string) error {
	if err := os.MkdirAll(s.UnitDir, 0o700); err != nil {
		return fmt.Errorf("cannot make the folder for the units: %w", err)
	}
	if err := s.write(units); err != nil {
		return err
	}
	timer := unitName(database) + ".timer"
	for _, args := range [][]string{{"daemon-reload"}, {"restart", timer}, {"enable", timer}} {
		if err := s.systemctl(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// restore puts the old units back, even when ctx was cancelled. It ignores failures
// of systemctl, which has most likely just been reported as failing.
func (s Systemd) restore(ctx context.Context, old []unitFile, database string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	timer := unitName(database) + ".timer"
	var err error
	if len(old) == 0 {
		_ = s.systemctl(ctx, "disable", "--now", timer)
		err = s.delete(database)
	} else {
		err = s.write(old)
	}
	_ = s.systemctl(ctx, "daemon-reload")
	if len(old) > 0 && !s.isDisabled(ctx, timer) {
		_ = s.systemctl(ctx, "restart", timer)
	}
	return err
}

// Find reads the job from its units and their drop-ins. Where systemctl cannot
// say whether the timer is enabled, as under cron, the files decide.
func (s Systemd) Find(ctx context.Context, database string) (Job, bool, error) {
	units, err := s.existing(database)
	if err != nil || len(units) < 2 {
		return Job{}, false, err
	}
	service := units[0]
	timer := units[1]
	job, ok := parseUnits(s.withDropIns(service), s.withDropIns(timer))
	if !ok || s.isDisabled(ctx, timer.name) {
		return Job{}, false, nil
	}
	return job, true, nil
}

// Remove stops the timer and deletes the units. The user's drop-ins stay.
func (s Systemd) Remove(ctx context.Context, database string) (bool, error) {
	units, err := s.existing(database)
	if err != nil || len(units) == 0 {
		return false, err
	}
	if last := units[len(units)-1].name; strings.HasSuffix(last, ".timer") {
		if err := s.systemctl(ctx, "disable", "--now", last); err != nil {
			return false, err
		}
	}
	if err := s.delete(database); err != nil {
		return false, err
	}
	return true, s.systemctl(ctx, "daemon-reload")
}

// existing returns those of the database's service and timer that are there, in that order.
func (s Systemd) existing(database string) ([]unitFile, error) {
	if s.UnitDir == "" {
		return nil, errors.New("cannot look for systemd units: no folder was given")
	}
	var units []unitFile
	for _, suffix := range []string{".service", ".timer"} {
		name := unitName(database) + suffix
		text, err := os.ReadFile(filepath.Join(s.UnitDir, name))
		if err == nil {
			units = append(units, unitFile{name, string(text)})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cannot read the installed unit: %w", err)
		}
	}
	return units, nil
}

// withDropIns appends what "systemctl edit" saved, as far as it can be read.
func (s Systemd) withDropIns(unit unitFile) string {
	folder := os.DirFS(filepath.Join(s.UnitDir, unit.name+".d"))
	names, _ := fs.Glob(folder, "*.conf")
	for _, name := range names {
		text, _ := fs.ReadFile(folder, name)
		unit.text += "\n" + string(text)
	}
	return unit.text
}

func (s Systemd) write(units []unitFile) error {
	for _, unit := range units {
		err := atomicfile.Write(filepath.Join(s.UnitDir, unit.name), func(w io.Writer) error {
			_, err := io.WriteString(w, unit.text)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s Systemd) delete(database string) error {
	name := unitName(database)
	for _, file := range []string{"timers.target.wants/" + name + ".timer", name + ".timer", name + ".service"} {
		if err := os.Remove(filepath.Join(s.UnitDir, file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot delete the unit: %w", err)
		}
	}
	return nil
}

func (s Systemd) isDisabled(ctx context.Context, timer string) bool {
	state, _ := run(ctx, "", cmp.Or(s.command, "systemctl"), "--user", "is-enabled", timer)
	return strings.HasPrefix(state, "disabled") || strings.HasPrefix(state, "masked")
}

func (s Systemd) systemctl(ctx context.Context, args ...string) error {
	_, err := run(ctx, "", cmp.Or(s.command, "systemctl"), append([]string{"--user"}, args...)...)
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("cannot use systemd: there is no systemctl program on PATH; leave out --systemd to use cron")
	} else if err != nil {
		return fmt.Errorf("systemctl --user %s failed: %w; run this from a login session, not su or sudo, or leave out --systemd to use cron",
			strings.Join(args, " "), err)
	}
	return nil
}
